"""A folder for each class, with or without a folder for each split above or below them."""

import filecmp
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmark.data.files import SIDECAR_SUFFIXES, Tree, file_name
from benchmark.data.labels import (
    SplitName,
    assign_splits,
    clean,
    in_order,
    is_extra_split,
    parse_split,
    split_mentioned,
    split_named,
    words,
)
from benchmark.data.readers.label_cells import is_unlabelled_folder
from benchmark.data.readers.layout import Answer, ImageFile, Reading, UnclearLayoutError, excluding, spread
from benchmark.data.readers.non_samples import IMAGE_FOLDER
from benchmark.text import some

_INNERMOST = "([^/]+)/[^/]+$"
"""The label pattern that takes each image's own folder as its class."""

_TO_PREDICT = re.compile(r"pred(ict(ion)?)?s?|inference|submission")
_CONTAINER = re.compile(r"(?:image|img|data|dataset|batch|fold|shard|chunk|folder|images part)s?")
_CODE_SUFFIXES = (".py", ".ipynb")

_Class = tuple[SplitName | None, str, Tree]
"""The split and the label of all images in a folder. The label is empty where the folder names no class."""


def innermost_wrapper(tree: Tree) -> Tree:
    """Skip the folders that only wrap one other folder, as archives often do."""
    while len(inner := tree.image_folders()) == 1 and inner[0].image_folders():
        tree = inner[0]
    return tree


def read_class_folders(root: Tree, reading: Reading) -> list[ImageFile]:
    """Return the images under `root`, or none if it has no class folders. Stop if its folders are unclear."""
    classes = _splits_above(root) or _splits_below(root) or _no_splits(root)
    labelled = [folder for _, label, folder in classes if label]
    if not labelled:
        return []
    _note_oddities(root, labelled, reading)
    start = len(root.prefix)
    return [
        ImageFile(path, name[start:], label, split)
        for split, label, folder in classes
        for path, name in folder.named_images().items()
    ]


def _splits_above(root: Tree) -> list[_Class]:
    """Read `train/cat/`. A class may be called `train` too, but then it holds images, not folders."""
    folders = root.image_folders()
    splits = assign_splits(folder.name for folder in folders)
    inner = {folder: _unwrapped(folder) for folder in folders if folder.name in splits}
    if not any(splits[folder.name] == "train" and _holds_classes(inner[folder]) for folder in inner):
        return []
    unknown = [
        folder
        for folder in folders
        if (
            splits[folder.name] == "train" and not _holds_classes(inner[folder])
            if folder in inner
            else not (is_extra_split(folder.name, splits) or _is_to_predict(folder.name))
        )
    ]
    if unknown:
        raise UnclearLayoutError(
            f"Beside the splits {some(splits)}, there are images in {_names(unknown)}.",
            Answer("leave those out", excluding(folder.prefix for folder in unknown)),
            Answer("train on them too", ["--label-pattern", _INNERMOST]),
            *(_testing_on(folder, unknown) for folder in unknown[:3] if "test" not in splits.values()),
        )
    classes: list[_Class] = []
    for folder, parent in inner.items():
        split = splits[folder.name]
        if _holds_classes(parent):
            _check_classes(parent, in_split=True)
            classes += [(split, found.name, found) for found in parent.folders]
        else:
            classes.append((split, "", parent))
    return classes


def _is_to_predict(name: str) -> bool:
    return any(map(_TO_PREDICT.fullmatch, words(name))) or is_unlabelled_folder(name)


def _unwrapped(split: Tree) -> Tree:
    """Skip a wrapper within a split, as in `train/train/cat` or `test/images`."""
    while len(inner := split.image_folders()) == 1 and len(split.images) < inner[0].image_count():
        name = inner[0].name
        if not (name == split.name or IMAGE_FOLDER.fullmatch(name) or _CONTAINER.fullmatch(name.lower())):
            break
        split = inner[0]
    return split


def _holds_classes(folder: Tree) -> bool:
    return len(folder.images) < folder.image_count() / 2


def _splits_below(root: Tree) -> list[_Class]:
    """Read `cat/train/`, where every class holds the splits."""
    folders = root.image_folders()
    parts = [(folder, inner) for folder in folders for inner in folder.image_folders()]
    splits = assign_splits({inner.name for _, inner in parts})
    if (
        len(folders) < 2
        or len(set(splits.values())) < 2
        or any(folder.images for folder in folders)
        or all(split_mentioned(folder.name) for folder in folders)
        or any(inner.name not in splits or _holds_classes(_unwrapped(inner)) for _, inner in parts)
    ):
        return []
    return [(splits[inner.name], folder.name, inner) for folder, inner in parts]


def _no_splits(root: Tree) -> list[_Class]:
    """Read `cat/` and `dog/`, perhaps with a `test/` beside them."""
    folders = root.image_folders()
    mentioned = {split_mentioned(folder.name) for folder in folders}
    if len(folders) < 2 or (None not in mentioned and "train" in mentioned):
        return []
    tests = [folder for folder in folders if parse_split(folder.name) == ("test", "")]
    if tests and any(split_named(folder.name) == "train" for folder in folders):
        raise UnclearLayoutError(
            f"The folders {_names(folders)} look like splits, but they hold no class folders.",
            Answer(
                "leave out what is no split", excluding(f.prefix for f in folders if not split_named(f.name))
            ),
            _as_classes(root),
        )
    if len(folders) - len(tests) < 2:
        tests = []
    rest = [folder for folder in root.folders if folder not in tests]
    _check_classes(Tree(root.path, root.prefix, [], [], rest))
    classes: list[_Class] = [("train" if tests else None, folder.name, folder) for folder in rest]
    for test in map(_unwrapped, tests):
        classes += (
            [("test", f.name, f) for f in test.folders] if _holds_classes(test) else [("test", "", test)]
        )
    return classes


