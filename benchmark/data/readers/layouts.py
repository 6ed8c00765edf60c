"""Telling which layout a path has."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchmark.api.datasets import Column
from benchmark.data.files import Tree, read_tree
from benchmark.data.labels import SplitName, count, some, split_mentioned, split_named
from benchmark.data.parallel import Progress
from benchmark.data.readers.archives import ARCHIVE_SUFFIXES, unpacked
from benchmark.data.readers.class_folders import read_class_folders
from benchmark.data.readers.layout import Layout
from benchmark.data.readers.parquet import read_parquet
from benchmark.data.readers.tables import TABLE_SUFFIXES, open_table, read_tables
from benchmark.errors import DataError

_EXPECTED = (
    "bench reads a folder for each class (photos/cat/1.jpg, or photos/train/cat/1.jpg), a CSV or TSV of "
    "paths and labels, parquet files, or a zip or tar of any of those."
)


def read_layout(path: Path, columns: Mapping[Column, str], progress: Progress) -> Layout:
    name = path.name.lower()
    if path.is_dir():
        tree = read_tree(path)
        archives = _ending(tree, ARCHIVE_SUFFIXES)
        if len(archives) == 1 and not (tree.has_images() or _ending(tree, (".parquet",))):
            return read_layout(archives[0], columns, progress)
        return _read_folder(tree, columns, str(path))
    if not path.is_file():
        raise DataError(f"There is no file or folder {path}.")
    if name.endswith(ARCHIVE_SUFFIXES):
        return _read_folder(read_tree(unpacked(path, progress)), columns, str(path))
    if name.endswith((*TABLE_SUFFIXES, ".txt")):
        return read_tables([(open_table(path, columns), None)])
    if name.endswith(".parquet"):
        return read_parquet(path.parent, [path], columns)
    raise DataError(f"{path} is not a dataset. {_EXPECTED}")


def _read_folder(tree: Tree, columns: Mapping[Column, str], shown: str) -> Layout:
    tables = _tables(tree)
    # Naming columns says that the labels are in a table.
    if not columns and (layout := read_class_folders(tree)):
        unused = f"Labels are the folders' names. To use {some(t.name for t in tables)}, give its path."
        return _noting(layout, unused) if tables else layout
    if parquet := _ending(tree, (".parquet",)):
        return read_parquet(tree.path, parquet, columns)
    problem = None
    if tables:
        try:
            return _read_tables(tables, columns)
        except DataError as error:
            problem = error  # it may be a table of something else, beside a wrapper folder
    inner = [folder for folder in tree.folders if folder.has_images() or _ending(folder, TABLE_SUFFIXES)]
    inner = inner if len(inner) == 1 else tree.image_folders()
    if len(inner) == 1 and (inner[0].folders or inner[0].other_files):
        try:
            layout = _read_folder(inner[0], columns, f"{shown}/{inner[0].path.name}")
        except DataError as error:
            raise problem or error from None
        loose = f"Ignored, as outside {inner[0].path.name}: {count(len(tree.images), 'image')}."
        return _noting(layout, loose) if tree.images else layout
    raise problem or DataError(f"{shown} {_what_is_there(tree, columns)}. {_EXPECTED}")


def _tables(tree: Tree) -> dict[Path, SplitName | None]:
    """The folder's own tables, or else those of its split folders, such as train/metadata.csv."""

    def directly_in(folder: Tree) -> list[Path]:
        return [Path(file) for file in folder.other_files if file.lower().endswith(TABLE_SUFFIXES)]

    return {table: split_mentioned(table.stem) for table in directly_in(tree)} or {
        table: split
        for folder in tree.folders
        if (split := split_named(folder.path.name))
        for table in directly_in(folder)
    }


def _read_tables(paths: Mapping[Path, SplitName | None], columns: Mapping[Column, str]) -> Layout:
    """One table, or one for each split."""
    tables, problems = [], []
    for path, split in paths.items():
        try:
            tables.append((open_table(path, columns), split))
        except DataError as error:
            problems.append(error)
    if not tables:
        raise problems[0]
    if len(tables) > 1 and not all(split for _, split in tables):
        names = some(table.path.name for table, _ in tables)
        raise DataError(f"Several tables list images and labels: {names}. Give the path of one.")
    return read_tables(tables, [f"Ignored a table. {problem}" for problem in problems])


def _what_is_there(tree: Tree, columns: Mapping[Column, str]) -> str:
    if not tree.has_images():
        return "holds no images"
    if columns:
        return "holds no table for the option `columns` to apply to"
    if folders := [folder.path.name for folder in tree.image_folders()]:
        return f"needs folders for two classes or more, but has images only in {some(folders)}"
    return "holds images, but no class folders to label them"


def _ending(tree: Tree, suffixes: tuple[str, ...]) -> list[Path]:
    return [Path(file) for file in tree.all_other_files() if file.lower().endswith(suffixes)]


def _noting(layout: Layout, note: str) -> Layout:
    return replace(layout, notes=[*layout.notes, note])
