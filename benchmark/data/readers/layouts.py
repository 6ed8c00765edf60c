"""Telling which reader a path needs."""

from dataclasses import replace
from pathlib import Path

from benchmark.data.files import Tree, file_name, read_tree
from benchmark.data.labels import clean, split_mentioned
from benchmark.data.parallel import Progress
from benchmark.data.readers.archives import ARCHIVE_SUFFIXES, UNREADABLE, archive_stem, unpacked
from benchmark.data.readers.arrays import read_arrays
from benchmark.data.readers.image_files import EXPECTED, read_folder, read_table
from benchmark.data.readers.layout import Answer, Layout, Reading, UnclearLayoutError, excluding
from benchmark.data.readers.non_samples import without_illustrations
from benchmark.data.readers.parquet import embedded_images, read_parquet
from benchmark.data.readers.table_files import TABLE_SUFFIXES
from benchmark.errors import DataError
from benchmark.text import some

MAX_NESTED_ARCHIVES = 2


def read_layout(path: Path, options: Reading, progress: Progress) -> Layout:
    """Read a folder, an archive, a table or a file of arrays."""
    name = path.name.lower()
    if not (path.is_dir() or path.is_file()):
        raise DataError(f"There is no file or folder {path}.")
    is_archive = path.is_file() and name.endswith(ARCHIVE_SUFFIXES)
    root = unpacked(path, progress) if is_archive else path if path.is_dir() else path.parent
    reading = replace(options, root=root, images=options.images and _images_folder(options.images, root))
    if is_archive or path.is_dir():
        tree = read_tree(root, skip=reading.excludes if reading.exclude else None)
        tree = _with_archives(tree, _has_data(tree), reading, progress, MAX_NESTED_ARCHIVES - is_archive)
        layout = _read_tree(without_illustrations(tree, reading), reading, str(path), progress)
        if any(UNREADABLE in folder.name for folder in tree.descend()):
            _check_class_names(layout, path)
        return layout
    if name.endswith(".npz"):
        return read_arrays({str(path): path.name}, reading, progress)
    if name.endswith(".parquet") and embedded_images(path):
        return read_parquet({str(path): path.name}, reading)
    if name.endswith(TABLE_SUFFIXES):
        return read_table(path, reading)
    raise DataError(f"{path} is not a dataset. {EXPECTED}")


def self_contained_tree(path: Path, options: Reading) -> Tree | None:
    """Return a folder's files if no table can point outside it, so that they alone decide what is read."""
    if not path.is_dir() or options.images:
        return None
    tree = read_tree(path, skip=replace(options, root=path).excludes if options.exclude else None)
    names = map(file_name, tree.named_files((*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES)))
    return tree if all(name.lower().startswith("readme") for name in names) else None


def _images_folder(folder: Path, root: Path) -> Path:
    """A relative path starts at the dataset's folder, or else at the working folder."""
    for start in (root, Path.cwd()):
        if (found := start / folder.expanduser()).is_dir():
            inside = found.resolve().is_relative_to(root.resolve())
            return root / found.resolve().relative_to(root.resolve()) if inside else found.resolve()
    raise DataError(f"There is no folder {folder} to take the images from.")


def _read_tree(tree: Tree, reading: Reading, shown: str, progress: Progress) -> Layout:
    parquet, images = tree.named_files((".parquet",)), tree.named_images()
    if not (images or reading.images):
        if parquet:
            return read_parquet(parquet, reading)
        if arrays := tree.named_files((".npz", ".npy")):
            return read_arrays(arrays, reading, progress)
    rows = {path: number for path in parquet if (number := embedded_images(Path(path)))}
    if not rows:
        return read_folder(tree, reading, shown)
    if len(images) > sum(rows.values()) / 2:
        folders = [folder.prefix for folder in tree.image_folders() if not folder.named_files((".parquet",))]
        raise UnclearLayoutError(
            f"{shown} holds images both as files and inside parquet files.",
            Answer("read the image files", ["--exclude", "*.parquet"]),
            *[Answer("read the parquet files", excluding(folders))] * bool(folders),
        )
    reading.leave_out("outside the parquet files", images.values())
    return read_parquet({path: parquet[path] for path in rows}, reading)


def _has_data(tree: Tree) -> bool:
    """Tell whether a folder holds a dataset outside its archives. A few pictures are no dataset."""
    if tree.image_count() > 5 or not tree.named_files(ARCHIVE_SUFFIXES) or tree.named_files((".npz",)):
        return True
    return any(embedded_images(Path(path)) for path in tree.named_files((".parquet",)))


def _with_archives(tree: Tree, has_data: bool, reading: Reading, progress: Progress, depth: int) -> Tree:
    """Show the archives that hold part of the dataset, such as `train.zip` and `test.zip`, as folders."""
    folders = [_with_archives(folder, has_data, reading, progress, depth) for folder in tree.folders]
    files, names = (
        list(tree.other_files),
        {folder.name for folder in folders} | set(map(file_name, tree.other_files)),
    )
    archives = {Path(file): archive_stem(file) for file in files if file.lower().endswith(ARCHIVE_SUFFIXES)}
    closed = []
    for archive, stem in archives.items():
        is_needed = not has_data or split_mentioned(stem) or stem.lower().endswith(TABLE_SUFFIXES)
        if stem in names or reading.excludes(str(archive), tree.prefix + stem):
            continue  # It has been unpacked beside itself, or is not wanted.
        if not (is_needed and depth):
            closed.append(tree.prefix + archive.name)
            continue
        skip = reading.excludes if reading.exclude else None
        inner = read_tree(unpacked(archive, progress), f"{tree.prefix}{stem}/", skip)
        reading.mounts[str(inner.path)] = tree.prefix + stem
        folders.append(_with_archives(inner, _has_data(inner), reading, progress, depth - 1))
    if closed:
        reading.warnings.append(
            f"These archives were not opened: {clean(some(closed))}. Unpack any that is needed."
        )
    return replace(tree, folders=sorted(folders, key=lambda folder: folder.name) if archives else folders)


def _check_class_names(layout: Layout, path: Path) -> None:
    if any(UNREADABLE in str(sample.label) for sample in layout.samples()):
        raise DataError(f"The names of the classes in {path} are not UTF-8. Unpack it and give the folder.")
