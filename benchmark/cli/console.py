"""The two output streams: results on standard output, everything else on standard error."""

import re
import shutil
import sys
import time
from collections.abc import Callable

_PROGRESS_SECONDS = 2
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` with terminal control characters spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def tell(message: str) -> None:
    """Say something on standard error, as plain text."""
    print(printable(message), file=sys.stderr, flush=True)


def width() -> int:
    return max(shutil.get_terminal_size().columns, 40)


def write(text: str) -> None:
    """Write to standard output, even if its encoding lacks a character."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        text = (
            text.translate(str.maketrans("─–−→±×†", "--->~x!")).encode(encoding, "replace").decode(encoding)
        )
    print(text, end="", flush=True)


def progress_lines() -> Callable[[str, int, int | None], None]:
    """A line every few seconds, so that a quick preparation says nothing."""
    last = time.monotonic()

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() > last + _PROGRESS_SECONDS:
            last = time.monotonic()
            tell(count(what, done, total))

    return report


def count(what: str, done: int, total: int | None) -> str:
    return f"{what}: {done:,}" + (f" of {total:,}" if total else "")
