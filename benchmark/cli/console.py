"""The two output streams: results on standard output, everything else on standard error."""

import re
import sys

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` with terminal control characters spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def tell(message: str) -> None:
    """Say something on standard error, as plain text."""
    print(printable(message), file=sys.stderr, flush=True)
