"""Recording which images an entry was trained on, and finding them and their twins in another dataset."""

import numpy as np

from benchmark.data.dataset import Dataset, open_unsplit
from benchmark.data.manifest import TEST, TRAIN, Assignment
from benchmark.data.splits.saved import (
    SavedSplits,
    counterparts,
    infer_splits,
    load_splits,
    load_thumbnails,
    write_splits,
    write_thumbnails,
)
from benchmark.data.splits.similarity import Thumbnails
from benchmark.data.splits.split import Mask
from benchmark.errors import BenchError
from benchmark.store.records import Entry
from benchmark.store.results import Results

__all__ = ["load_splits", "save_splits", "seen_images"]


def save_splits(results: Results, dataset: Dataset) -> str:
    """Record each image's id, name, label, group and split, and return the record's key."""
    thumbnails_key = write_thumbnails(results, dataset.manifest.thumbnails)
    return write_splits(results, _table(dataset, dataset.assignment, thumbnails_key))


def seen_images(results: Results, entry: Entry, dataset: Dataset) -> Mask | None:
    """Return whether the entry was trained or chosen on each image of `dataset`, or on a twin of it.

    The result is None if that cannot be known: the entry has no record of its splits, and its data has gone.
    """
    if entry.data and entry.data.splits:
        saved = load_splits(results, entry.data.splits)
        thumbnails = load_thumbnails(results, saved)
    elif reconstructed := _reconstructed(results, entry, dataset):
        saved, thumbnails = reconstructed
    else:
        return None
    used = (saved.assignment != TEST) | bool(entry.data and entry.data.folds)
    [seen] = counterparts(dataset.manifest, saved, thumbnails, used)
    twins = dataset.manifest.twins
    return np.isin(twins, twins[seen])


def _reconstructed(results: Results, entry: Entry, dataset: Dataset) -> tuple[SavedSplits, Thumbnails] | None:
    """Work out the splits of an entry that has no record of them, from its own data or from `dataset`."""
    try:
        candidates = [open_unsplit(entry.dataset_source, entry.dataset_options), dataset]
    except BenchError:
        candidates = [dataset]
    for data in candidates:
        if inferred := infer_splits(results, entry, data.manifest, data.source):
            assignment = np.where(inferred[0], TRAIN, TEST).astype(np.int8)
            return _table(data, assignment, None), data.manifest.thumbnails
    return None


def _table(dataset: Dataset, assignment: Assignment, thumbnails_key: str | None) -> SavedSplits:
    return SavedSplits(
        ids=dataset.ids,
        names=dataset.names,
        classes=dataset.all_classes,
        labels=dataset.labels,
        groups=dataset.groups,
        assignment=assignment,
        searched=dataset.manifest.searched,
        thumbnails_key=thumbnails_key,
    )
