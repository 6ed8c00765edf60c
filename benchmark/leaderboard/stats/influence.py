"""Scores on a test set, together with each image's influence on them.

An image's influence is how far it pulls the score, to first order. Summed within groups and squared, the
influences give the variance that a bootstrap over groups would find, at a thousandth of its cost.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from benchmark.metrics.scores import Array, answer_scores, per_class
from benchmark.metrics.targets import CHANCE, Target
from benchmark.store.records import Objective


@dataclass(frozen=True)
class Scorer:
    """Scores a model's outputs on labelled images by one metric.

    The outputs are logits for ROC AUC and average precision, and answers for the other metrics. A unit is a
    group of images that are not independent, or an image on its own.
    """

    labels: Array
    """Class numbers, or images × classes of booleans."""
    groups: Array
    metric: Objective
    target: Target = field(default_factory=Target)

    @property
    def needs_logits(self) -> bool:
        return self.metric in CHANCE

    @cached_property
    def is_defined(self) -> bool:
        """Whether the metric has a value. ROC AUC and average precision need images of two kinds."""
        return not self.needs_logits or bool(self._positives)

    @cached_property
    def unit_share(self) -> float:
        """A typical unit's share of the score, which is 1/n for n equal units. Heavy units count most."""
        shares = self._by_unit(self._weights)
        return float((shares**3).sum() / (shares**2).sum())

    def influences(self, outputs: Sequence[Array] | Array) -> tuple[Array, Array]:
        """Return each seed's score, and seeds × units of influence on it."""
        measure: Callable[[Array], tuple[float, Array]]
        if self.needs_logits:
            measure = self._ranking
        elif self.metric == "accuracy":
            measure = self._accuracy
        else:
            measure = self._by_label if self.labels.ndim == 2 else self._by_class
        scores, pulls = zip(*map(measure, outputs), strict=True)
        return np.array(scores), np.array([self._by_unit(each) for each in pulls])

    def class_shares(self, answers: Array) -> Array:
        """Return what each class adds to the score of one seed's single-label answers."""
        table = self._per_class(answers)
        if self.metric == "accuracy":
            return np.asarray(table["recall"] * table["support"] / len(self.labels))
        if self.metric == "balanced_accuracy":
            return np.asarray(table["recall"] / np.count_nonzero(table["support"]))
        return np.asarray(table["f1"] / np.count_nonzero(table["support"] + table["predicted"]))

    def majority_score(self) -> float:
        """Return the score of giving every image the most common answer."""
        if self.needs_logits:
            shares = [len(positives) / len(self.labels) for positives in self._positives]
            return float(np.mean(shares)) if self.metric == "average_precision" else CHANCE["auc"]
        common = (
            self.labels.mean(axis=0) > 0.5 if self.labels.ndim == 2 else np.bincount(self.labels).argmax()
        )
        return answer_scores(self.labels, np.broadcast_to(common, self.labels.shape))[self.metric]

    def _accuracy(self, answers: Array) -> tuple[float, Array]:
        right = answers == self.labels
        right = right.all(axis=1) if right.ndim == 2 else right
        score = np.count_nonzero(right) / len(right)
        return score, (right - score) * (self._bessel / len(right))

    def _by_class(self, answers: Array) -> tuple[float, Array]:
        labels, table = self.labels, self._per_class(answers)
        right = answers == labels
        if self.metric == "balanced_accuracy":
            values = table["recall"]
            score = values[table["support"] > 0].mean()
            pulls = (right - values[labels]) * self._weights
        else:
            values, counted = table["f1"], table["support"] + table["predicted"]
            score = values[counted > 0].mean()
            step = 1 / (np.maximum(counted, 1) * np.count_nonzero(counted))
            pulls = (2 * right - values[labels]) * step[labels] - (values * step)[answers]
        # A class that is a single unit shows no spread of its own, so the spread between classes stands in.
        alone = (values[labels] - score) * self._weights
        return float(score), np.where(self._class_bessel > 0, pulls * self._class_bessel, alone)

    def _by_label(self, answers: Array) -> tuple[float, Array]:
        """Both multi-label metrics are means of ratios, in which each image has a part above and below."""
        labels = self.labels
        if self.metric == "macro_f1":
            above, below = np.float32(2) * (labels & answers), labels.astype(np.float32) + answers
        else:
            below = np.hstack([labels, ~labels])
            above = below & np.tile(answers == labels, 2)
        totals = below.sum(axis=0, dtype=np.float64)
        values, ratios = above.sum(axis=0) / np.maximum(totals, 1), max(np.count_nonzero(totals), 1)
        pulls = ((above - values * below) / np.maximum(totals, 1)).sum(axis=1)
        return float(values.sum() / ratios), pulls * self._bessel / ratios

    def _ranking(self, logits: Array) -> tuple[float, Array]:
        """For ROC AUC, these influences are the components of DeLong's variance."""
        measure = _auc if self.metric == "auc" else _average_precision
        scores, pulls, alone = [], np.zeros(len(logits)), []
        for values, positives in self.target.questions(logits, self.labels):
            score, pull = measure(values, positives)
            _, unit, sizes = np.unique(self._units[positives], return_inverse=True, return_counts=True)
            pull[positives] *= _bessel(sizes[unit] / len(positives))
            pulls += pull
            scores.append(score)
            alone += [(score, positives)] * (len(sizes) == 1)
        mean = float(np.mean(scores))
        for score, positives in alone:
            pulls[positives] += (score - mean) / len(positives)
        return mean, pulls * self._bessel / len(scores)

    def _per_class(self, answers: Array) -> dict[str, Array]:
        return per_class(self.labels, answers, int(max(self.labels.max(), answers.max())) + 1)

    @cached_property
    def _positives(self) -> list[Array]:
        return [found for found in self.target.positives(self.labels) if 0 < len(found) < len(self.labels)]

    @cached_property
    def _weights(self) -> Array:
        """Each image's share of the score."""
        images = len(self.labels)
        if self.metric == "accuracy" or not self._positives:
            return np.full(images, 1 / images)
        weights = np.zeros(images)
        for positives in self._positives:
            weights[positives] += 1 / len(positives)
            if self.metric == "auc" and self.target.positive:
                weights[weights == 0] = 1 / (images - len(positives))
        return np.asarray(weights / weights.sum())

    @cached_property
    def _units(self) -> Array:
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def _bessel(self) -> Array:
        return _bessel(np.bincount(self._units)[self._units] / len(self._units))

    @cached_property
    def _class_bessel(self) -> Array:
        support = np.bincount(self.labels)
        cells = self._units * len(support) + self.labels
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        return _bessel(sizes[cell] / support[self.labels])

    def _by_unit(self, values: Array) -> Array:
        return np.bincount(self._units, weights=values)


