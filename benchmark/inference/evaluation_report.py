"""The result of `bench evaluate`: scores, paired tests and each image's answers, as data and as text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from benchmark.leaderboard.compare import difference_keys
from benchmark.leaderboard.eval_set import EvalSet
from benchmark.leaderboard.evaluation import METRICS, RATES, Evaluation, answers, decided, evaluate
from benchmark.leaderboard.names import variant_labels
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.stats.uncertainty import ALPHA, Difference, difference, holm
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.store.records import Entry, Objective, Scores
from benchmark.tables import Grid, GridColumn, as_text
from benchmark.text import plural
from benchmark.units import METRIC_NAMES, MISSING, percent, points

SHOWN = (*METRICS, *RATES)
MOST_PROBABILITY_COLUMNS = 100


@dataclass(frozen=True)
class EntryOutputs:
    """An entry with its outputs for the evaluated images."""

    entry: Entry
    outputs: Outputs
    confidence: Array
    """The first seed's probability of each image's likeliest class."""
    recorded: Sequence[Scores] = ()
    """Each seed's scores, if they were recorded on exactly these images."""

    @property
    def positive(self) -> list[str]:
        return self.entry.decision.positive if self.entry.decision else []


@dataclass(frozen=True, repr=False)
class EvaluationReport:
    """The scores of one or more entries on the same images."""

    dataset: str
    eval_set: EvalSet
    entries: list[EntryOutputs]
    metric: Objective
    """The metric of `score` and of the paired tests."""
    overlap: int
    """How many images were left out because a model had seen them or their twins."""
    notes: list[str]

    @property
    def images(self) -> int:
        return len(self.eval_set.ranked)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return [evaluate(self.eval_set, e.outputs, self.metric, known=e.recorded) for e in self.entries]

    @cached_property
    def pairs(self) -> dict[tuple[int, int], tuple[Difference, float]]:
        """The paired test of each two entries, with its p-value after Holm's adjustment."""
        estimates = [each.estimates.get(self.metric) for each in self.evaluations]
        if len({tuple(each.positive) for each in self.entries}) > 1:
            # Ranking metrics depend on the positive classes, so these entries are compared over all classes.
            scored = [evaluate(self.eval_set, e.outputs, self.metric, positive=()) for e in self.entries]
            estimates = [each.estimates.get(self.metric) for each in scored]
        both = combinations([(at, each) for at, each in enumerate(estimates) if each], 2)
        gaps = {(at, other): difference(first, second) for (at, first), (other, second) in both}
        adjusted = holm(np.array([gap.p for gap in gaps.values()]))
        return {pair: (gap, float(p)) for (pair, gap), p in zip(gaps.items(), adjusted, strict=True)}

    @cached_property
    def names(self) -> list[str]:
        """Each entry's model name, with its id if that is needed to tell two apart."""
        labels = variant_labels([each.entry for each in self.entries])
        uses = Counter(labels.values())
        return [label if uses[label] == 1 else f"{label} {key[:6]}" for key, label in labels.items()]

    def rows(self) -> list[dict[str, Any]]:
        """Return each entry's scores under the keys of a leaderboard row, and its paired tests."""
        return [
            {
                "id": each.entry.id,
                "dataset": self.dataset,
                "model": each.entry.model,
                "images": self.images,
                "overlap": self.overlap,
                "seeds": len(each.outputs.logits or each.outputs.top),
                **evaluation.as_dict(),
                "comparisons": self._comparisons(at),
                "notes": self.notes,
            }
            for at, (each, evaluation) in enumerate(zip(self.entries, self.evaluations, strict=True))
        ]

    def per_image(self) -> list[dict[str, Any]]:
        """Return a row for each scored image. With several entries, their columns end in their names."""
        eval_set = self.eval_set
        columns = {"path": [eval_set.record.names[at] for at in eval_set.ranked]}
        columns["label"] = self._named(eval_set.labels)
        for each, name in zip(self.entries, self.names, strict=True):
            suffix = f":{name}" if len(self.entries) > 1 else ""
            columns |= {key + suffix: cells for key, cells in self._answer_columns(each).items()}
        return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]

    def grids(self) -> list[Grid]:
        """Return the table of scores, with a column for each entry."""
        shown = [name for name in SHOWN if any(name in each.estimates for each in self.evaluations)]
        names = [METRIC_NAMES.get(name, name.capitalize()) for name in shown]
        columns = [GridColumn("Metric", [*names, "Log loss", "Calibration error"], text=True, key=True)]
        for name, evaluation in zip(self.names, self.evaluations, strict=True):
            loss, error = (evaluation.means.get(key) for key in ("log_loss", "calibration_error"))
            cells = [_with_interval(evaluation, metric) for metric in shown]
            cells += [MISSING if loss is None else f"{loss:.3f}", percent(error)]
            columns.append(GridColumn(name, cells, text=True))
        notes = [self._verdict(*pair) for pair in self.pairs]
        if self.overlap:
            left_out = plural(self.overlap, "image")
            notes.append(f"Left out {left_out} that a model was trained or chosen on, or twins of those.")
        notes += [*self.notes, "Scores are percentages, with their 95% intervals."]
        return [Grid(f"{self.dataset}: {plural(self.images, 'image')}", columns, notes)]

    def as_text(self, width: int = 80) -> str:
        return as_text(self.grids(), width)

    __repr__ = as_text

    def _comparisons(self, at: int) -> list[dict[str, Any]]:
        found = []
        for pair, (gap, p) in self.pairs.items():
            if at in pair:
                own = gap if at == pair[0] else replace(gap, value=-gap.value, low=-gap.high, high=-gap.low)
                other = self.entries[sum(pair) - at].entry
                keys = {"id": other.id, "model": other.model, **difference_keys(own)}
                found.append(keys | {"p_adjusted": p, "significant": p < ALPHA})
        return found

    def _verdict(self, first: int, second: int) -> str:
        gap, p = self.pairs[first, second]
        return (
            f"{METRIC_NAMES[self.metric]} of {self.names[first]} less that of {self.names[second]}: "
            f"{points(gap.value)} points ({points(gap.low)} to {points(gap.high)}), which is "
            f"{'' if p < ALPHA else 'not '}significant (p = {p:.2g})."
        )

    def _answer_columns(self, each: EntryOutputs) -> dict[str, list[Any]]:
        """Return the columns of an entry's first seed, which is the model that is deployed."""
        eval_set, outputs, ranked = self.eval_set, each.outputs, self.eval_set.ranked
        said = answers(eval_set, outputs)[0]
        columns = {"predicted": self._named(said)}
        if not eval_set.multi_label:
            columns["confidence"] = each.confidence[ranked].tolist()
        columns["correct"] = (said == eval_set.labels).reshape(len(ranked), -1).all(axis=1).tolist()
        if not outputs.logits:
            return columns
        target = Target.of(each.entry)
        probabilities = target.probabilities(outputs.logits[0][ranked])
        if target.positive:
            columns["positive"] = decided(outputs, outputs.logits[0], target)[ranked].tolist()
            columns["positive_probability"] = target.positive_probability(probabilities).tolist()
        if len(outputs.classes) <= MOST_PROBABILITY_COLUMNS:
            columns |= {
                f"p({name})": probabilities[:, at].tolist() for at, name in enumerate(outputs.classes)
            }
        return columns

    def _named(self, labels: Array) -> list[Any]:
        classes = self.eval_set.classes
        if labels.ndim == 1:
            return [classes[label] for label in labels]
        return [[classes[label] for label in np.flatnonzero(row)] for row in labels]


def _with_interval(evaluation: Evaluation, metric: str) -> str:
    if not (estimate := evaluation.estimates.get(metric)):
        return MISSING
    low, high = estimate.interval()
    return f"{percent(estimate.score)} ({percent(low)}–{percent(high)})"
