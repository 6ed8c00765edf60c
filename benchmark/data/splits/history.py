"""The record of each image's split, which a results folder keeps for every entry."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from benchmark.data.manifest import TEST, Assignment, Integers, Labels, id_keys
from benchmark.errors import StoreError
from benchmark.store.records import Entry
from benchmark.store.results import Results

if TYPE_CHECKING:
    from benchmark.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class SavedSplits:
    """A dataset's table as it was when an entry ran. The fields mean what they do in `Dataset`."""

    ids: NDArray[np.uint8]
    names: list[str]
    classes: list[str]
    labels: Labels
    groups: Integers
    assignment: Assignment


def save_splits(results: Results, dataset: "Dataset") -> str:
    """Record each image's id, name, label, group and split, and return the record's key."""
    text = json.dumps({"names": dataset.names, "classes": dataset.all_classes}).encode()
    arrays = {name: getattr(dataset, name) for name in ("ids", "labels", "groups", "assignment")}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save({**arrays, "text": np.frombuffer(text, np.uint8)})
    key = hashlib.sha256(content).hexdigest()[:16]
    results.write(_path(results, key), content)
    return key


def load_splits(results: Results, key: str) -> SavedSplits:
    path = _path(results, key)
    try:
        arrays = safetensors.numpy.load_file(path)
        return SavedSplits(**json.loads(arrays.pop("text").tobytes()), **arrays)
    except (OSError, safetensors.SafetensorError):
        raise StoreError(f"{path} is missing or damaged. Running its command again restores it.") from None


def seen_images(results: Results, entry: Entry, dataset: "Dataset") -> NDArray[np.bool_]:
    """Return whether the entry was trained or chosen on each image of `dataset`, or on a twin of it."""
    if not (entry.data and entry.data.splits):
        return np.zeros(len(dataset), bool)
    saved = load_splits(results, entry.data.splits)
    used = saved.ids if entry.data.folds else saved.ids[saved.assignment != TEST]
    twins = dataset.manifest.twins
    return np.isin(twins, twins[np.isin(id_keys(dataset.ids), id_keys(used))])


def _path(results: Results, key: str) -> Path:
    return results.root / "splits" / f"{key}.safetensors"
