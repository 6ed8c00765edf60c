"""Unpacking zip and tar files into the cache, within limits."""

import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from benchmark import cache, units
from benchmark.data.files import MAX_DEPTH, file_state, is_clutter
from benchmark.data.parallel import Progress
from benchmark.errors import DataError
from benchmark.store.keys import key_of

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_MEMBERS = 2_000_000
MAX_SWELLING = 100
ALWAYS_ALLOWED_BYTES = 100_000_000
UNREADABLE = "\ufffd"
"""Marks each byte of a zip member's name that is not UTF-8."""

# RuntimeError is how zipfile reports a password, or a method of compression that it lacks.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, KeyError, UnicodeError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
_UTF8_FLAG = 0x800


def archive_stem(name: str) -> str:
    """Return an archive's name without `.zip`, `.tar.gz` or the like."""
    return Path(name).stem.removesuffix(".tar")


def cached_folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """Return a folder in the cache, which `fill` writes the first time. It appears whole or not at all."""
    folder = cache.claim(kind, key)
    with cache.making(folder):
        if not folder.exists():
            partial = folder.with_name(f".{folder.name}.unpacking.partial")
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def unpacked(archive: Path, progress: Progress) -> Path:
    """Return a folder that holds the archive's files, and is named after it."""
    name = archive_stem(archive.name).strip(".") or "archive"

    def fill(folder: Path) -> None:
        (folder / name).mkdir()
        unpack = _unzip if archive.suffix.lower() in (".zip", ".npz") else _untar
        try:
            unpack(archive, folder / name, lambda done: progress(f"Unpacking {archive.name}", done, None))
        except _DAMAGE as error:
            raise DataError(f"Cannot unpack {archive}: {str(error).splitlines()[0]}") from None

    return cached_folder("archives", key_of(file_state(archive), name), fill) / name


class _Limits:
    """Counts an archive's members, and refuses it as soon as one of them breaks a limit."""

    def __init__(self, archive: Path) -> None:
        self._archive = archive
        self._most_bytes = max(MAX_SWELLING * archive.stat().st_size, ALWAYS_ALLOWED_BYTES)
        self.members = self.bytes = 0

    def admit(self, name: str, size: int, is_link: bool) -> str | None:
        """Return the member's path within the archive's folder, or None for clutter."""
        self.members += 1
        self.bytes += size
        path = PureWindowsPath(name)  # takes either slash as a separator
        if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
            raise self._refusal(f"its member {name} would land outside its folder")
        if len(path.parts) > MAX_DEPTH:
            raise self._refusal(f"its member {name} is nested past the limit of {MAX_DEPTH} folders")
        if self.members > MAX_MEMBERS:
            raise self._refusal(f"it is past the limit of {MAX_MEMBERS:,} members")
        if self.bytes > self._most_bytes:
            limit = f"{units.size(self._most_bytes)} ({MAX_SWELLING} times its size, or 100 MB if more)"
            raise self._refusal(f"it swells past the limit of {limit}")
        if any(map(is_clutter, path.parts)):
            return None
        if is_link:
            raise self._refusal(f"its member {name} is a link or a device, which may lead outside its folder")
        return path.as_posix()

    def _refusal(self, reason: str) -> DataError:
        return DataError(
            f"The archive {self._archive} is refused: {reason}. "
            "If you trust it, unpack it and give the folder."
        )


def _unzip(archive: Path, folder: Path, progress: Callable[[int], None]) -> None:
    limits = _Limits(archive)
    with zipfile.ZipFile(archive) as file:
        members = file.infolist()
        names = [limits.admit(_name(m), m.file_size, stat.S_ISLNK(m.external_attr >> 16)) for m in members]
        cache.require_space(limits.bytes)
        for done, (member, name) in enumerate(zip(members, names, strict=True), start=1):
            if name:
                member.filename = os.fsdecode(name.encode()) + "/" * member.filename.endswith(("/", "\\"))
                file.extract(member, folder)
            progress(done)


def _name(member: zipfile.ZipInfo) -> str:
    """Return a member's name as UTF-8, which macOS writes without setting the flag that says so."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    name = member.filename.encode("cp437", "replace").decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: f"{UNREADABLE}{ord(byte[0]) & 0xFF:x}", name)


def _untar(archive: Path, folder: Path, progress: Callable[[int], None]) -> None:
    limits, assured = _Limits(archive), 0

    def check(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        nonlocal assured
        name = limits.admit(member.name, member.size, is_link=member.issym() or member.isdev())
        # A tar has no table of contents, so room is checked a stretch ahead of what has been written.
        if limits.bytes > assured:
            cache.require_space(member.size)
            assured = limits.bytes + cache.SPARE_BYTES // 2
        progress(limits.members)
        return tarfile.data_filter(member.replace(name=name, deep=False), destination) if name else None

    with tarfile.open(archive) as file:
        file.extractall(folder, filter=check)
