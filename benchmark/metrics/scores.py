"""Scores from predicted probabilities, in NumPy alone: scikit-learn takes a second to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.store.records import Scores

CALIBRATION_BINS = 15
SMALLEST_PROBABILITY = float(np.finfo(np.float32).eps)


def likeliest(probabilities: NDArray[Any], k: int = 5) -> NDArray[np.int32]:
    """The k likeliest classes of each image, likeliest first."""
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :k].astype(np.int32)


def per_class(labels: NDArray[Any], predicted: NDArray[Any], classes: int) -> dict[str, NDArray[Any]]:
    """`precision`, `recall`, `f1`, `support` and `predicted` (counts) by class. An empty ratio is 0."""
    support = np.bincount(labels, minlength=classes)
    claimed = np.bincount(predicted, minlength=classes)
    hits = np.bincount(labels[labels == predicted], minlength=classes)
    return {
        "precision": hits / np.maximum(claimed, 1),
        "recall": hits / np.maximum(support, 1),
        "f1": 2 * hits / np.maximum(support + claimed, 1),
        "support": support,
        "predicted": claimed,
    }


def score(probabilities: NDArray[Any], labels: NDArray[Any]) -> Scores:
    """A label past the last column is a class that the network does not know, and counts as wrong.

    As in scikit-learn, macro averages cover the classes that occur as a label or as a prediction.
    """
    images, outputs = probabilities.shape
    top = likeliest(probabilities)
    found = top == labels[:, None]
    table = per_class(labels, top[:, 0], max(outputs, int(labels.max()) + 1))
    support = table["support"]
    occurs = support + table["predicted"] > 0
    given = np.where(labels < outputs, probabilities[np.arange(images), labels.clip(max=outputs - 1)], 0)
    confidence = probabilities.max(axis=1).astype(np.float64)
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    averaged = ("precision", "recall", "f1")
    return Scores(
        accuracy=found[:, 0].mean(),
        top3=found[:, :3].any(axis=1).mean() if outputs > 3 else None,
        top5=found.any(axis=1).mean() if outputs > 5 else None,
        balanced_accuracy=table["recall"][support > 0].mean(),
        **{f"macro_{name}": table[name][occurs].mean() for name in averaged},
        **{f"weighted_{name}": np.average(table[name], weights=support) for name in averaged},
        log_loss=-np.log(given.astype(np.float64).clip(min=SMALLEST_PROBABILITY)).mean(),
        calibration_error=np.abs(np.bincount(bins, weights=found[:, 0] - confidence)).sum() / images,
    )
