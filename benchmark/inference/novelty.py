"""Measuring how unlike the training images a picture is, from the inputs of the model's last layer.

Two distances are taken, because each fails on some networks: the Mahalanobis distance from the training
embeddings, and the cosine distance to the nearest of them. Whichever is more unusual counts.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from benchmark.metrics.scores import Array

NEIGHBOURS = 5
SHRINKAGE = 0.1
"""This share of the mean variance is added in every direction, so that few images still give a covariance."""
FOLDS = 5
FEWEST_GROUPS = 20
UNFAMILIAR_SHARE = 0.01
"""The share of pictures like the training images that are meant to be flagged."""


class NoveltyDetector:
    """Scores embeddings on a scale where training images have a median of 0 and a 99th percentile of 1."""

    def __init__(self, train: Array, groups: Array) -> None:
        """The scale is set by scoring each training image against the folds that do not hold its group."""
        train, folds = train.astype(np.float32), np.unique(groups, return_inverse=True)[1] % FOLDS
        usual = np.concatenate([_Distances(train[folds != k])(train[folds == k]) for k in range(FOLDS)])
        self._distances = _Distances(train)
        low, self._median, high = np.quantile(usual, [0.25, 0.5, 0.75], axis=0)
        self._spread = (high - low).clip(min=1e-6)
        self._zero, limit = np.quantile(self._combined(usual), [0.5, 1 - UNFAMILIAR_SHARE], method="higher")
        self._unit = max(limit - self._zero, 1e-6)

    def __call__(self, embeddings: Array) -> Array:
        return np.asarray((self._combined(self._distances(embeddings)) - self._zero) / self._unit)

    def _combined(self, distances: Array) -> Array:
        return np.asarray(((distances - self._median) / self._spread).max(axis=1))


def fit_detector(train: Array, groups: Array | None) -> NoveltyDetector | None:
    """Return a detector, or `None` if there are too few independent images to tell what is usual."""
    groups = np.arange(len(train)) if groups is None else groups
    usable = len(np.unique(groups)) >= FEWEST_GROUPS and np.isfinite(train).all()
    return NoveltyDetector(train, groups) if usable else None


class _Distances:
    """Gives each embedding's log Mahalanobis distance and cosine distance from a set of reference ones."""

    def __init__(self, reference: Array) -> None:
        self.mean = reference.mean(axis=0)
        centred = reference - self.mean
        covariance = centred.T @ centred / len(centred)
        covariance[np.diag_indices_from(covariance)] += SHRINKAGE * covariance.diagonal().mean() + 1e-12
        self.factor, self.directions = cholesky(covariance, lower=True), _unit_length(centred)

    def __call__(self, embeddings: Array) -> Array:
        centred = embeddings - self.mean
        whitened = solve_triangular(self.factor, centred.T, lower=True, check_finite=False)
        cosines = np.partition(_unit_length(centred) @ self.directions.T, -NEIGHBOURS)[:, -NEIGHBOURS:]
        return np.stack([np.log1p(np.square(whitened).sum(axis=0)), 1 - cosines.mean(axis=1)], axis=1)


def _unit_length(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12))
