"""The two output streams: results on standard output, everything else on standard error."""

import io
import os
import re
import shutil
import sys
import time
from collections.abc import Callable

_PROGRESS_SECONDS = 2
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Return `text` with terminal control characters spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def tell(message: str) -> None:
    """Say something on standard error, as plain text."""
    print(printable(message), file=sys.stderr, flush=True)


def width() -> int:
    """Return the terminal's width in columns."""
    return max(shutil.get_terminal_size().columns, 40)


def write(text: str) -> None:
    """Write a result to standard output."""
    print(text, end="", flush=True)


def use_utf8() -> None:
    """Make a command read and write names in UTF-8, as its files do, whatever the locale."""
    if sys.getfilesystemencoding() == "ascii":
        # Python fixes the encoding of arguments and file names when it starts.
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def progress_lines() -> Callable[[str, int, int | None], None]:
    """Return a progress callback that prints a line every few seconds, and so none for quick work."""
    last = time.monotonic()

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() > last + _PROGRESS_SECONDS:
            last = time.monotonic()
            tell(count(what, done, total))

    return report


def count(what: str, done: int, total: int | None) -> str:
    """Write progress as text, such as `Reading: 5 of 20`."""
    return f"{what}: {done:,}" + (f" of {total:,}" if total else "")
