"""The cache folder: room in it, who is using it, and clearing it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark.errors import DataError
from benchmark.folders import cache_folder

KINDS = {
    "index": "what is known of each image, and the splits",
    "pixels": "decoded and resized images",
    "archives": "unpacked archives",
    "downloads": "downloaded datasets",
    "features": "features from frozen backbones",
    "inputs": "inputs of jobs",
}
"""The subfolders. Nothing else is ever listed or cleared, in case the folder is shared with other things."""

SPARE_BYTES = 100 << 20
_CLAIMED_KINDS = ("index", "pixels", "archives")
_leases: list[Path] = []


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    bytes: int
    in_use: bool


@contextmanager
def in_use() -> Iterator[None]:
    """While this is held, `clear` leaves what this process may need. The hold ends if the process dies."""
    lease = _folder("leases") / f"{uuid.uuid4().hex}.claims"
    alive = FileLock(lease.with_suffix(".lock"))
    with _lock("clearing"):
        alive.acquire()
        lease.touch()
    _leases.append(lease)
    try:
        yield
    finally:
        _leases.remove(lease)
        alive.release()
        _forget(lease)


def claim(kind: str, name: str) -> Path:
    """The path of an entry, which need not exist yet. It counts as in use for the rest of `in_use`."""
    path = _folder(kind) / name
    with _lock("clearing"):
        for lease in list(_leases):
            with suppress(FileNotFoundError), lease.open("a") as claims:
                claims.write(f"{name}\n")
    return path


@contextmanager
def making(path: Path) -> Iterator[None]:
    """Be the only one to write an entry, and remove what a killed writer left of it."""
    with _lock(path.name):
        for left in path.parent.glob(f".{path.name}.*.partial"):
            _remove(left)
        yield


def has_space(size: int) -> bool:
    return shutil.disk_usage(_folder("")).free >= size + SPARE_BYTES


def require_space(size: int) -> None:
    """Refuse before writing `size` bytes to the cache, if they would fill its disk."""
    if not has_space(size):
        free = shutil.disk_usage(cache_folder()).free
        raise DataError(
            f"The cache in {cache_folder()} needs {in_units(size + SPARE_BYTES)} of free disk space and has "
            f"{in_units(free)}. Run `bench cache --clear`, or set BENCH_CACHE_DIR to a larger disk."
        )


def entries() -> list[Entry]:
    if not cache_folder().is_dir():
        return []
    with _lock("clearing"):
        return _entries()


def clear() -> list[Entry]:
    """Remove what is not in use. Returns all that there was."""
    if not cache_folder().is_dir():
        return []
    with _lock("clearing"):
        found = _entries()
        for entry in found:
            if not entry.in_use:
                _remove(entry.path)
    return found


def in_units(size: float) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3))
    return f"{size / scale:,.1f} {unit}"


def _entries() -> list[Entry]:
    running = _running_claims()
    claimed = set().union(*running)

    def used(kind: str, name: str) -> bool:
        # Other kinds, and files being written, are not claimed by name, so any running command may need them.
        by_name = kind in _CLAIMED_KINDS and not name.endswith(".partial")
        return name in claimed if by_name else bool(running)

    return [
        Entry(kind, path, _size(path), used(kind, path.name))
        for kind in KINDS
        for path in sorted((cache_folder() / kind).glob("*"))
    ]


def _running_claims() -> list[set[str]]:
    running = []
    for lease in _folder("leases").glob("*.claims"):
        try:
            with FileLock(lease.with_suffix(".lock"), timeout=0):
                pass
            _forget(lease)
        except Timeout:
            with suppress(FileNotFoundError):
                running.append(set(lease.read_text().split()))
    return running


def _forget(lease: Path) -> None:
    lease.unlink(missing_ok=True)
    lease.with_suffix(".lock").unlink(missing_ok=True)


def _folder(name: str) -> Path:
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        problem = None if os.access(folder, os.W_OK) else "it is read-only"
    except OSError as error:
        problem = error.strerror
    if problem:
        raise DataError(f"Cannot write the cache in {cache_folder()}: {problem}. Set BENCH_CACHE_DIR.")
    return folder


def _lock(name: str) -> FileLock:
    return FileLock(_folder("locks") / f"{name}.lock")


def _size(path: Path) -> int:
    size = 0
    for file in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):  # a running command may have just renamed it
            size += 0 if file.is_dir() else file.lstat().st_size
    return size


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that an interruption cannot leave half a folder that passes for a whole one.
        shutil.rmtree(path.rename(path.with_name(f".{uuid.uuid4().hex}.partial")))
    else:
        path.unlink(missing_ok=True)
