"""The log loss that goes with an objective. It ranks models like the objective does, with less noise."""

import numpy as np

from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.store.records import Objective

BALANCED_OBJECTIVES = ("balanced_accuracy", "macro_f1")
"""The objectives in which every class counts equally, however rare it is."""


def mean_loss(target: Target, logits: Array, labels: Array, objective: Objective) -> float:
    """Return the mean log loss, weighting the images as the objective does."""
    return float(np.average(target.losses(logits, labels), weights=loss_weights(target, labels, objective)))


def loss_weights(target: Target, labels: Array, objective: Objective) -> Array:
    """Return each image's share of the mean loss."""
    balanced = objective in BALANCED_OBJECTIVES and not target.multi_label
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    return np.asarray(weights / weights.sum())
