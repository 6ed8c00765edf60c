"""The table of a dataset's images, and the cache file that keeps it between commands."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from benchmark.data.labels import SplitName, in_order
from benchmark.folders import replacing

TRAIN, VALIDATION, TEST = range(3)
"""The number of each split in an assignment, in the order of `labels.SPLITS`."""

OUTLYING_IMAGES = 0.005
"""The share of training images, at each end, whose range may lie outside the dataset's."""

type Assignment = NDArray[np.int8]
"""The number of each image's split."""

type Integers = NDArray[np.int64]
type Labels = NDArray[Any]
"""N class numbers, or N × classes booleans for multi-label data."""


@dataclass(frozen=True, eq=False)
class Manifest:
    """Everything that reading a source found out. The images are sorted by id."""

    ids: NDArray[np.uint8]
    """N × 16: a hash of each image's content."""

    names: list[str]
    label_names: list[str]
    labels: Labels
    """They refer to `label_names`."""

    sizes: Integers
    """N × 2: the upright width and height, as supplied."""

    given: Assignment
    """The splits that the source gives. Images that it puts in none are in train."""

    twins: Integers
    """Copies and near-duplicates of each other have the same number."""

    groups: Integers
    """Twins, and the members of one of the user's groups, have the same number."""

    thumbnails: NDArray[np.uint8]
    """The thumbnails of the images that were searched for near-duplicates, as `similarity` makes them."""

    searched: Integers
    """The row of each thumbnail's image. Of several copies, only the first is listed."""

    bands: list[int] | None
    """The bands that the images were read with."""

    raw: bool
    """Some images are not ordinary 8-bit pictures."""

    ranges: NDArray[np.float64]
    """N × 2: the robust range of each deep image's values, and NaN for the others."""

    assignment: Assignment
    """The splits for a results folder that has seen none of the images."""

    carved: list[SplitName]
    """The splits that the source does not give."""

    skipped: list[dict[str, str]]
    notes: list[str]
    warnings: list[str]

    def label_texts(self, rows: Integers) -> list[str]:
        """Return the label of each image. Several labels are joined by commas."""
        if self.labels.ndim == 1:
            return [self.label_names[label] for label in self.labels[rows].tolist()]
        return [",".join(self.label_names[at] for at in row.nonzero()[0]) for row in self.labels[rows]]

    def class_order(self, assignment: Assignment) -> tuple[list[int], int]:
        """Return the order of `label_names` as a dataset's classes, and how many of them train has.

        They are listed split by split, so that test labels cannot renumber another split's classes.
        """
        numbers = {name: number for number, name in enumerate(self.label_names)}
        counts = [
            class_counts(self.labels[assignment == split], len(numbers))
            for split in (TRAIN, VALIDATION, TEST)
        ]
        first_split = np.argmax(np.array(counts) > 0, axis=0)
        order = sorted((numbers[name] for name in in_order(numbers)), key=lambda number: first_split[number])
        return order, int(np.count_nonzero(counts[TRAIN]))

    def pixel_format(self, train: Integers) -> dict[str, Any]:
        """Return the bands, and one range that covers the ranges of nearly all the images at `train`."""
        if not self.raw:
            return {}
        ranges = self.ranges[train][~np.isnan(self.ranges[train, 0])]
        varied = ranges[:, 0] < ranges[:, 1]  # among such images, a blank one is a gap in the data
        lows, highs = np.sort(ranges[varied] if 2 * varied.sum() > len(ranges) else ranges, axis=0).T.tolist()
        outliers = math.ceil(OUTLYING_IMAGES * len(lows)) if len(lows) > 4 else 0
        return {"bands": self.bands, "range": [lows[outliers], highs[-1 - outliers]] if lows else None}

    @cached_property
    def images_key(self) -> str:
        """A hash of the images alone, which labels and splits do not change."""
        return hashlib.sha256(self.ids.tobytes()).hexdigest()[:16]


def id_keys(ids: NDArray[np.uint8]) -> NDArray[np.bytes_]:
    """Return N × 16 ids as N values that NumPy can sort and match."""
    return np.ascontiguousarray(ids).view("S16").ravel()


def id_list(ids: NDArray[np.uint8]) -> list[bytes]:
    """Return N × 16 ids as N `bytes`."""
    found: list[bytes] = np.ascontiguousarray(ids).view("V16").ravel().tolist()
    return found


def fingerprint_of(ids: NDArray[np.uint8], labels: list[str]) -> str:
    """Return a hash of some images and their labels."""
    digest = hashlib.sha256()
    for image_id, label in zip(id_list(ids), labels, strict=True):
        digest.update(image_id + label.encode() + b"\0")
    return digest.hexdigest()[:16]


def class_numbers(labels: Labels) -> Integers:
    """Return a number for each image's class or, in multi-label data, for its combination of labels."""
    if labels.ndim == 1:
        return labels
    return np.unique(np.packbits(labels, axis=1), axis=0, return_inverse=True)[1].ravel()


def class_counts(labels: Labels, classes: int) -> Integers:
    """Return how many images each class has."""
    return np.asarray(labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=classes))


def save_manifest(manifest: Manifest, folder: Path, state: str) -> None:
    """Write the manifest, marked with the state of the source that it was made from."""
    fields = {name: getattr(manifest, name) for name in manifest.__dataclass_fields__}
    arrays: dict[str, Any] = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in fields.items() if name not in arrays})
    for old in [*folder.glob("*.npy"), *folder.glob(".*.partial")]:
        old.unlink()
    # The thumbnails are large and seldom needed, so they have a file of their own, which is only mapped.
    with replacing(folder / f"{state}.npy") as partial, partial.open("wb") as file:
        np.save(file, arrays.pop("thumbnails"))
    with replacing(folder / "manifest.npz") as partial, partial.open("wb") as file:
        np.savez(file, state=state, text=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_manifest(folder: Path, state: str) -> Manifest | None:
    """Return the saved manifest, unless it is missing, damaged or made from another state of the source."""
    try:
        with (folder / "manifest.npz").open("rb") as file, np.load(file) as saved:
            if saved["state"] != state:
                return None
            arrays = {name: saved[name] for name in saved.files if name not in ("state", "text")}
            thumbnails = np.load(folder / f"{state}.npy", mmap_mode="r")
            return Manifest(**json.loads(saved["text"].tobytes()), **arrays, thumbnails=thumbnails)
    except OSError, ValueError, EOFError, KeyError, TypeError, BadZipFile:
        return None
