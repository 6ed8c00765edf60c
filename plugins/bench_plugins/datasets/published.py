"""What the built-in datasets share: where their files are, and that their images are taken as published."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from benchmark import cache
from benchmark.api.datasets import DatasetPlugin
from benchmark.errors import DataError, describe
from benchmark.folders import data_folder


class Published(DatasetPlugin):
    """A well-known dataset. It is used as published, with no search for near-duplicates."""

    def has_bursts(self) -> bool:
        return False


def local_copy(name: str) -> Path | None:
    """Return `$BENCH_DATA_DIR/<name>` if anything is there."""
    data = data_folder()
    return data / name if data and any((data / name).glob("[!.]*")) else None


def download_folder(name: str) -> Path:
    return cache.claim("downloads", name)


@contextmanager
def downloading(name: str) -> Iterator[Path]:
    """Yield the folder to download into, and keep other commands out of it meanwhile."""
    folder = download_folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock"):
            yield folder
    except (OSError, RuntimeError) as error:
        raise DataError(
            f"Cannot download {name}: {describe(error)}. "
            f"To work offline, put a copy in a folder called {name} under $BENCH_DATA_DIR."
        ) from error
