"""Tests whether two entries differ, and shows which classes account for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmark.errors import BenchError
from benchmark.leaderboard.eval_set import EvalSets
from benchmark.leaderboard.lookup import find_entry
from benchmark.leaderboard.names import dataset_names, variant_labels
from benchmark.leaderboard.render.notes import remarks, unequal_budgets
from benchmark.leaderboard.row import BoardRow, measure_rows
from benchmark.leaderboard.stats.uncertainty import ALPHA, Difference, difference
from benchmark.leaderboard.verdict import hidden_by_seeds
from benchmark.metrics.targets import CHANCE
from benchmark.store.records import Objective
from benchmark.store.results import Results
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import METRIC_NAMES, percent, points

CLASSES_SHOWN = 10


@dataclass(frozen=True)
class Comparison:
    """Two entries, and the score of `a` less that of `b`."""

    a: BoardRow
    b: BoardRow
    difference: Difference

    def classes(self) -> list[dict[str, Any]]:
        """Return each class's part of the difference, largest first, if the metric counts single labels."""
        eval_set = self.a.eval_set
        assert eval_set
        if eval_set.multi_label or self.a.metric in CHANCE:
            return []
        both = [self.a.predictions(), self.b.predictions()]
        size, scorer = len(eval_set.classes), eval_set.scorer(self.a.metric)
        support = np.bincount(eval_set.labels, minlength=size)
        shares, recalls = [], []
        for predicted in both:
            by_seed = [scorer.class_shares(seed) for seed in predicted]
            shares.append(np.mean([np.pad(each, (0, size - len(each))) for each in by_seed], axis=0))
            hits = np.bincount(eval_set.labels, (predicted == eval_set.labels).mean(axis=0), minlength=size)
            recalls.append(hits / np.maximum(support, 1))
        parts = shares[0] - shares[1]
        return [
            {
                "class": eval_set.classes[index],
                "images": int(support[index]),
                "recall_a": float(recalls[0][index]),
                "recall_b": float(recalls[1][index]),
                "difference": float(parts[index]),
            }
            for index in np.argsort(-np.abs(parts), kind="stable")
            if support[index]
        ]

    def as_dict(self) -> dict[str, Any]:
        sides = {"a": self.a, "b": self.b}
        return {
            **{
                key: {"id": r.entry.id, "name": r.name, "score": r.facts["score"]} for key, r in sides.items()
            },
            "metric": self.a.metric,
            **difference_keys(self.difference),
            "significant": self.difference.p < ALPHA,
            "classes": self.classes(),
        }

    def grids(self) -> list[Grid]:
        rows, gap = [self.a, self.b], self.difference
        better = "A" if gap.value > 0 else "B"
        verdict = (
            f"{better} is significantly better." if gap.p < ALPHA else "The difference is not significant."
        )
        if gap.p >= ALPHA and (seeds := hidden_by_seeds(self.a, self.b)):
            verdict = f"The difference is not significant, because {seeds}"
        notes = [
            f"A − B: {points(gap.value)} points, 95% interval {points(gap.low)} to {points(gap.high)}, "
            f"p = {gap.p:.2g}.",
            verdict,
            "This is one test on its own. Leaderboard ranks correct for all pairs, and so are stricter.",
        ]
        if self.a.entry.track != self.b.entry.track:
            notes.append("One is pretrained and the other trained from scratch.")
        if unequal := unequal_budgets(rows):
            notes.append(f"Budgets differ: {', '.join(unequal)}.")
        for side, row in zip("AB", rows, strict=True):
            assumed = ["one seed, so the deviation between seeds is assumed"] * (len(row.finals) == 1)
            notes += [f"{side}: {remark}." for remark in remarks(row) + assumed]
        summary = [
            GridColumn("", ["A", "B"], text=True),
            GridColumn("Entry", [row.name for row in rows], text=True, key=True),
            GridColumn(METRIC_NAMES[self.a.metric], [percent(row.facts["score"], 2) for row in rows]),
            GridColumn("Seeds", [str(len(row.finals)) for row in rows]),
            GridColumn("Id", [row.entry.id for row in rows], text=True),
        ]
        classes = [each for each in self.classes() if abs(each["difference"]) > 1e-12]
        shown, rest = classes[:CLASSES_SHOWN], classes[CLASSES_SHOWN:]
        by_class = [
            GridColumn("Class", [each["class"] for each in shown], text=True, key=True),
            GridColumn("Images", [str(each["images"]) for each in shown]),
            GridColumn("Recall A", [percent(each["recall_a"]) for each in shown]),
            GridColumn("Recall B", [percent(each["recall_b"]) for each in shown]),
            GridColumn("Points of A − B", [points(each["difference"]) for each in shown]),
        ]
        others = f"{plural(len(rest), 'other class')}: {points(sum(each['difference'] for each in rest))}."
        breakdown = Grid("The classes that account for it", by_class, [others] if rest else [])
        return [Grid("", summary, notes), *([breakdown] if shown else [])]


def compare_entries(results: Results, a: str, b: str, metric: Objective | None = None) -> Comparison:
    """Compare the entries with these names, by `metric` or else by the first one's objective."""
    entries = [find_entry(results, name) for name in (a, b)]
    names, labels = dataset_names(entries), variant_labels(entries)
    rows = [BoardRow(e, results, e.objective, dataset=names[e.id], label=labels[e.id]) for e in entries]
    first, second = measured_alike(rows, metric or entries[0].objective)
    if first.shares_a_model_with(second):
        raise BenchError(
            f"'{a}' and '{b}' are the same trained model, {first.name}. Name two different ones."
        )
    if first.facts["test_fingerprint"] != second.facts["test_fingerprint"]:
        raise BenchError(f"{first.name} and {second.name} were not tested on the same images.")
    return Comparison(first, second, paired(first, second))


def measured_alike(rows: list[BoardRow], metric: Objective) -> list[BoardRow]:
    """Return copies of the rows that are scored together by one metric, so that they can be paired."""
    rows = [BoardRow(row.entry, row.results, metric, dataset=row.dataset, label=row.label) for row in rows]
    measure_rows(rows, metric, EvalSets())
    for row in rows:
        if not row.estimate:
            raise BenchError(f"{row.name} has no test score ({'; '.join(remarks(row)) or row.status}).")
    return rows


def paired(first: BoardRow, second: BoardRow) -> Difference:
    assert first.estimate
    assert second.estimate
    return difference(first.estimate, second.estimate)


def difference_keys(gap: Difference | None) -> dict[str, float | None]:
    values = (gap.value, gap.low, gap.high, gap.p) if gap else (None,) * 4
    return dict(zip(("difference", "ci_low", "ci_high", "p"), values, strict=True))
