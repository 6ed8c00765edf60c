"""A stored test set, and the recorded predictions on it."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from benchmark.errors import StoreError
from benchmark.leaderboard.stats.influence import Array, Sample
from benchmark.store.records import Entry, Objective, TestSet
from benchmark.store.results import Results

FEW_IMAGES = 5
IMBALANCE = 3


class EvalSet:
    """The test set that the rows of one table share."""

    def __init__(self, record: TestSet) -> None:
        self.record = record
        self.labels = np.array(record.labels, dtype=np.intp)
        groups = np.array(record.groups, dtype=np.int64)
        self.samples = {metric: Sample(self.labels, groups, metric) for metric in get_args(Objective)[:3]}
        self.support = np.bincount(self.labels, minlength=len(record.classes))
        self.classes = list(record.classes)
        """The test set's classes, then those that only some network knows."""
        self._indexes: dict[tuple[str, ...], Array] = {}

    @property
    def small_classes(self) -> list[str]:
        return [self.classes[index] for index in np.flatnonzero(self.support < FEW_IMAGES)]

    @property
    def imbalanced(self) -> bool:
        return bool(self.support.max() > IMBALANCE * self.support[self.support > 0].min())

    def indexes(self, names: Sequence[str]) -> Array:
        """Where a network's outputs are in `classes`."""
        key = tuple(names)
        if key not in self._indexes:
            known = {name: index for index, name in enumerate(dict.fromkeys([*self.classes, *names]))}
            self.classes = list(known)
            self._indexes[key] = np.array([known[name] for name in names], dtype=np.intp)
        return self._indexes[key]

    def predictions(self, results: Results, entry: Entry) -> Array:
        """Seeds × images of indexes into `classes`."""
        assert entry.study
        assert entry.data
        indexes = self.indexes(entry.data.classes)
        predicted = np.empty((len(entry.finals), len(self.labels)), dtype=np.intp)
        for seed, key in enumerate(entry.finals):
            try:
                top = results.arrays(entry.study, key, "predictions")["top"][:, 0]
                if len(top) != len(self.labels) or top.min() < 0:
                    raise IndexError
                predicted[seed] = indexes.take(top)
            except (KeyError, IndexError, TypeError):
                path = results.attachment_path(entry.study, key, "predictions")
                raise StoreError(f"{path} does not fit its test set. Delete it and run again.") from None
        return predicted


class EvalSets:
    """One `EvalSet` for each test fingerprint, however many entries and folders use it.

    The same images may be stored twice, under other file names or groups. The first read then serves
    for both, since a paired test needs the same units on each side.
    """

    def __init__(self) -> None:
        self._read: dict[str, EvalSet] = {}
        self._by_fingerprint: dict[str, EvalSet] = {}

    def of(self, results: Results, key: str) -> EvalSet:
        if key not in self._read:
            record = results.test_set(key)
            aligned = len(record.labels) == len(record.groups) == len(record.names) > 0
            if not aligned or min(record.labels) < 0 or max(record.labels) >= len(record.classes):
                raise StoreError(f"Test set {key} in {results.root} is damaged. Delete it and run again.")
            eval_set = self._by_fingerprint.setdefault(record.fingerprint, EvalSet(record))
            if not np.array_equal(eval_set.indexes(record.classes)[record.labels], eval_set.labels):
                raise StoreError(f"Test set {key} in {results.root} has its images in an unexpected order.")
            self._read[key] = eval_set
        return self._read[key]
