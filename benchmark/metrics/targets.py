"""What a model is asked to predict, and how its logits are scored."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.metrics.scores import (
    Array,
    answer_scores,
    auc_and_average_precision,
    calibration_error,
    likeliest,
    log_softmax,
)
from benchmark.store.records import Entry, Objective, Scores

__all__ = ["Target", "likeliest"]

LARGEST_LOSS = -float(np.log(np.finfo(np.float32).eps))
CHANCE = {"auc": 0.5, "average_precision": 0.0}
"""The values of the ranking metrics when the images are all of one kind, so that there is nothing to rank."""
COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Target:
    """One label for each image or any number of them, and optionally a yes-or-no question about them.

    Logits are images × classes. Labels are class numbers or, for multi-label data, images × classes of
    booleans. A class number past the last logit is a class that the model does not know, and counts as wrong.
    """

    multi_label: bool = False
    positive: tuple[int, ...] = ()
    """The classes that count as yes."""

    @classmethod
    def of(cls, entry: Entry) -> Target:
        """Return the target that an entry was trained for."""
        if entry.data is None:
            return cls()
        positive = entry.decision.positive if entry.decision else ()
        return cls.named(entry.data.classes, positive, entry.data.multi_label)

    @classmethod
    def named(cls, classes: Sequence[str], positive: Collection[str], multi_label: bool = False) -> Target:
        """Return the target whose positive classes are those of `classes` with these names."""
        return cls(multi_label, tuple(number for number, name in enumerate(classes) if name in positive))

    def probabilities(self, logits: Array) -> Array:
        """Return the softmax of the logits, or their sigmoids for multi-label data."""
        logs = self._log_probabilities(logits)
        probabilities: Array = np.exp(logs, out=logs)
        return probabilities

    def answers(self, logits: Array) -> Array:
        """Return the likeliest class or, for multi-label data, whether each label is likelier than not."""
        return np.asarray(logits >= 0 if self.multi_label else logits.argmax(axis=1))

    def positive_probability(self, probabilities: Array) -> Array:
        """Return each image's probability of yes: the sum over the positive classes, and at most 1."""
        return np.asarray(probabilities[:, self.positive].sum(axis=1, dtype=np.float64).clip(max=1))

    def is_positive(self, labels: Array) -> Array:
        """Return whether each image has a positive label."""
        found = labels[:, self.positive].any(axis=1) if self.multi_label else np.isin(labels, self.positive)
        return np.asarray(found)

    def losses(self, logits: Array, labels: Array) -> Array:
        """Return each image's log loss. For multi-label data it is the mean over the classes."""
        return self._losses(logits, self._log_probabilities(logits), labels)

    def value(self, logits: Array, labels: Array, objective: Objective) -> float:
        """Return one metric, without computing the others."""
        if objective in CHANCE:
            return self._ranking_scores(self.questions(logits, labels)).get(objective, CHANCE[objective])
        return answer_scores(self._typed(labels), self.answers(logits))[objective]

    def score(self, logits: Array, labels: Array) -> Scores:
        """Return every metric. The labels of multi-label data are given at a probability of one half."""
        labels, logs = self._typed(labels), self._log_probabilities(logits)
        top_k: dict[str, float | None] = {"top3": None, "top5": None}
        if self.multi_label:
            answers, confidence = self.answers(logits), 0.5 + np.abs(np.exp(logs) - 0.5)
        else:
            top = likeliest(logits)
            answers, confidence = top[:, 0], np.exp(logs[np.arange(len(top)), top[:, 0]])
            found = top == labels[:, None]
            top_k |= {f"top{k}": found[:, :k].any(axis=1).mean() for k in (3, 5) if logits.shape[1] > k}
        return Scores(
            **answer_scores(labels, answers),
            **top_k,
            **self._ranking_scores(self._questions(logs, labels)),
            log_loss=self._losses(logits, logs, labels).mean(),
            calibration_error=calibration_error(confidence, answers == labels),
        )

    def questions(self, logits: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the yes-or-no questions that ROC AUC and average precision are averaged over.

        That is one question if there are positive classes, and otherwise one for each class. Each comes as a
        value for every image, higher for yes, and the positions of the images whose true answer is yes. A
        question that has the same true answer for every image is left out.
        """
        return self._questions(self._log_probabilities(logits), self._typed(labels))

    def positives(self, labels: Array) -> list[Array]:
        """Return the positions of the images that have a positive class, or else of each class's images."""
        if self.positive:
            return [np.flatnonzero(self.is_positive(labels))]
        if self.multi_label:
            return [np.flatnonzero(column) for column in labels.T]
        return np.split(np.argsort(labels), np.bincount(labels).cumsum()[:-1])

    def _questions(self, logs: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
        if self.positive:
            logs = np.logaddexp.reduce(logs[:, self.positive].astype(np.float64), axis=1, keepdims=True)
        columns = _columns(logs)
        for positives in self.positives(labels):
            values = next(columns, None)
            if 0 < len(positives) < len(labels):
                yield np.zeros(len(labels)) if values is None else values, positives

    def _ranking_scores(self, questions: Iterator[tuple[Array, Array]]) -> dict[str, float]:
        found = [auc_and_average_precision(values, positives) for values, positives in questions]
        return dict(zip(CHANCE, np.mean(found, axis=0).tolist(), strict=True)) if found else {}

    def _log_probabilities(self, logits: Array) -> Array:
        if self.multi_label:
            return np.asarray(-np.logaddexp(0, -logits.astype(np.result_type(logits, np.float32))))
        return log_softmax(logits)

    def _losses(self, logits: Array, logs: Array, labels: Array) -> Array:
        if self.multi_label:
            losses = -self._log_probabilities(np.where(labels, logits, -logits))
            return np.asarray(losses.clip(max=LARGEST_LOSS).mean(axis=1, dtype=np.float64))
        classes = logs.shape[1]
        losses = -logs[np.arange(len(labels)), labels.clip(max=classes - 1)].astype(np.float64)
        return np.where(labels < classes, losses.clip(max=LARGEST_LOSS), LARGEST_LOSS)

    def _typed(self, labels: Array) -> Array:
        return labels.astype(bool if self.multi_label else np.intp, copy=False)


def _columns(matrix: Array) -> Iterator[Array]:
    """Yield each column as a contiguous array, without copying the whole matrix at once."""
    for start in range(0, matrix.shape[1], COLUMNS_AT_ONCE):
        yield from matrix[:, start : start + COLUMNS_AT_ONCE].copy().T.copy()
