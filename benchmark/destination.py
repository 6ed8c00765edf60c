"""Writing an output file where the user asks, without replacing a file of theirs unless they say so."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmark.errors import BenchError
from benchmark.folders import replacing

SIGNATURE_BYTES = 2**20


def check_destination(path: Path, force: bool, signature: bytes | None = None) -> None:
    """Raise an error if `path` may not be written. Call this before long work, so that it fails at once.

    An existing file may be replaced with `force`, or if it is an earlier output of the same kind: that is,
    if its first megabyte contains the regular expression `signature`.
    """
    with _writing(path):
        if path.is_dir():
            raise BenchError(f"{path} is a folder. Name a file.")
        if path.exists() and not path.is_file():
            raise BenchError(f"{path} is not a plain file, so it cannot be replaced.")
        if os.path.lexists(path) and not force and not (signature and _is_signed(path, signature)):
            raise BenchError(f"{path} already exists. Name another file, or replace it with --force.")


def write_file(path: Path, content: bytes, force: bool, signature: bytes | None = None) -> None:
    """Write the whole file or nothing, if `check_destination` allows it. A symbolic link stays a link."""
    check_destination(path, force, signature)
    with _writing(path), replacing(Path(os.path.realpath(path))) as partial:
        partial.write_bytes(content)


def _is_signed(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(signature, file.read(SIGNATURE_BYTES)) is not None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BenchError(f"Cannot write {path}: {error.strerror}.") from None
