"""Ranking a dataset's images by how likely their labels are to be wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from benchmark.data.dataset import Dataset, open_unsplit
from benchmark.data.parallel import Progress, silent
from benchmark.data.summary import file_paths
from benchmark.errors import DataError
from benchmark.label_audit.out_of_fold import predict_out_of_fold
from benchmark.metrics.calibration import fit_temperature
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.tables import Grid, GridColumn, as_text
from benchmark.text import plural

FEWEST_GROUPS = 10
FEW_EXAMPLES = 5
TABLE_ROWS = 20


@dataclass(frozen=True, repr=False)
class LabelAudit:
    """For each image of a dataset, the label that the other images suggest and the doubt on its own."""

    dataset: Dataset
    suggested: Array
    """The likeliest labels, in the form of `dataset.labels`."""
    scores: Array
    """One less the predicted probability of the given label. For multi-label data, the most of any class."""

    @cached_property
    def order(self) -> Array:
        """The dataset's rows, most suspect first."""
        return np.argsort(-self.scores, kind="stable")

    @cached_property
    def suspects(self) -> Array:
        """The rows for which another answer is likelier than the given one, most suspect first."""
        differs = (self.suggested != self.dataset.labels).reshape(len(self.dataset), -1).any(axis=1)
        return np.asarray(self.order[differs[self.order]])

    @property
    def summary(self) -> str:
        images = plural(len(self.dataset), "image")
        return f"{self.dataset.name}: another label is likelier for {len(self.suspects):,} of {images}."

    @property
    def notes(self) -> list[str]:
        """Sentences on how to read the list, and on the classes that are too small to judge."""
        notes = [
            "The score, from 0 to 1, is how strongly a model fitted on the other images doubts the label. "
            "A suspect may only be a hard or unusual picture, so look before you change it."
        ]
        labels, classes = self.dataset.labels, self.dataset.all_classes
        rows, columns = labels.nonzero() if labels.ndim == 2 else (np.arange(len(labels)), labels)
        independent = np.unique([columns, self.dataset.groups[rows]], axis=1)[0]
        rare = [classes[at] for at in np.flatnonzero(np.bincount(independent) < FEW_EXAMPLES)]
        if rare:
            notes.append(
                f"Labels with under {FEW_EXAMPLES} independent images tend to look wrong even when they are "
                f"right: {', '.join(rare[:10])}{', …' if len(rare) > 10 else '.'}"
            )
        return notes

    def rows(self, top: int | None = None) -> list[dict[str, Any]]:
        """Return every image, or the `top` ones, most suspect first. Files have absolute paths."""
        paths = file_paths(self.dataset)
        return [self.row(at) | ({"path": paths[at]} if paths[at] else {}) for at in self.order[:top]]

    def row(self, at: int) -> dict[str, Any]:
        """Return one image, with its path relative to the dataset."""
        return {
            "path": self.dataset.names[at],
            "label": self._named(self.dataset.labels[at]),
            "suggested": self._named(self.suggested[at]),
            "score": float(self.scores[at]),
        }

    def grids(self, top: int | None = None) -> list[Grid]:
        """Return the table of the first suspects."""
        rows = [self.row(at) for at in self.suspects[: top or TABLE_ROWS]]
        columns = [
            GridColumn("Image", [row["path"] for row in rows], text=True, key=True),
            GridColumn("Label", [label_text(row["label"]) for row in rows], text=True),
            GridColumn("Suggested", [label_text(row["suggested"]) for row in rows], text=True),
            GridColumn("Score", [f"{row['score']:.3f}" for row in rows]),
        ]
        more = f"These are the first {len(rows):,}. --top N lists more, and --page FILE shows the pictures."
        notes = [more] * (len(rows) < len(self.suspects)) + self.notes
        return [Grid(self.summary, columns, notes) if rows else Grid(self.summary, [])]

    def as_text(self, width: int = 80, top: int | None = None) -> str:
        return as_text(self.grids(top), width)

    __repr__ = as_text

    def _named(self, label: Array) -> str | list[str]:
        classes = self.dataset.all_classes
        return [classes[at] for at in np.flatnonzero(label)] if label.ndim else classes[int(label)]


def audit_labels(
    dataset: str, options: Mapping[str, Any] | None = None, progress: Progress = silent
) -> LabelAudit:
    """Rank all the images of a dataset, whatever their split. Nothing is changed or dropped."""
    data = open_unsplit(dataset, options, progress)
    if (data.labels == data.labels[0]).all():
        raise DataError(f"Every image of {data.name} has the same label, so there is no other to suggest.")
    if (groups := len(np.unique(data.groups))) < FEWEST_GROUPS:
        raise DataError(
            f"An audit needs {FEWEST_GROUPS} independent images or more, and {data.name} has {groups}. "
            "Copies, near-duplicates or a group count as one."
        )
    from benchmark.planning.default_features import default_features

    return rank_labels(data, default_features(data, progress))


def rank_labels(dataset: Dataset, features: Sequence[Array]) -> LabelAudit:
    """Audit a dataset from its features, an array for each of a backbone's layers in order."""
    labels, target = dataset.labels, Target(dataset.multi_label)
    features = features[len(features) // 4 :]  # A backbone's first layers say least about the class.
    outputs = predict_out_of_fold(features, labels, dataset.groups, len(dataset.all_classes))
    logits = 2 * outputs - 1 if dataset.multi_label else outputs
    probabilities = target.probabilities(logits / fit_temperature(target, logits, labels))
    if dataset.multi_label:
        scores = np.where(labels, 1 - probabilities, probabilities).max(axis=1)
    else:
        scores = 1 - probabilities[np.arange(len(labels)), labels]
    return LabelAudit(dataset, target.answers(logits), scores)


def label_text(label: str | list[str]) -> str:
    """Return one label, or the labels of a multi-label image, for display."""
    return label if isinstance(label, str) else ", ".join(label) or "(none)"
