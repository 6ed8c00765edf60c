"""The test images that the rows of one table are ranked on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from benchmark.errors import StoreError
from benchmark.leaderboard.stats.influence import Scorer
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import CHANCE, Target
from benchmark.store.records import Objective, TestSet
from benchmark.store.results import Results

FEW_IMAGES = 5
IMBALANCE = 3


class EvalSet:
    """A test set without the images that have a twin among the training images."""

    def __init__(self, record: TestSet) -> None:
        self.record = record
        self.multi_label = record.label_sets is not None
        self.ranked = np.delete(np.arange(len(record.groups)), record.twins)
        """The positions in the record of the images that count. Every array here covers only those."""
        self.labels: Array = _labels(record)[self.ranked]
        """Indexes into `classes` or, for multi-label data, images × classes of booleans."""
        self.groups = np.array(record.groups, dtype=np.int64)[self.ranked]
        self.support: Array = (
            self.labels.sum(axis=0)
            if self.multi_label
            else np.bincount(self.labels, minlength=len(record.classes))
        )
        self.classes = list(record.classes)
        """The test set's classes, followed by those that only some model knows."""
        self._indexes: dict[tuple[str, ...], Array] = {}
        self._scorers: dict[tuple[Objective, Target], Scorer] = {}

    @cached_property
    def as_given(self) -> EvalSet:
        """The whole test set, with its twins."""
        return EvalSet(self.record.model_copy(update={"twins": []}))

    @property
    def small_classes(self) -> list[str]:
        return [self.classes[index] for index in np.flatnonzero(self.support < FEW_IMAGES)]

    @property
    def imbalanced(self) -> bool:
        return bool(self.support.max() > IMBALANCE * self.support[self.support > 0].min(initial=10**9))

    def indexes(self, names: Sequence[str]) -> Array:
        """Return where these classes are in `classes`, adding those that are new."""
        key = tuple(names)
        if key not in self._indexes:
            known = {name: index for index, name in enumerate(dict.fromkeys([*self.classes, *names]))}
            self.classes = list(known)
            self._indexes[key] = np.array([known[name] for name in names], dtype=np.intp)
        return self._indexes[key]

    def target(self, positive: Sequence[str] = ()) -> Target:
        """Return the target over `classes` that has these positive classes."""
        found = self.indexes(positive)
        return Target(self.multi_label, tuple(int(i) for i in found if self._is_scored(i)))

    def scorer(self, metric: Objective, positive: Sequence[str] = ()) -> Scorer:
        """Return the scorer of a metric. Positive classes matter only to ROC AUC and average precision."""
        key = metric, self.target(positive if metric in CHANCE else ())
        if key not in self._scorers:
            self._scorers[key] = Scorer(self.labels, self.groups, *key)
        return self._scorers[key]

    def aligned(self, values: Array, classes: Sequence[str], missing: float = -np.inf) -> Array:
        """Rearrange a model's images × classes of values for the ranked images and this set's classes.

        A class that the model lacks gets `missing`. Multi-label data cannot judge a class that it lacks, so
        that class is dropped.
        """
        indexes, values = self.indexes(classes), values[self.ranked] if self.record.twins else values
        if list(classes) == self.classes[: len(self.support) if self.multi_label else None]:
            return values
        result = np.full((len(values), len(self.classes)), missing, dtype=values.dtype)
        result[:, indexes] = values
        return result[:, : len(self.support)] if self.multi_label else result

    def _is_scored(self, index: int) -> bool:
        return not self.multi_label or index < len(self.support)


class EvalSets:
    """Reads each stored test set once, however many entries use it."""

    def __init__(self) -> None:
        self._records: dict[str, TestSet] = {}

    def record(self, results: Results, key: str) -> TestSet:
        if key not in self._records:
            record = results.test_set(key)
            if not _is_whole(record):
                raise StoreError(f"Test set {key} in {results.root} is damaged. Delete it and run again.")
            self._records[key] = record
        return self._records[key]

    @staticmethod
    def shared(records: Sequence[TestSet]) -> EvalSet:
        """Return one set for several records of the same images, since a paired test needs the same units.

        It has the first record's names and groups, and leaves out an image that has a twin in any record.
        """
        twins = sorted(set().union(*(record.twins for record in records)))
        usable = len(twins) < len(records[0].groups)
        return EvalSet(records[0].model_copy(update={"twins": twins}) if usable else records[0])


def label_names(record: TestSet) -> list[set[str]]:
    """Return each image's labels by name."""
    sets = [[label] for label in record.labels] if record.label_sets is None else record.label_sets
    return [{record.classes[label] for label in labels} for labels in sets]


def _labels(record: TestSet) -> Array:
    if record.label_sets is None:
        return np.array(record.labels, dtype=np.intp)
    labels = np.zeros((len(record.label_sets), len(record.classes)), dtype=bool)
    for row, found in zip(labels, record.label_sets, strict=True):
        row[found] = True
    return labels


def _is_whole(record: TestSet) -> bool:
    images, sets = len(record.groups), record.label_sets
    labels = record.labels if sets is None else [label for each in sets for label in each]
    return (
        len(record.labels if sets is None else sets) == len(record.names) == images > len(set(record.twins))
        and len(record.folds) in (0, images)
        and all(0 <= label < len(record.classes) for label in set(labels))
        and all(0 <= twin < images for twin in record.twins)
    )
