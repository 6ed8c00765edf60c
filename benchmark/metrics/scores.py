"""The arithmetic of classification metrics, in NumPy alone because scikit-learn takes a second to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CALIBRATION_BINS = 15
BLOCK = 1 << 18
"""Large matrices are worked on in blocks of about this many values, which fit the processor's cache."""


def row_blocks(matrix: Array) -> list[slice]:
    """Return slices that cut the rows of a matrix into blocks."""
    rows = max(1, BLOCK // matrix.shape[1])
    return [slice(start, start + rows) for start in range(0, len(matrix), rows)]


def likeliest(logits: Array, k: int = 5) -> NDArray[np.int32]:
    """Return each image's k likeliest classes, likeliest first. A tie goes to the earlier class."""
    top = np.empty((len(logits), min(k, logits.shape[1])), dtype=np.int32)
    for rows in row_blocks(logits):
        left = np.maximum(logits[rows], np.finfo(np.float32).min)
        for place in range(top.shape[1]):
            top[rows, place] = best = left.argmax(axis=1)
            left[np.arange(len(left)), best] = -np.inf
    return top


def log_softmax(logits: Array) -> Array:
    """Return log probabilities, keeping the order of those that would all round to a probability of 1."""
    result = np.empty(logits.shape, dtype=np.result_type(logits, np.float32))
    for rows in row_blocks(logits):
        block = result[rows]
        block[:] = logits[rows]
        top = np.arange(len(block)), block.argmax(axis=1)
        block -= block[top][:, None]
        others = np.exp(block)
        others[top] = 0
        block -= np.log1p(others.sum(axis=1, keepdims=True))
    return result


def per_class(labels: Array, predicted: Array, classes: int) -> dict[str, Array]:
    """Return `precision`, `recall`, `f1`, `support` and the `predicted` count of each class.

    The labels and predictions are both class numbers, or both images × classes of booleans. A ratio with
    nothing to count is 0.
    """
    if labels.ndim == 2:
        support, claimed, hits = (each.sum(axis=0) for each in (labels, predicted, labels & predicted))
    else:
        counted = (labels, predicted, labels[labels == predicted])
        support, claimed, hits = (np.bincount(each, minlength=classes) for each in counted)
    return {
        "precision": hits / np.maximum(claimed, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + claimed, 1),
        "support": support,
        "predicted": claimed,
    }


def answer_scores(labels: Array, predicted: Array) -> dict[str, float]:
    """Return the metrics that need only a model's answers, and not its confidence.

    As in scikit-learn, macro averages cover the classes that occur as a label or as a prediction. With
    several labels to an image, accuracy is the share of images that have all their labels right, and
    balanced accuracy is the mean of the classes' sensitivities and specificities.
    """
    images = len(labels)
    table = per_class(labels, predicted, int(max(labels.max(), predicted.max())) + 1)
    support, right = table["support"], labels == predicted
    recalls = table["recall"][support > 0]
    if labels.ndim == 2:
        specificities = (right & ~labels).sum(axis=0) / np.maximum(images - support, 1)
        recalls = np.concatenate([recalls, specificities[support < images]])
    scores = {"accuracy": right.reshape(images, -1).all(axis=1).mean(), "balanced_accuracy": recalls.mean()}
    for average, weights in (("macro", support + table["predicted"] > 0), ("weighted", support)):
        for name in ("precision", "recall", "f1"):
            scores[f"{average}_{name}"] = (table[name] * weights).sum() / max(weights.sum(), 1)
    return {name: float(value) for name, value in scores.items()}


def calibration_error(confidence: Array, right: Array) -> float:
    """Return the gap between confidence and accuracy, averaged over equal bins by their number of answers."""
    confidence = confidence.astype(np.float64).ravel()
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=right.ravel() - confidence)).sum() / len(bins))


def auc_and_average_precision(values: Array, positives: Array) -> tuple[float, float]:
    """Return how well `values` put the images at the positions `positives` above the others.

    There must be images of both kinds. Only the values that reach the lowest positive's are sorted.
    """
    own = np.sort(values[positives])
    rivals = np.sort(values[values >= own[0]])
    at_least = len(rivals) - rivals.searchsorted(own)
    above = len(rivals) - rivals.searchsorted(own, "right")
    count = len(own)
    wrong_pairs = (int((at_least + above).sum()) - count**2) / 2
    precisions = (count - own.searchsorted(own)) / at_least
    return 1 - wrong_pairs / (count * (len(values) - count)), float(precisions.sum()) / count
