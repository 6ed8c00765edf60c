"""Unpacking a zip or tar file into the cache, within limits."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from benchmark import cache
from benchmark.data.files import MAX_DEPTH, file_state, is_clutter
from benchmark.data.parallel import Progress
from benchmark.errors import DataError
from benchmark.store.keys import key_of

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_MEMBERS = 2_000_000
MAX_SWELLING = 100
ALWAYS_ALLOWED_BYTES = 100_000_000

# RuntimeError is how zipfile reports a password, or a method of compression that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def unpacked(archive: Path, progress: Progress) -> Path:
    """The folder that holds the archive's files."""
    folder = cache.claim("archives", key_of(file_state(archive)))
    with cache.making(folder):
        if not folder.exists():
            partial = folder.with_name(f".{folder.name}.unpacking.partial")
            partial.mkdir()
            try:
                _unpack(archive, partial, progress)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


class _Destination:
    """Decides where each member goes, and refuses as soon as one breaks a limit."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self._archive, self._folder = archive, folder
        self._most_bytes = max(MAX_SWELLING * archive.stat().st_size, ALWAYS_ALLOWED_BYTES)
        self._members = self.bytes = 0

    def admit(self, name: str, size: int, is_link: bool = False) -> Path | None:
        """None for clutter."""
        self._members += 1
        self.bytes += size
        path = PureWindowsPath(name)  # takes either slash as a separator
        if path.root or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
            raise self._refusal(f"its member {name} would land outside its folder")
        if len(path.parts) > MAX_DEPTH:
            raise self._refusal(f"its member {name} is nested past the limit of {MAX_DEPTH} folders")
        if self._members > MAX_MEMBERS:
            raise self._refusal(f"it is past the limit of {MAX_MEMBERS:,} members")
        if self.bytes > self._most_bytes:
            limit = f"{cache.in_units(self._most_bytes)} ({MAX_SWELLING} times its size, or 100 MB if more)"
            raise self._refusal(f"it swells past the limit of {limit}")
        if any(map(is_clutter, path.parts)):
            return None
        if is_link:
            raise self._refusal(f"its member {name} is a link or a device, which may lead outside its folder")
        return self._folder.joinpath(*path.parts)

    def _refusal(self, reason: str) -> DataError:
        return DataError(
            f"The archive {self._archive} is refused: {reason}. "
            "If you trust it, unpack it and give the folder."
        )


def _unpack(archive: Path, folder: Path, progress: Progress) -> None:
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    try:
        for done, (target, content) in enumerate(members(archive, _Destination(archive, folder)), start=1):
            (target if content is None else target.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file)
            progress(f"Unpacking {archive.name}", done, None)
    except UnicodeDecodeError:
        raise DataError(f"The names in {archive} are not UTF-8. Unpack it and give the folder.") from None
    except _DAMAGE as error:
        raise DataError(f"Cannot unpack {archive}: {str(error).splitlines()[0]}") from None


def _zip_members(archive: Path, destination: _Destination) -> Iterator[tuple[Path, IO[bytes] | None]]:
    # macOS writes UTF-8 names without saying so.
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as file:
        targets = [
            destination.admit(info.filename, info.file_size, stat.S_ISLNK(info.external_attr >> 16))
            for info in file.infolist()
        ]
        cache.require_space(destination.bytes)
        for info, target in zip(file.infolist(), targets, strict=True):
            if target:
                yield target, None if info.filename.endswith(("/", "\\")) else file.open(info.filename)


def _tar_members(archive: Path, destination: _Destination) -> Iterator[tuple[Path, IO[bytes] | None]]:
    # A tar has no table of contents, so room is checked a stretch ahead of what has been written.
    assured = 0
    with tarfile.open(archive) as file:
        for info in file:
            if info.islnk():  # how tar stores a second name of a file that it already holds
                destination.admit(info.linkname, 0)
            content = _content(file, info)
            size = content.seek(0, 2) if content and info.islnk() else info.size
            target = destination.admit(info.name, size, is_link=not (content or info.isdir()))
            if destination.bytes > assured:
                cache.require_space(size)
                assured = destination.bytes + cache.SPARE_BYTES // 2
            if content:
                content.seek(0)
            if target:
                yield target, content


def _content(file: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes] | None:
    try:
        return file.extractfile(info) if info.isfile() or info.islnk() else None
    except KeyError:
        return None
