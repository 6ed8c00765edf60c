"""The cache folder: what bench has put in it, who is using that, the room that is left, and clearing it.

The folder may hold the user's own files too, even under the names of bench's subfolders. So each entry is
registered before it is made, and only registered entries are ever listed or removed.
"""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark import units
from benchmark.errors import DataError
from benchmark.folders import cache_folder

KINDS = {
    "index": "what is known of each image, and the splits",
    "pixels": "decoded and resized images",
    "archives": "unpacked archives",
    "downloads": "downloaded datasets",
    "features": "features from frozen backbones",
    "inputs": "inputs of jobs, and data from Python",
}
"""The subfolders, and what each holds."""

SPARE_BYTES = 100 << 20
REMEDY = "Run `bench cache --clear`, or set BENCH_CACHE_DIR to a disk with more room."

_CLAIMED_KINDS = ("index", "pixels", "archives")
_BOOKKEEPING = ".bench"
_CONTENT_KEY = re.compile(r"[0-9a-f]{16}")
_PARTIAL = re.compile(r"\.(.+)\.\w+\.partial")
_leases: list[Path] = []


@dataclass(frozen=True)
class CacheEntry:
    """A file or folder that bench wrote."""

    kind: str
    path: Path
    bytes: int
    in_use: bool


@contextmanager
def in_use() -> Iterator[None]:
    """Keep `clear` from removing what this process may need. The hold ends if the process dies."""
    with _writing(), _lock("clearing"):
        if not _running_claims():  # so any unfinished file was left by a process that was killed
            for _, path in _registered():
                if _PARTIAL.fullmatch(path.name):
                    _remove(path)
        lease = _bookkeeping("leases") / f"{uuid.uuid4().hex}.claims"
        alive = FileLock(lease.with_suffix(".lock"))
        alive.acquire()
        lease.touch()
    _leases.append(lease)
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DataError(
            f"Cannot write {error.filename or 'to the cache or to TMPDIR'}: {error.strerror}. "
            "Make room, as `bench cache --clear` does, or set BENCH_CACHE_DIR or TMPDIR to another disk."
        ) from None
    finally:
        _leases.remove(lease)
        alive.release()
        _forget(lease)


def claim(kind: str, name: str) -> Path:
    """Register an entry, which need not exist yet, and return its path. `in_use` then protects it."""
    with _writing(), _lock("clearing"):
        path = _folder(kind) / name
        # What is there already may be the user's, unless its name is a key that bench has just computed.
        if _CONTENT_KEY.match(name) or not os.path.lexists(path):
            (_bookkeeping(f"entries/{kind}") / name).touch()
        for lease in list(_leases):
            with suppress(FileNotFoundError), lease.open("a", encoding="utf-8") as claims:
                claims.write(f"{name}\n")
    return path


@contextmanager
def making(path: Path) -> Iterator[None]:
    """Be the only one to write an entry, and remove what a killed writer left of it."""
    with _writing(), _lock(path.name):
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
            f"The cache in {cache_folder()} needs {units.size(size + SPARE_BYTES)} of free disk space "
            f"and has {units.size(free)}. {REMEDY}"
        )


def entries() -> list[CacheEntry]:
    """Return what bench has written to the cache."""
    if not (cache_folder() / _BOOKKEEPING).is_dir():
        return []
    with _writing(), _lock("clearing"):
        return _entries()


def clear() -> list[CacheEntry]:
    """Remove the entries that are not in use, and return all that there were."""
    if not (cache_folder() / _BOOKKEEPING).is_dir():
        return []
    with _writing(), _lock("clearing"):
        found = _entries()
        for entry in found:
            if not entry.in_use:
                _remove(entry.path)
        if not _running_claims():  # a running command may yet write an entry that it has registered
            _remove(_bookkeeping("entries"))
    return found


def _entries() -> list[CacheEntry]:
    running = _running_claims()
    claimed = set().union(*running)

    def used(kind: str, name: str) -> bool:
        # Other kinds, and files being written, are not claimed by name, so any running command may need them.
        by_name = kind in _CLAIMED_KINDS and not _PARTIAL.fullmatch(name)
        return name in claimed if by_name else bool(running)

    return [CacheEntry(kind, path, _size(path), used(kind, path.name)) for kind, path in _registered()]


def _registered() -> Iterator[tuple[str, Path]]:
    """Yield the kind and the path of each registered entry, and of each unfinished copy of one."""
    for kind in KINDS:
        names = {marker.name for marker in (cache_folder() / _BOOKKEEPING / "entries" / kind).glob("*")}
        for path in sorted((cache_folder() / kind).glob("*")) if names else []:
            if (partial[1] if (partial := _PARTIAL.fullmatch(path.name)) else path.name) in names:
                yield kind, path


def _running_claims() -> list[set[str]]:
    """Return the names that each live process has claimed, and forget the processes that have died."""
    running = []
    for lease in _bookkeeping("leases").glob("*.claims"):
        try:
            with FileLock(lease.with_suffix(".lock"), timeout=0):
                pass
            _forget(lease)
        except Timeout:
            with suppress(FileNotFoundError):
                running.append(set(lease.read_text(encoding="utf-8").split()))
    return running


def _forget(lease: Path) -> None:
    lease.unlink(missing_ok=True)
    lease.with_suffix(".lock").unlink(missing_ok=True)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write the cache in {cache_folder()}: {error.strerror or error}. {REMEDY}"
        ) from None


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


def _bookkeeping(name: str) -> Path:
    return _folder(f"{_BOOKKEEPING}/{name}")


def _lock(name: str) -> FileLock:
    return FileLock(_bookkeeping("locks") / f"{name}.lock")


def _size(path: Path) -> int:
    size = 0
    for file in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):  # a running command may have just renamed it
            size += 0 if file.is_dir() else file.lstat().st_size
    return size


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that an interruption cannot leave half a folder that passes for a whole one.
        if not _PARTIAL.fullmatch(path.name):
            path = path.rename(path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial"))
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
