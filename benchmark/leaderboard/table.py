"""Ranks the rows that share a test set and a track."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import inf
from typing import Any

from benchmark.leaderboard.eval_set import EvalSet
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import ranks
from benchmark.store.records import Objective, Track

COUNTED_COSTS = ("parameters", "flops")


@dataclass(frozen=True)
class BoardTable:
    """The rows that can be ranked against each other."""

    title: str
    """The dataset's name, with its test fingerprint if the dataset has had several test sets."""
    track: Track
    metric: Objective
    rows: list[BoardRow]

    @cached_property
    def scored(self) -> list[BoardRow]:
        return [row for row in self.rows if row.estimate]

    @property
    def eval_set(self) -> EvalSet | None:
        return self.scored[0].eval_set if self.scored else None

    @property
    def hardware(self) -> list[str]:
        return sorted({row.facts["hardware"] or "unknown" for row in self.scored})

    @cached_property
    def facts(self) -> dict[str, Any]:
        eval_set = self.eval_set
        return {
            "majority_baseline": eval_set.scorer(self.metric, self.scored[0].positive).majority_score()
            if eval_set
            else None,
            "small_classes": eval_set.small_classes if eval_set else [],
        }

    def rank(self) -> None:
        """Give the rows their ranks and fronts, and put the best first."""
        for row, rank in zip(
            self.scored, ranks([r.estimate for r in self.scored if r.estimate]), strict=True
        ):
            row.rank = rank
        # Times that were taken in different ways say nothing about the models.
        ways = {(row.facts["latency_runtime"], row.facts["latency_threads"]) for row in self.scored}
        timed = ["latency_ms"] * (len(ways) == 1) + ["train_seconds"]
        for cost in [*COUNTED_COSTS, *timed * (len(self.hardware) == 1)]:
            for row in pareto_front(self.scored, cost):
                row.fronts.append(cost)
        self.rows.sort(key=_standing)
        self.scored.sort(key=_standing)


def pareto_front(rows: list[BoardRow], cost: str) -> list[BoardRow]:
    """Return the rows that no other beats on score or cost while matching on the other, cheapest first."""
    front: list[BoardRow] = []
    for _, group in groupby(sorted(rows, key=lambda row: row.facts[cost]), lambda row: row.facts[cost]):
        alike = list(group)
        best = max(row.facts["score"] for row in alike)
        if not front or best > front[-1].facts["score"]:
            front += [row for row in alike if row.facts["score"] == best]
    return front


def _standing(row: BoardRow) -> tuple[float, float, float, str]:
    score, validation = row.facts["score"], row.facts["validation_score"]
    return row.rank or inf, -(score or 0), inf if validation is None else -validation, row.entry.model
