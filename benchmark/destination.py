"""Writing a file where the user asks, and never over one of theirs unless they say so."""

import os
from pathlib import Path

from benchmark.errors import BenchError
from benchmark.folders import replacing


def check_destination(path: Path, force: bool) -> None:
    """To be called before the work too, so that a refusal comes at once."""
    if os.path.isdir(path):  # noqa: PTH112  (never raises)
        raise BenchError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not force:
        raise BenchError(f"{path} already exists. Name another file, or replace it with --force.")
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise BenchError(f"{path} is not a plain file, so it cannot be replaced.")


def write_file(path: Path, content: bytes, force: bool) -> None:
    check_destination(path, force)
    try:
        # A link is written through, and stays a link.
        with replacing(Path(os.path.realpath(path))) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise BenchError(f"Cannot write {path}: {error.strerror}.") from None
