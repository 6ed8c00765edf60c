"""Thresholds that turn probabilities into yes or no. They are chosen on held-out images, never on test."""

from collections.abc import Sequence
from math import floor

import numpy as np

from benchmark.errors import DataError
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target

EVEN = 0.5
FEWEST_TO_TUNE = 10
"""A label with fewer held-out examples keeps the threshold of one half, since a tuned one would be noise."""


def choose_thresholds(
    target: Target,
    logits: Array,
    labels: Array,
    recall: float | None = None,
    false_alarms: float | None = None,
) -> list[float]:
    """Return the threshold of the positive classes, or else one for each class of multi-label data.

    Given `recall` or `false_alarms`, new images are expected to meet that rate. With neither, the positive
    classes get one half, and each class of multi-label data gets the threshold of its best F1. The logits
    must be calibrated like those that the thresholds will be applied to.
    """
    probabilities = target.probabilities(logits)
    if target.positive:
        truth = target.is_positive(labels)
        if (recall is not None and not truth.any()) or (false_alarms is not None and truth.all()):
            kind = "negative" if truth.any() else "positive"
            raise DataError(f"A threshold cannot be set, because no held-out image is {kind}.")
        return [_for_rate(target.positive_probability(probabilities), truth, recall, false_alarms)]
    if not target.multi_label:
        return []
    columns = zip(probabilities.T.astype(np.float64), labels.T.astype(bool), strict=True)
    if recall is None and false_alarms is None:
        return [_for_f1(values, truth) for values, truth in columns]
    return [_for_rate(values, truth, recall, false_alarms) for values, truth in columns]


def decide(target: Target, probabilities: Array, thresholds: Sequence[float]) -> Array:
    """Return the answers. A probability at or above its threshold means yes, and the default is one half.

    With positive classes there is one boolean for each image. Otherwise multi-label data has images ×
    classes of booleans, and single-label data has each image's likeliest class.
    """
    limits = np.array(thresholds if len(thresholds) else [EVEN])
    if target.positive:
        return np.asarray(target.positive_probability(probabilities) >= limits[0])
    return np.asarray(probabilities >= limits if target.multi_label else probabilities.argmax(axis=1))


def _for_rate(values: Array, truth: Array, recall: float | None, false_alarms: float | None) -> float:
    """Meet the rate, and then take any room that costs no held-out image of the other kind."""
    positives, negatives = np.sort(values[truth]), np.sort(values[~truth])
    if recall is not None and len(positives):
        high = positives[_allowed(1 - recall, len(positives))]
        return _between(negatives[negatives < high].max(initial=0), high)
    if false_alarms is not None and len(negatives):
        low = negatives[-1 - _allowed(false_alarms, len(negatives))]
        return _between(low, positives[positives > low].min(initial=max(1, np.nextafter(low, 2))))
    return EVEN


def _allowed(rate: float, images: int) -> int:
    """Return how many held-out images may be on the wrong side, for new ones to be so at most at this rate.

    A new image falls beyond the k-th most extreme of n with a probability of k / (n + 1).
    """
    return min(max(floor(rate * (images + 1) + 1e-9) - 1, 0), images - 1)


def _for_f1(values: Array, truth: Array) -> float:
    if truth.sum() < FEWEST_TO_TUNE:
        return EVEN
    cuts, positives = np.unique(values), np.sort(values[truth])
    claimed = len(values) - np.sort(values).searchsorted(cuts)
    f1 = (len(positives) - positives.searchsorted(cuts)) / (len(positives) + claimed)
    best = min(np.flatnonzero(f1 == f1.max()), key=lambda cut: abs(cuts[cut] - EVEN))
    return _between(cuts[best - 1] if best else 0, cuts[best])


def _between(low: float, high: float) -> float:
    """Return a threshold above `low` and up to `high`: one half if it fits, or else midway in log odds."""
    if low < EVEN <= high:
        return EVEN
    ends = np.clip([low, high], 1e-30, 1 - 1e-15)
    middle = 1 / (1 + np.sqrt(((1 - ends) / ends).prod()))
    return float(middle if low < middle <= high else high)
