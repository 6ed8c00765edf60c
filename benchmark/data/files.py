"""Finding the files that matter in a folder, and noticing when they change."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.errors import DataError

MAX_DEPTH = 20
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".dcm", ".dicom"),
)
_CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "dicomdir"),
}
SIDECAR_SUFFIXES = (".mov", ".mp4", ".aae", ".xmp", ".thm", ".txt", ".md", ".json", ".xml", ".ini", ".db")
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")


def is_clutter(name: str) -> bool:
    """Tell whether a file or folder is one that systems and tools leave behind."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def is_image(path: str) -> bool:
    """Tell whether a file is an image, by its ending or else by its first bytes."""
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


def file_name(path: str) -> str:
    """Return the last part of a path, many times faster than `Path` does."""
    return path.rpartition(os.sep)[2]


def file_stem(path: str) -> str:
    """Return a file's name without its ending."""
    name = file_name(path)
    return name.rpartition(".")[0] or name


@dataclass(frozen=True, eq=False)
class Tree:
    """A folder and all below it, sorted and without clutter. Files are strings, as a `Path` is slow."""

    path: Path
    prefix: str
    """The way to this folder from the top of the tree, such as `train/cat/`. It is empty at the top."""

    images: list[str]
    other_files: list[str]
    folders: list[Tree]

    @property
    def name(self) -> str:
        return self.path.name

    def descend(self) -> Iterator[Tree]:
        yield self
        for folder in self.folders:
            yield from folder.descend()

    def all_images(self) -> Iterator[str]:
        return (image for folder in self.descend() for image in folder.images)

    def all_other_files(self) -> Iterator[str]:
        return (file for folder in self.descend() for file in folder.other_files)

    def named_images(self) -> dict[str, str]:
        """Map the path of each image to its name from the top of the tree."""
        return {
            image: folder.prefix + file_name(image) for folder in self.descend() for image in folder.images
        }

    def named_files(self, suffixes: tuple[str, ...]) -> dict[str, str]:
        """Do as `named_images` does for the other files that have one of these endings."""
        files = ((folder, file) for folder in self.descend() for file in folder.other_files)
        return {
            file: folder.prefix + file_name(file) for folder, file in files if file.lower().endswith(suffixes)
        }

    def image_count(self) -> int:
        return sum(len(folder.images) for folder in self.descend())

    def has_images(self) -> bool:
        return any(self.all_images())

    def image_folders(self) -> list[Tree]:
        return [folder for folder in self.folders if folder.has_images()]

    def without(self, files: set[str]) -> Tree:
        """Return a copy that lacks these files, and the folders that held no other images."""
        folders = [(folder, folder.without(files)) for folder in self.folders]
        return replace(
            self,
            images=[image for image in self.images if image not in files],
            other_files=[file for file in self.other_files if file not in files],
            folders=[
                new for old, new in folders if new.has_images() or new.other_files or not old.has_images()
            ],
        )


def read_tree(
    folder: Path,
    prefix: str = "",
    skip: Callable[[str, str], bool] | None = None,
    above: tuple[Path, ...] = (),
) -> Tree:
    """List a folder, following all links but those that lead back up. `skip` is given each path and name."""
    if len(above) > MAX_DEPTH:
        raise DataError(f"{folder} is nested past the limit of {MAX_DEPTH} folders.")
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.path, entry.is_dir()) for entry in entries if not is_clutter(entry.name))
    except OSError as error:
        raise DataError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    tree, above = Tree(folder, prefix, [], [], []), (*above, folder.resolve())
    for path, is_folder in found:
        if skip and skip(path, prefix + file_name(path)):
            continue
        if not is_folder:
            (tree.images if is_image(path) else tree.other_files).append(path)
        elif Path(path).resolve() not in above:
            tree.folders.append(read_tree(Path(path), f"{prefix}{file_name(path)}/", skip, above))
    return tree


def walk(folder: Path) -> list[str]:
    """Return every file under `folder`."""
    tree = read_tree(folder)
    return [*tree.all_images(), *tree.all_other_files()]


def find_images(folder: Path) -> list[Path]:
    """Return the images at any depth under `folder`, in a fixed order."""
    return [Path(path) for path in read_tree(folder).all_images()]


def file_state(path: str | Path) -> str:
    """Return text that changes when the file does, even if a tool restores its time of modification."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return f"{path}\0missing"
    return f"{path}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
