"""A folder for each class, with or without a folder for each split above them."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmark.api.datasets import Sample
from benchmark.data.files import SIDECAR_SUFFIXES, Tree
from benchmark.data.labels import SplitName, clean, count, in_order, some, split_mentioned
from benchmark.data.readers.layout import Layout


def read_class_folders(root: Tree) -> Layout | None:
    """None if `root` is not laid out so."""
    splits = _split_folders(root)
    if not (splits or _are_classes(root.image_folders())):
        return None
    parents: list[tuple[SplitName | None, Tree]] = [*splits] or [(None, root)]
    classes = [(split, folder) for split, parent in parents for folder in parent.folders]
    start = len(os.path.join(root.path, ""))  # noqa: PTH118

    def samples() -> Iterator[Sample]:
        for split, folder in classes:
            label = folder.path.name
            for image in folder.all_images():
                yield Sample(image=image, label=label, split=split, name=image[start:].replace(os.sep, "/"))

    return Layout(samples, list(_notes(root, [folder for _, folder in classes])))


def _split_folders(root: Tree) -> list[tuple[SplitName, Tree]]:
    """A class may be called `train` or `valid` too, but it holds images where a split holds folders."""
    found = []
    for folder in root.image_folders():
        if split := split_mentioned(folder.path.name):
            inner = folder.image_folders()
            if len(inner) == 1 and inner[0].path.name in (folder.path.name, "images"):
                folder = inner[0]
            if len(folder.images) < sum(1 for inner in folder.folders for _ in inner.all_images()):
                found.append((split, folder))
    return found if any(split == "train" for split, _ in found) else []


def _are_classes(folders: list[Tree]) -> bool:
    splits = {split_mentioned(folder.path.name) for folder in folders}
    return len(folders) > 1 and (None in splits or "train" not in splits)


def _notes(root: Tree, classes: list[Tree]) -> Iterator[str]:
    def named(path: str | Path) -> str:
        return clean(Path(path).relative_to(root.path).as_posix())

    inside = {folder.path for found in classes for folder in found.descend()}
    for folder in root.descend():
        if folder.images and folder.path not in inside:
            number = count(len(folder.images), "image")
            yield f"Ignored, as outside the class folders: {number} ({some(map(named, folder.images), 2)})."
    if empty := [named(folder.path) for folder in classes if not folder.has_images()]:
        yield f"Ignored, as empty of images: the folders {some(in_order(empty))}."
    if nested := [named(inner.path) for folder in classes for inner in folder.image_folders()]:
        yield f"Folders inside a class folder count as part of that class: {some(nested)}."
    others = (file for folder in classes for file in folder.all_other_files())
    kinds = Counter(
        Path(file).suffix.lower() for file in others if not file.lower().endswith(SIDECAR_SUFFIXES)
    )
    if listed := [f"{number:,} {clean(suffix)}" for suffix, number in kinds.most_common() if suffix]:
        yield f"Ignored, as not in an image format that bench reads: {some(listed)}."
