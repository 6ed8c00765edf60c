"""Predicting each image's label from the labels of other images, by kernel ridge regression on features."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.special import expit

from benchmark.data.splits.split import assign_folds
from benchmark.metrics.scores import Array

FOLDS = 20
MOST_LANDMARKS = 2500
"""With more images than this, Nyström's approximation of the kernel keeps time and memory linear."""
RIDGE = 0.3
SECOND_RIDGE = 0.1
"""The second fit can follow the labels more closely, since the doubtful ones have lost their weight."""


def predict_out_of_fold(features: Sequence[Array], labels: Array, groups: Array, classes: int) -> Array:
    """Return images × classes of outputs, near 1 for a fitting label and near 0 for the others.

    Each array of `features` counts equally. No image is predicted by a model that was fitted on its group.
    There are two fits, and the second gives little weight to the labels that the first doubts.
    """
    folds = assign_folds(labels, groups, min(FOLDS, max(2, len(np.unique(groups)))))
    inputs = _kernel_features(features)
    truth = labels if labels.ndim == 2 else labels[:, None] == np.arange(classes)
    first = _cross_predict(inputs, truth, np.ones(len(truth)), folds, RIDGE)
    weights = expit(8 * (0.2 - _margins(first, labels)))
    return _cross_predict(inputs, truth, weights, folds, SECOND_RIDGE)


def _margins(outputs: Array, labels: Array) -> Array:
    """Return how far each image's best other answer leads its label. It is negative if the label leads."""
    if labels.ndim == 2:
        return np.asarray(np.where(labels, 1 - 2 * outputs, 2 * outputs - 1).max(axis=1))
    is_given = labels[:, None] == np.arange(outputs.shape[1])
    return np.asarray(np.where(is_given, -np.inf, outputs).max(axis=1) - outputs[is_given])


def _kernel_features(features: Sequence[Array]) -> Array:
    """Return rows whose dot products are a Gaussian kernel of the images' standardised features."""
    parts = []
    for part in features:
        centred = part.astype(np.float32) - part.mean(axis=0, dtype=np.float32)
        spread = centred.std(axis=0)
        parts.append(centred / spread.clip(min=0.1 * spread.mean() + 1e-12) / np.float32(len(spread) ** 0.5))
    rows = np.hstack(parts)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    # Images are sorted by a hash of their content, so the first ones are a random sample.
    kernel = np.exp(rows @ rows[:MOST_LANDMARKS].T - 1)
    among_landmarks = kernel[:MOST_LANDMARKS].astype(np.float64)
    factor = cholesky(among_landmarks + 1e-3 * np.eye(len(among_landmarks)), lower=True).astype(np.float32)
    return np.asarray(solve_triangular(factor, kernel.T, lower=True, overwrite_b=True).T)


def _cross_predict(inputs: Array, truth: Array, weights: Array, folds: Array, ridge: float) -> Array:
    """Fit weighted ridge regression without each fold, by taking that fold's part out of the whole sums."""
    mean = truth.mean(axis=0, dtype=np.float32)
    root = np.sqrt(weights, dtype=np.float32)[:, None]
    weighted, targets = inputs * root, (truth - mean) * root
    gram, moments = weighted.T @ weighted, weighted.T @ targets
    gram[np.diag_indices_from(gram)] += ridge
    outputs = np.empty(truth.shape, np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        part = weighted[held]
        factor = cho_factor(gram - part.T @ part, overwrite_a=True, check_finite=False)
        outputs[held] = inputs[held] @ cho_solve(factor, moments - part.T @ targets[held]) + mean
    return outputs
