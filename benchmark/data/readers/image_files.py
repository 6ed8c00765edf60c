"""Reading a dataset whose images are files: a folder, or a table that lists them."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchmark.api.datasets import Sample
from benchmark.data.files import Tree, is_clutter, is_image, read_tree
from benchmark.data.labels import SPLITS, clean_label, likeness, parse_split, split_named
from benchmark.data.readers.class_folders import innermost_wrapper, read_class_folders
from benchmark.data.readers.columns import LABEL_PARTS
from benchmark.data.readers.label_cells import is_unlabelled_folder
from benchmark.data.readers.layout import Answer, ImageFile, Layout, Reading, UnclearLayoutError
from benchmark.data.readers.listings import ImageListing, read_listings
from benchmark.data.readers.locator import Locator
from benchmark.data.readers.merging import (
    NEARLY_ALL,
    check_unlabelled,
    files_from_tables,
    join_folders,
    label_columns,
    with_listed_parts,
)
from benchmark.data.readers.non_samples import without_masks
from benchmark.data.readers.path_labels import (
    EXTRA_SPLIT,
    apply_pattern,
    gives_labels,
    is_in_test_folder,
    label_in_name,
    read_file_names,
    suggest_patterns,
    with_path_splits,
)
from benchmark.data.readers.table_files import read_tables
from benchmark.data.readers.table_search import find_listings
from benchmark.errors import DataError
from benchmark.folders import cache_folder
from benchmark.text import some

EXPECTED = (
    "bench reads a folder for each class (photos/cat/1.jpg, or photos/train/cat/1.jpg), a table of images "
    "and labels, parquet files, arrays in a .npz file, or a zip or tar of any of those."
)
_UNLABELLED_TEST = "the test split has no labels"
_NEARBY_DEPTH = 4
_NEARBY_FOLDERS = 20_000
_NEARBY_SIBLINGS = 20


def read_table(file: Path, reading: Reading) -> Layout:
    """Read the images that one table lists."""
    locator = Locator(lambda: _images_in(reading.images) if reading.images else _nearby(file), reading.images)
    listings = read_listings(read_tables(file, str(file)), file, file.name, locator, reading, alone=True)
    if not listings:
        raise UnclearLayoutError(
            f"{file} has no rows that name image files near it.",
            Answer("say which column and folder to use", ["--column", "image=NAME", "--images", "FOLDER"]),
        )
    _check_chosen(listings, reading)
    if gives_labels(reading.label_pattern):
        paths = dict.fromkeys(path for listing in listings for path in listing.paths)
        files = [ImageFile(path, reading.name_of(path)) for path in paths]
    elif columns := label_columns(listings, {}, reading):
        files = files_from_tables(columns, reading)
    else:
        raise listings[0].columns.no_label_column()
    return _finish(with_listed_parts(files, listings, reading, keep=True), reading)


def read_folder(tree: Tree, reading: Reading, shown: str) -> Layout:
    """Read the images under a folder, with their labels from its subfolders, its tables or their names."""
    pictures = tree
    if reading.images:
        inside = next((folder for folder in tree.descend() if folder.path == reading.images), None)
        pictures = inside or read_tree(reading.images, skip=reading.excludes)
    pictures = without_masks(pictures, reading)
    images = pictures.named_images()
    # Excluded images are looked up too, so that a table's rows for them do not count as missing files.
    locator = Locator(
        lambda: [*images, *(i for at in reading.excluded for i in _images_in(Path(at)))], reading.images
    )
    listings = find_listings(tree, images, locator, reading)
    _check_chosen(listings, reading)
    if not (images or listings):
        raise DataError(f"{shown} holds no images. {EXPECTED}")
    if gives_labels(reading.label_pattern):
        files, from_tables = [ImageFile(path, name) for path, name in images.items()], False
    else:
        files, from_tables = _labelled(pictures, images, listings, reading)
    if not files:
        raise _no_labels(pictures, listings, shown)
    used = {file.path for file in files}
    unused: dict[str, list[str]] = {}
    for name in (name for path, name in images.items() if path not in used):
        if any(parse_split(part)[0] in SPLITS[1:] and not split_named(part) for part in name.split("/")[:-1]):
            reason = EXTRA_SPLIT
        elif is_in_test_folder(name):
            reason = _UNLABELLED_TEST
        else:
            reason = "no table gives them a label" if from_tables else "outside the class folders"
        unused.setdefault(reason, []).append(name)
    for reason, names in unused.items():
        is_many = reason != _UNLABELLED_TEST and len(names) > len(files) / 10
        reading.leave_out(reason, names, warn=is_many or reason == EXTRA_SPLIT)
    return _finish(with_listed_parts(files, listings, reading, keep=from_tables), reading)


def _labelled(
    tree: Tree, images: Mapping[str, str], listings: Sequence[ImageListing], reading: Reading
) -> tuple[list[ImageFile], bool]:
    """Return the images with their labels, and whether those came from tables."""
    root, doubt, files = innermost_wrapper(tree), None, []
    # What is said about the class folders holds only if they turn out to give the labels.
    trial = replace(reading, notes=[], warnings=[])
    try:
        files = _without_placeholders(read_class_folders(root, trial))
    except UnclearLayoutError as error:
        doubt = error
    classes = {file.path: clean_label(file.label) for file in files if file.label}
    columns = label_columns(listings, classes, reading)
    if doubt:
        listed = {path for listing in columns for path in listing.paths}
        wanted = [path for path, name in images.items() if not is_in_test_folder(name)]
        is_chosen = any(reading.columns.get(part) for part in LABEL_PARTS)
        if not columns or (
            sum(path in listed for path in wanted) < NEARLY_ALL * len(wanted) and not is_chosen
        ):
            raise doubt
    if classes and not columns and "label" not in reading.columns:
        check_unlabelled(listings, classes)
    if classes and (joined := join_folders(files, columns, root.prefix, reading)):
        reading.notes += trial.notes
        reading.warnings += trial.warnings
        return _with_name_labels(joined), False
    if columns:
        return files_from_tables(columns, reading), True
    if any(listing.columns.candidates() for listing in listings) and "label" not in reading.columns:
        return [], False
    if files := read_file_names(images):
        example = next(file for file in files if file.label)
        reading.notes.append(
            f"The labels are the start of each file's name: {example.name} is '{example.label}'."
        )
    return files, False


def _with_name_labels(files: Sequence[ImageFile]) -> list[ImageFile]:
    """Label the loose images of a split, such as `test/cat_1.jpg`, if all are named after known classes."""
    loose = {file.name: likeness(label_in_name(file.name)) for file in files if not file.label}
    classes = {likeness(clean_label(label)): label for label in {file.label for file in files} if label}
    if not loose or not classes.keys() >= set(loose.values()):
        return list(files)
    return [file._replace(label=file.label or classes[loose[file.name]]) for file in files]


def _without_placeholders(files: Sequence[ImageFile]) -> list[ImageFile]:
    """Unlabel a split whose images all have one label that train lacks, as in `test/unknown`."""
    classes = {split: {file.label for file in files if file.split == split} - {""} for split in SPLITS}
    known = classes["train"]
    blank = [
        s
        for s, found in classes.items()
        if len(found) == 1 < len(known) and known.isdisjoint(found) and isinstance(min(found), str)
    ]
    return (
        [file._replace(label="") if file.split in blank else file for file in files] if blank else list(files)
    )


def _check_chosen(listings: Sequence[ImageListing], reading: Reading) -> None:
    """Refuse a column that the user named and no table has."""
    for part, name in reading.columns.items():
        if name and not any(listing.columns.has_chosen(part) for listing in listings):
            if not listings:
                raise DataError(f"No table lists the images, so none has the column '{name}'.")
            listings[0].columns.check_chosen()


def _no_labels(tree: Tree, listings: Sequence[ImageListing], shown: str) -> DataError:
    if tables := [listing for listing in listings if listing.columns.label_answers()]:
        return max(tables, key=lambda listing: len(listing.paths)).columns.no_label_column()
    folders = [folder.name for folder in innermost_wrapper(tree).image_folders()]
    problem = (
        f"needs folders for two classes or more, but has images only in {some(folders)}"
        if folders
        else "holds images, but no class folders to label them"
    )
    answers = suggest_patterns(list(tree.named_images().values()))
    hint = "" if answers else " If the labels are in the files' names, give --label-pattern."
    return UnclearLayoutError(f"{shown} {problem}. {EXPECTED}{hint}", *answers)


def _finish(files: Sequence[ImageFile], reading: Reading) -> Layout:
    """Apply the steps of every layout: exclusions, the label pattern, splits in paths, missing labels."""
    if reading.exclude:
        gone = tuple(path + os.sep for path in reading.excluded)
        files = [
            file
            for file in files
            if not (file.path + os.sep).startswith(gone) and not reading.excludes(file.path, file.name)
        ]
    if reading.label_pattern:
        files = apply_pattern(files, reading.label_pattern)
    if not reading.ignores_splits:
        files = _without_placeholders(with_path_splits(files, reading))
    files = _without_unlabelled(files, reading)
    splits = {file.split for file in files}
    is_split = len(splits) > 1 and not reading.ignores_splits
    _check_trainable(files if is_split else [], reading)

    def samples() -> Iterator[Sample]:
        for path, name, label, split, group in files:
            yield Sample(image=path, label=label, split=split if is_split else None, group=group, name=name)

    return reading.layout(samples)


def _without_unlabelled(files: Sequence[ImageFile], reading: Reading) -> list[ImageFile]:
    """Drop the splits that have no labels, and the images that are marked as having none if they are many."""
    marks = {
        label
        for label in {file.label for file in files}
        if isinstance(label, str) and is_unlabelled_folder(label)
    }
    labelled = {file.split for file in files if file.label != "" and file.label not in marks}
    for split in SPLITS[1:]:
        if split not in labelled and (names := [file.name for file in files if file.split == split]):
            reading.leave_out(f"the {split} split has no labels", names)
            files = [file for file in files if file.split != split]
    marked = [file.name for file in files if file.label in marks]
    if len(marked) > len(files) / 10:
        reading.leave_out("they are marked as having no label", marked, warn=True)
        return [file for file in files if file.label not in marks]
    return [file._replace(label="") if file.label in marks else file for file in files]


def _check_trainable(files: Sequence[ImageFile], reading: Reading) -> None:
    """Offer new splits where train has one class, as in datasets that are published for anomaly detection."""
    train = Counter(file.label for file in files if file.split in (None, "train") and file.label != "")
    if len(train) == 1 and len({file.label for file in files} - {""}) > 1:
        raise UnclearLayoutError(
            f"The dataset needs two classes or more to train on, but train has only '{min(train)}'.",
            Answer("pool its splits, and let bench make new ones", ["--column", "split="]),
        )


def _nearby(table: Path) -> list[str]:
    """Return the images under a table's folder or, if it has none, under the few folders beside it."""
    if images := _images_in(table.parent):
        return images
    above = table.parent.parent
    is_small = len(next(os.walk(above), ("", [], []))[1]) <= _NEARBY_SIBLINGS
    is_shared = above in (above.parent, Path(tempfile.gettempdir()), Path(os.environ.get("HOME", "")))
    return _images_in(above) if is_small and not (is_shared or above.is_relative_to(cache_folder())) else []


def _images_in(path: Path) -> list[str]:
    """List images to a limited depth, since a table may lie in a folder that holds much else."""
    if not path.is_dir():
        return [str(path)]
    images: list[str] = []
    for number, (folder, folders, names) in enumerate(os.walk(path, followlinks=True)):
        goes_on = number < _NEARBY_FOLDERS and folder.count(os.sep) < len(path.parts) + _NEARBY_DEPTH - 1
        folders[:] = sorted(name for name in folders if goes_on and not is_clutter(name))
        images += filter(is_image, (folder + os.sep + name for name in names if not is_clutter(name)))
    return images
