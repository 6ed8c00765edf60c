"""The table of a dataset's images, and the cache file that keeps it between commands."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from benchmark.data.labels import SplitName
from benchmark.folders import replacing

TRAIN, VALIDATION, TEST = range(3)
"""The number of each split in an assignment, in the order of `labels.SPLITS`."""

Assignment: TypeAlias = NDArray[np.int8]
"""The number of each image's split."""

Integers: TypeAlias = NDArray[np.int64]
Labels: TypeAlias = NDArray[Any]
"""N class numbers, or N × classes booleans for multi-label data."""


@dataclass(frozen=True, eq=False)
class Manifest:
    """Everything that reading a source found out. Each array has a row for each image, sorted by id."""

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

    assignment: Assignment
    """The splits for a results folder that has seen none of the images."""

    carved: list[SplitName]
    """The splits that the source does not give."""

    divided_groups: list[str]
    """The user's groups that have images in more than one given split."""

    skipped: list[dict[str, str]]
    notes: list[str]
    warnings: list[str]

    @cached_property
    def images_key(self) -> str:
        """A hash of the images alone, which labels and splits do not change."""
        return hashlib.sha256(self.ids.tobytes()).hexdigest()[:16]


def id_keys(ids: NDArray[np.uint8]) -> NDArray[np.bytes_]:
    """Return N × 16 ids as N values that NumPy can sort and match."""
    return np.ascontiguousarray(ids).view("S16").ravel()


def class_counts(labels: Labels, classes: int) -> Integers:
    """Return how many images each class has."""
    return np.asarray(labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=classes))


def save_manifest(manifest: Manifest, path: Path, state: str) -> None:
    """Write the manifest, marked with the state of the source that it was made from."""
    fields = {name: getattr(manifest, name) for name in manifest.__dataclass_fields__}
    arrays: dict[str, Any] = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in fields.items() if name not in arrays})
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, state=state, text=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_manifest(path: Path, state: str) -> Manifest | None:
    """Return the saved manifest, unless it is missing, damaged or made from another state of the source."""
    try:
        with path.open("rb") as file, np.load(file) as saved:
            if saved["state"] != state:
                return None
            arrays = {name: saved[name] for name in saved.files if name not in ("state", "text")}
            return Manifest(**json.loads(saved["text"].tobytes()), **arrays)
    except (OSError, ValueError, EOFError, KeyError, TypeError, BadZipFile):
        return None
