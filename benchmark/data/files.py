"""Finding the files that matter in a folder, and noticing when they change."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmark.errors import DataError

MAX_DEPTH = 20
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".dcm", ".dicom"),
)
_CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}
SIDECAR_SUFFIXES = (".mov", ".mp4", ".aae", ".xmp", ".thm", ".txt", ".md", ".json", ".xml", ".ini", ".db")
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave behind."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_image(path: str) -> bool:
    """By its extension or, where that tells nothing, by how it starts."""
    lower = path.lower()
    if lower.endswith(IMAGE_SUFFIXES):
        return True
    if lower.endswith(SIDECAR_SUFFIXES) or not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            start = file.read(132)
    except OSError:
        return False
    brand = start[8:12] in (b"WEBP", b"heic", b"heix", b"avif")
    return start.startswith(_IMAGE_STARTS) or brand or start[128:] == b"DICM"


@dataclass(frozen=True)
class Tree:
    """A folder and all below it, sorted, without clutter. Files are text: a Path costs more than a stat."""

    path: Path
    images: list[str]
    other_files: list[str]
    folders: list["Tree"]

    def descend(self) -> Iterator["Tree"]:
        yield self
        for folder in self.folders:
            yield from folder.descend()

    def all_images(self) -> Iterator[str]:
        return (image for folder in self.descend() for image in folder.images)

    def all_other_files(self) -> Iterator[str]:
        return (file for folder in self.descend() for file in folder.other_files)

    def has_images(self) -> bool:
        return any(self.all_images())

    def image_folders(self) -> list["Tree"]:
        return [folder for folder in self.folders if folder.has_images()]


def read_tree(folder: Path, above: tuple[Path, ...] = ()) -> Tree:
    """Follows links, except those that lead back up."""
    if len(above) > MAX_DEPTH:
        raise DataError(f"{folder} is nested past the limit of {MAX_DEPTH} folders.")
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.path, entry.is_dir()) for entry in entries if not is_clutter(entry.name))
    except OSError as error:
        raise DataError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    tree, above = Tree(folder, [], [], []), (*above, folder.resolve())
    for path, is_folder in found:
        if not is_folder:
            (tree.images if is_image(path) else tree.other_files).append(path)
        elif Path(path).resolve() not in above:
            tree.folders.append(read_tree(Path(path), above))
    return tree


def walk(folder: Path) -> list[str]:
    """Every file under `folder`."""
    tree = read_tree(folder)
    return [*tree.all_images(), *tree.all_other_files()]


def find_images(folder: Path) -> list[Path]:
    """The images at any depth under `folder`, in a fixed order."""
    return [Path(path) for path in read_tree(folder).all_images()]


def file_state(path: str | Path) -> str:
    """Text that changes when the file does. The change time catches tools that restore the modified time."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return f"{path}\0missing"
    return f"{path}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
