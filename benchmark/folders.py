"""Where bench keeps things, and how it writes a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _from_environment(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def results_folder(chosen: Path | None = None) -> Path:
    return (
        chosen.expanduser().absolute() if chosen else _from_environment("BENCH_RESULTS_DIR", Path("results"))
    )


def cache_folder() -> Path:
    return _from_environment(
        "BENCH_CACHE_DIR", _from_environment("XDG_CACHE_HOME", Path("~/.cache")) / "bench"
    )


def data_folder() -> Path | None:
    """The user's copies of datasets. Never written to."""
    return _from_environment("BENCH_DATA_DIR", Path()) if os.environ.get("BENCH_DATA_DIR") else None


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
