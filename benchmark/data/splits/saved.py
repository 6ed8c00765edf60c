"""The record of each image's split that a results folder keeps, and finding its images in a dataset again."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from benchmark.data.manifest import (
    Assignment,
    Integers,
    Labels,
    Manifest,
    class_numbers,
    fingerprint_of,
    id_keys,
)
from benchmark.data.splits.near_duplicates import find_near_duplicates
from benchmark.data.splits.similarity import Thumbnails
from benchmark.data.splits.split import Mask
from benchmark.errors import StoreError
from benchmark.store.records import Entry
from benchmark.store.results import Results

_TELLING_IMAGES = 10


@dataclass(frozen=True, eq=False)
class SavedSplits:
    """A dataset's table as it was when an entry ran. The fields mean what they do in `Dataset`."""

    ids: NDArray[np.uint8]
    names: list[str]
    classes: list[str]
    labels: Labels
    groups: Integers
    assignment: Assignment
    searched: Integers
    """The rows of the images that have thumbnails."""

    thumbnails_key: str | None
    """The key of those thumbnails, which records of the same images share."""


def write_splits(results: Results, saved: SavedSplits) -> str:
    """Write the record, and return its key."""
    arrays = {name: value for name, value in vars(saved).items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in vars(saved).items() if name not in arrays})
    return _write(results, {**arrays, "text": np.frombuffer(text.encode(), np.uint8)})


def load_splits(results: Results, key: str) -> SavedSplits:
    arrays: dict[str, Any] = _read(results, key)
    return SavedSplits(**json.loads(arrays.pop("text").tobytes()), **arrays)


def write_thumbnails(results: Results, thumbnails: Thumbnails) -> str | None:
    """Write thumbnails, by which twins are known when the images have gone. Return their key, if any."""
    return _write(results, {"thumbnails": thumbnails}) if len(thumbnails) else None


def load_thumbnails(results: Results, saved: SavedSplits) -> Thumbnails | None:
    return _read(results, saved.thumbnails_key)["thumbnails"] if saved.thumbnails_key else None


def counterparts(
    manifest: Manifest, saved: SavedSplits, thumbnails: Thumbnails | None, *selections: Mask
) -> list[Mask]:
    """For each selection of the saved images, return which images of `manifest` are those or their twins.

    Twins that are both in `manifest` are left to the caller, which has them in `manifest.twins`.
    """
    now, then = id_keys(manifest.ids), id_keys(saved.ids)
    found = [np.isin(now, then[selection]) for selection in selections]
    if thumbnails is None:
        return found
    gone, new = ~np.isin(then[saved.searched], now), ~np.isin(now[manifest.searched], then)
    if gone.any() and new.any():
        # The saved images all take part, because what counts as a twin depends on how alike they are.
        classes = np.concatenate([class_numbers(saved.labels)[saved.searched], np.full(new.sum(), -1)])
        sets = find_near_duplicates(np.concatenate([thumbnails, manifest.thumbnails[new]]), classes).sets
        old_sets, new_sets = np.split(sets, [len(thumbnails)])
        for mask, selection in zip(found, selections, strict=True):
            selected = np.isin(then[saved.searched], then[selection])
            mask[manifest.searched[new]] = np.isin(new_sets, old_sets[selected])
    return found


def infer_splits(
    results: Results, entry: Entry, manifest: Manifest, address: str
) -> tuple[Mask, Mask] | None:
    """Return which images an entry with no record of splits may have trained on, and which it was tested on.

    Such an entry knows only its test images' names. Every other image may have been trained on, unless its
    class is new. The result is None if `manifest`, which is of the source at `address`, is of other images.
    """
    if not (entry.data and entry.test_set):
        return None
    test_set = results.test_set(entry.test_set)
    rows = _rows_named(manifest.names, test_set.names)
    if not len(present := rows[rows >= 0]):
        return None
    # Test images are listed by id, so other images with the same names would not be in order.
    keys = id_keys(manifest.ids[present])
    in_order = len(keys) >= _TELLING_IMAGES and np.mean(keys[:-1] <= keys[1:]) >= 0.9
    labels = [test_set.classes[label] for label in test_set.labels]
    unchanged = (
        len(present) == len(labels) and fingerprint_of(manifest.ids[present], labels) == test_set.fingerprint
    )
    if not (in_order or unchanged or entry.dataset_source == address):
        return None
    tested = np.zeros(len(manifest.ids), bool)
    tested[present] = True
    old = np.isin(manifest.label_names, entry.data.classes)
    known = old[manifest.labels] if manifest.labels.ndim == 1 else np.ones(len(tested), bool)
    if (known & ~tested).sum() < entry.data.train_images + entry.data.validation_images:
        known[:] = True  # training images are missing from the old classes, so they may be in the new ones
    return known & ~tested, tested


def _rows_named(names: list[str], wanted: list[str]) -> Integers:
    """Return the row of each wanted name, or -1. A file that changed folders is known by a unique name."""
    rows = {name: row for row, name in enumerate(names)}
    files = [name.rpartition("/")[2] for name in names]
    counts = Counter(files)
    unique = {file: row for row, file in enumerate(files) if counts[file] == 1}
    return np.array([rows.get(name, unique.get(name.rpartition("/")[2], -1)) for name in wanted], np.int64)


def _write(results: Results, arrays: dict[str, NDArray[Any]]) -> str:
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    key = hashlib.sha256(content).hexdigest()[:16]
    path = _path(results, key)
    if not (path.is_file() and path.read_bytes() == content):
        results.write(path, content)
    return key


def _read(results: Results, key: str) -> dict[str, NDArray[Any]]:
    try:
        return safetensors.numpy.load_file(_path(results, key))
    except OSError, safetensors.SafetensorError:
        raise StoreError(
            f"{_path(results, key)}, which records a model's training images, is missing or damaged."
        ) from None


def _path(results: Results, key: str) -> Path:
    return results.root / "splits" / f"{key}.safetensors"
