"""Finding the files that matter in a folder, and noticing when they change."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmark.errors import DataError

MAX_DEPTH = 20
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
)
_CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}
_SIDECAR_SUFFIXES = (".mov", ".mp4", ".aae", ".xmp", ".thm", ".txt", ".md", ".json", ".xml", ".parquet")
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave behind."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_image(path: str) -> bool:
    """By its extension or, where that tells nothing, by how it starts."""
    lower = path.lower()
    if lower.endswith(IMAGE_SUFFIXES):
        return True
    if lower.endswith(_SIDECAR_SUFFIXES) or not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            start = file.read(12)
    except OSError:
        return False
    return start.startswith(_IMAGE_STARTS) or start[8:] in (b"WEBP", b"heic", b"heix", b"avif")


def children(folder: str | Path) -> tuple[list[str], list[str]]:
    """The names of the folders and of the files in `folder`, sorted, without clutter."""
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.name, entry.is_dir()) for entry in entries if not is_clutter(entry.name))
    except OSError as error:
        raise DataError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    return [name for name, inner in found if inner], [name for name, inner in found if not inner]


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every file under `folder`, following links. As text, since making a Path costs more than a stat."""
    real = folder.resolve()
    if real in above:
        return
    if len(above) > MAX_DEPTH:
        raise DataError(f"{folder} is nested past the limit of {MAX_DEPTH} folders.")
    folders, files = children(folder)
    yield from (f"{folder}{os.sep}{name}" for name in files)
    for name in folders:
        yield from walk(folder / name, (*above, real))


def find_images(folder: Path) -> list[Path]:
    """The images at any depth under `folder`, in a fixed order."""
    return [Path(path) for path in walk(folder) if is_image(path)]


def file_state(path: str | Path) -> str:
    """Text that changes when the file does. The change time catches tools that restore the modified time."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return f"{path}\0missing"
    return f"{path}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
