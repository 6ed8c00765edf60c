"""Where bench keeps things, and how it writes a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmark.errors import BenchError


def _expanded(path: str | Path, setting: str) -> Path:
    try:
        return Path(path).expanduser().absolute()
    except RuntimeError:
        raise BenchError(f"There is no home folder for {path}. Set {setting} to a full path.") from None


def results_folder(chosen: Path | None = None) -> Path:
    """Return `chosen`, or else `$BENCH_RESULTS_DIR`, or else `results`."""
    return _expanded(chosen or os.environ.get("BENCH_RESULTS_DIR") or "results", "--results")


def cache_folder() -> Path:
    """Return `$BENCH_CACHE_DIR`, or else `bench` in the user's cache folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "bench")
    return _expanded(os.environ.get("BENCH_CACHE_DIR") or usual, "BENCH_CACHE_DIR")


def data_folder() -> Path | None:
    """Return the folder with the user's copies of built-in datasets, which bench never writes to."""
    folder = os.environ.get("BENCH_DATA_DIR")
    return _expanded(folder, "BENCH_DATA_DIR") if folder else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then becomes `path` in one step, so that no reader sees a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
