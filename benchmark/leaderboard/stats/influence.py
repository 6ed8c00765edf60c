"""A test set as a statistical sample, and a model's score on it split into each image's part."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.metrics.scores import per_class
from benchmark.store.records import Objective

Array = NDArray[Any]


@dataclass(frozen=True)
class Sample:
    """Labelled images as one metric weighs them. A unit is a group of images, or an image on its own."""

    labels: Array
    groups: Array
    metric: Objective

    @cached_property
    def support(self) -> Array:
        return np.bincount(self.labels)

    @cached_property
    def weights(self) -> Array:
        """Each image's share of the score."""
        sizes = np.bincount(self._strata)
        weights: Array = 1 / (np.count_nonzero(sizes) * sizes[self._strata])
        return weights

    @cached_property
    def grain(self) -> float:
        """The share of a typical unit, 1/n for n equal ones. Heavy units count most, as in the variance."""
        shares = self._by_unit(self.weights[None])[0]
        return float((shares**3).sum() / (shares**2).sum())

    def class_shares(self, predicted: Array) -> Array:
        """What each class adds to the score of one seed's predictions."""
        classes = max(len(self.support), int(predicted.max()) + 1)
        table = per_class(self.labels, predicted, classes)
        if self.metric == "accuracy":
            return np.asarray(table["recall"] * table["support"] / len(self.labels))
        if self.metric == "balanced_accuracy":
            return np.asarray(table["recall"] / np.count_nonzero(table["support"]))
        return np.asarray(table["f1"] / np.count_nonzero(table["support"] + table["predicted"]))

    def majority_score(self) -> float:
        """The score for always answering with the largest class."""
        return float(self.class_shares(np.full_like(self.labels, self.support.argmax())).sum())

    def influences(self, predicted: Array) -> tuple[Array, Array]:
        """From seeds × images of predictions: each seed's score, and seeds × units of influence on it.

        A unit's influence is how far it pulls the score, to first order. Their squares sum to the
        variance that a bootstrap over units would find, at a thousandth of its cost.
        """
        if self.metric == "accuracy":
            hits = predicted == self.labels
            scores = np.count_nonzero(hits, axis=1) / len(self.labels)
            pulls = hits - scores[:, None]
            pulls *= self._stretch / len(self.labels)
        else:
            scores, pulls = map(np.array, zip(*map(self._by_class, predicted), strict=True))
        return scores, self._by_unit(pulls)

    def _by_class(self, predicted: Array) -> tuple[float, Array]:
        labels = self.labels
        table = per_class(labels, predicted, max(len(self.support), int(predicted.max()) + 1))
        hits = predicted == labels
        if self.metric == "balanced_accuracy":
            values = table["recall"]
            score = values[table["support"] > 0].mean()
            pulls = (hits - values[labels]) * self.weights
        else:
            values, counted = table["f1"], table["support"] + table["predicted"]
            score = values[counted > 0].mean()
            step = 1 / (np.maximum(counted, 1) * np.count_nonzero(counted))
            pulls = (2 * hits - values[labels]) * step[labels] - (values * step)[predicted]
        # A class that is a single unit shows no spread of its own, so the spread between classes stands in.
        alone = (values[labels] - score) * self.weights
        return float(score), np.where(self._stretch > 0, pulls * self._stretch, alone)

    @cached_property
    def _strata(self) -> Array:
        return np.zeros_like(self.labels) if self.metric == "accuracy" else self.labels

    @cached_property
    def _units(self) -> Array:
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def _grouped(self) -> bool:
        return bool(self._units.max() + 1 < len(self._units))

    @cached_property
    def _stretch(self) -> Array:
        """Bessel's correction for unequal units: a unit sits closer to a mean that it is part of."""
        cells = self._units * len(self.support) + self._strata
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        rest = 1 - sizes[cell] / np.bincount(self._strata)[self._strata]
        stretch: Array = np.divide(1, np.sqrt(rest), out=np.zeros(len(rest)), where=rest > 0)
        return stretch

    def _by_unit(self, values: Array) -> Array:
        if not self._grouped:
            return values
        return np.array([np.bincount(self._units, weights=row) for row in values])