def _bessel(shares: Array) -> Array:
    """Return Bessel's correction for units with these shares of a mean. It is 0 for a unit that is alone."""
    return np.asarray(np.divide(1, np.sqrt(1 - shares), out=np.zeros(len(shares)), where=shares < 1))


def _auc(values: Array, positives: Array) -> tuple[float, Array]:
    own, others = np.sort(values[positives]), np.sort(np.delete(values, positives))
    won = _share_below(others, values[positives])
    score = float(won.mean())
    pulls = (1 - _share_below(own, values) - score) / len(others)
    pulls[positives] = (won - score) / len(own)
    return score, pulls


def _share_below(ordered: Array, values: Array) -> Array:
    """Return the share of `ordered` that is below each value. A tie counts as half."""
    return np.asarray(
        (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(ordered))
    )


def _average_precision(values: Array, positives: Array) -> tuple[float, Array]:
    own = np.sort(values[positives])
    claimed = len(values) - np.sort(values).searchsorted(own)
    precisions = (len(own) - own.searchsorted(own)) / claimed
    score = float(precisions.mean())
    # An image counts in the precision at every positive that it reaches.
    reached = own.searchsorted(values, "right")
    pulls = -np.append(0, np.cumsum(precisions / claimed))[reached]
    last = reached[positives] - 1
    pulls[positives] += precisions[last] - score + np.cumsum(1 / claimed)[last]
    return score, pulls / len(own)
