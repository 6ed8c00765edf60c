"""Turning a model's logits into its answers, and deciding which answers are sure enough to give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.metrics.thresholds import decide

CONFIDENCE_LEVEL = 0.9
"""The one-sided level of the bound on accuracy that held-out images must support."""


@dataclass(frozen=True)
class Answers:
    """A model's answers for a batch of images, with its thresholds applied."""

    target: Target
    probabilities: Array
    labels: Array
    """A class number for each image or, for multi-label data, images × classes of booleans."""
    positive: Array | None
    """Whether each image's answer is yes, if the target has positive classes."""

    @classmethod
    def from_logits(cls, target: Target, thresholds: Sequence[float], logits: Array) -> Answers:
        """Apply the thresholds. With positive classes, the label is the likeliest on the side that won."""
        probabilities = target.probabilities(logits.astype(np.float64))
        decided = decide(target, probabilities, thresholds)
        if not target.positive:
            return cls(target, probabilities, decided, None)
        if target.multi_label:
            return cls(target, probabilities, target.answers(logits), decided)
        is_positive = np.isin(np.arange(logits.shape[1]), target.positive)
        labels = np.where(is_positive == decided[:, None], probabilities, -1).argmax(axis=1)
        return cls(target, probabilities, labels, decided)

    def certainty(self) -> Array:
        """Return the model's probability that each answer is right, in the sense of `is_right`."""
        if self.positive is not None:
            yes = self.target.positive_probability(self.probabilities)
            return np.where(self.positive, yes, 1 - yes)
        if self.target.multi_label:
            return np.asarray(np.where(self.labels, self.probabilities, 1 - self.probabilities).prod(axis=1))
        return np.asarray(self.probabilities.max(axis=1))

    def is_right(self, truth: Array) -> Array:
        """Return whether each answer is right: the yes or no, or else the label or all the labels."""
        if self.positive is not None:
            return np.asarray(self.positive == self.target.is_positive(truth))
        return np.asarray((self.labels == truth).reshape(len(truth), -1).all(axis=1))


@dataclass(frozen=True)
class Cutoff:
    """The least certainty at which held-out images support a required accuracy."""

    certainty: float
    """This is infinite if they support the accuracy at no certainty."""
    answered: float
    """The share of the held-out images that reach `certainty`."""
    best_accuracy: float
    """The highest accuracy that they support at any certainty."""
    images: int


def choose_cutoff(certainty: Array, right: Array, groups: Array, accuracy: float) -> Cutoff:
    """Return the lowest cutoff whose answers have a Clopper-Pearson lower bound of at least `accuracy`.

    A group of images that are not independent counts as one observation.
    """
    order = np.argsort(-certainty, kind="stable")
    certainty, answered = certainty[order], np.arange(1, len(order) + 1)
    independent = np.isin(answered - 1, np.unique(groups[order], return_index=True)[1]).cumsum()
    successes = right[order].cumsum() / answered * independent
    bounds = np.nan_to_num(betaincinv(successes, independent - successes + 1, 1 - CONFIDENCE_LEVEL))
    bounds[:-1][certainty[:-1] == certainty[1:]] = 0  # No cutoff can separate images of equal certainty.
    count = int(answered[bounds >= accuracy].max(initial=0))
    least = float(certainty[count - 1]) if count else np.inf
    return Cutoff(least, count / max(len(order), 1), float(bounds.max(initial=0)), len(order))