def _check_classes(parent: Tree, in_split: bool = False) -> None:
    """Stop if the folders in `parent` may be something other than classes."""
    folders = parent.image_folders()
    if len(folders) < 2 and in_split:
        return
    names = {folder.name for folder in folders}
    inner = {folder: {found.name for found in _unwrapped(folder).image_folders()} for folder in folders}
    largest = max(folders, key=Tree.image_count)
    only_largest = Answer(
        f"read only {largest.prefix}", excluding(f.prefix for f in folders if f is not largest), largest.path
    )
    as_classes = _as_classes(parent)
    copies = [f for f in folders if len(names & {found.name for found in list(f.descend())[1:]}) > 1]
    # Where the copy lies in a class that has images of its own, only the folders inside are copies.
    copies = [
        found for f in copies for found in (f.image_folders() if f.name in inner[f] and f.images else [f])
    ]
    if copies := copies or [largest] * _repeats_others(largest, folders):
        raise UnclearLayoutError(
            f"{_names(copies)} looks like another copy of the dataset, not like a class.",
            Answer("leave it out", excluding(folder.prefix for folder in copies)),
            as_classes,
        )
    shared = [
        name for name, n in Counter(name for found in inner.values() for name in found).items() if n > 1
    ]
    if len(shared) > 1 and len(shared) >= len(set().union(*inner.values())) / 2:
        shared = in_order(shared)
        raise UnclearLayoutError(
            f"The folders {_names(folders)} hold the same folders ({some(shared)}), "
            "so either may be the classes.",
            Answer("take each image's own folder as its class", ["--label-pattern", _INNERMOST]),
            as_classes,
            *[only_largest] * (not in_split),
            *[_testing_on(min(folders, key=Tree.image_count), [])] * (len(folders) == 2 and not in_split),
        )
    if len(inner[largest]) > 1 and not in_split and _is_whole_dataset(largest, parent):
        raise UnclearLayoutError(
            f"{largest.prefix} looks like a whole dataset, not like one class beside "
            f"{_names([folder for folder in folders if folder is not largest])}.",
            only_largest,
            as_classes,
        )
    if all(_CONTAINER.fullmatch(" ".join(words(name))) for name in names):
        raise UnclearLayoutError(
            f"The folders {_names(folders)} look like parts of one collection, and no table labels them.",
            as_classes,
        )


def _is_whole_dataset(folder: Tree, parent: Tree) -> bool:
    return _holds_classes(folder) and bool(
        folder.image_count() >= 0.9 * parent.image_count()
        or "train" in assign_splits(inner.name for inner in folder.folders).values()
        or {"data", "dataset", "images"} & set(words(folder.name))
        or parent.named_files(_CODE_SUFFIXES)
    )


def _repeats_others(folder: Tree, folders: Sequence[Tree]) -> bool:
    """Tell whether a folder such as `all/` holds the very files of two or more other folders."""
    examples = {file_name(image): image for image in spread(list(folder.all_images()), 10)}
    repeated = [
        other
        for other in folders
        if other is not folder
        for image in other.all_images()
        if (example := examples.get(file_name(image))) and _is_same_file(example, image)
    ]
    return len(set(repeated)) > 1 and len(repeated) > len(examples) / 2 and len(folders) > 2


def _is_same_file(first: str, second: str) -> bool:
    return Path(first).is_file() and Path(second).is_file() and filecmp.cmp(first, second, shallow=False)


def _testing_on(folder: Tree, unwanted: Sequence[Tree]) -> Answer:
    pattern = f"^(?P<test>{re.escape(folder.prefix)})?(?:.*/)?{_INNERMOST}"
    others = excluding(other.prefix for other in unwanted if other is not folder)
    return Answer(f"use {folder.prefix} as the test split", ["--label-pattern", pattern, *others])


def _as_classes(parent: Tree) -> Answer:
    pattern = f"^{'[^/]+/' * parent.prefix.count('/')}([^/]+)/"
    return Answer(f"take {_names(parent.image_folders(), 3)} as the classes", ["--label-pattern", pattern])


def _names(folders: Sequence[Tree], most: int = 5) -> str:
    return clean(some((folder.prefix.rstrip("/") for folder in folders), most))


def _note_oddities(root: Tree, classes: Sequence[Tree], reading: Reading) -> None:
    def named(folders: Iterator[Tree]) -> str:
        return clean(some(in_order(folder.prefix[len(root.prefix) : -1] for folder in folders)))

    if empty := named(f for f in classes if not (f.has_images() or f.other_files)):
        reading.notes.append(f"Ignored, as empty of images: the folders {empty}.")
    if nested := named(inner for f in classes for inner in f.image_folders() if _unwrapped(f) is f):
        reading.notes.append(f"Folders inside a class folder count as part of that class: {nested}.")
    others = (file.lower() for folder in classes for file in folder.all_other_files())
    kinds = Counter(Path(file).suffix for file in others if not file.endswith((*SIDECAR_SUFFIXES, ".csv")))
    if listed := [f"{number:,} {clean(suffix)}" for suffix, number in kinds.most_common() if suffix]:
        reading.warnings.append(f"Ignored, as not in an image format that bench reads: {some(listed)}.")
