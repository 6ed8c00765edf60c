"""What changed between two results folders."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.compare import difference_keys, measured_alike, paired
from benchmark.leaderboard.render.views import remarks, unequal_budgets
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import ALPHA, Difference, holm
from benchmark.store.records import Objective
from benchmark.tables import Grid, GridColumn
from benchmark.units import MISSING, percent, plural, points


@dataclass
class Change:
    """One dataset and model in an earlier and a later folder."""

    before: BoardRow | None
    after: BoardRow | None
    verdict: str
    difference: Difference | None = None
    """`after` less `before`."""
    adjusted_p: float | None = None

    @property
    def name(self) -> str:
        row = self.before or self.after
        assert row
        return row.name

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("worse", "failed")

    def as_dict(self) -> dict[str, Any]:
        row = self.before or self.after
        assert row
        return {
            "dataset": row.entry.dataset,
            "model": row.entry.model,
            "metric": row.metric,
            "before": self.before.facts["score"] if self.before else None,
            "after": self.after.facts["score"] if self.after else None,
            **difference_keys(self.difference),
            "adjusted_p": self.adjusted_p,
            "verdict": self.verdict,
        }


def is_results_folder(path: Path) -> bool:
    return (path / "entries").is_dir()


def compare_folders(
    before: Path, after: Path, metric: Objective | None = None
) -> tuple[list[Change], list[str]]:
    """The changes from `before` to `after`, and a message for each record that could not be read."""
    boards = [load_board([folder], metric=metric) for folder in (before, after)]
    earlier, later = ([row for table in board.tables for row in table.rows] for board in boards)
    unmatched: dict[str, list[BoardRow]] = {}
    for row in later:
        unmatched.setdefault(row.name, []).append(row)
    changes = []
    for old in earlier:
        # Two datasets may share a name, so the one with the same test images is preferred.
        namesakes = unmatched.get(old.name, [])
        namesakes.sort(key=lambda row: row.facts["test_fingerprint"] == old.facts["test_fingerprint"])
        changes.append(_change(old, namesakes.pop() if namesakes else None))
    changes += [Change(None, row, "new") for rows in unmatched.values() for row in rows]
    tested = [(change, change.difference) for change in changes if change.difference]
    if not tested and not any(change.is_regression for change in changes):
        raise BenchError(
            f"{before} and {after} have no like entries: none with the same dataset, model, track and test "
            "images has a test score in both."
        )
    for (change, gap), p in zip(tested, holm(np.array([gap.p for _, gap in tested])), strict=True):
        change.adjusted_p = float(p)
        if p < ALPHA:
            change.verdict = "better" if gap.value > 0 else "worse"
    return changes, boards[0].problems + boards[1].problems


def changes_grid(changes: list[Change]) -> Grid:
    facts, gaps = [change.as_dict() for change in changes], [change.difference for change in changes]
    columns = [
        GridColumn("Entry", [change.name for change in changes], text=True, key=True),
        GridColumn("Before", [percent(each["before"]) for each in facts]),
        GridColumn("After", [percent(each["after"]) for each in facts]),
        GridColumn("Change", [points(gap.value) if gap else MISSING for gap in gaps]),
        GridColumn("95% interval", [f"{points(g.low)} to {points(g.high)}" if g else MISSING for g in gaps]),
        GridColumn("Verdict", [change.verdict for change in changes], text=True),
    ]
    notes = [f"Verdicts are corrected for {plural(sum(map(bool, gaps)), 'comparison')}; intervals are not."]
    for change in changes:
        old, new = change.before, change.after
        found = remarks(new) if new else []
        if old and new and change.difference and unequal_budgets([old, new]):
            found.append("budgets differ")
        if change.verdict == "unlike":
            found.append("the test images or the track changed")
        notes += [f"{change.name}: {'; '.join(found)}."] if found else []
    drops = sum(change.is_regression for change in changes)
    return Grid("", columns, [*notes, f"Worse or failed: {drops}." if drops else "No significant drop."])


def _change(old: BoardRow, new: BoardRow | None) -> Change:
    if new is None:
        return Change(old, None, "missing")
    if not (old.estimate and new.estimate):
        broke = old.estimate and new.status in ("failed", "damaged")
        return Change(old, new, "failed" if broke else "unscored")
    if (old.facts["test_fingerprint"], old.entry.track) != (new.facts["test_fingerprint"], new.entry.track):
        return Change(old, new, "unlike")
    if (new.metric, new.eval_set and new.eval_set.record) != (
        old.metric,
        old.eval_set and old.eval_set.record,
    ):
        new, old = measured_alike([(new.results, new.entry), (old.results, old.entry)], old.metric)
    return Change(old, new, "same", paired(new, old))
