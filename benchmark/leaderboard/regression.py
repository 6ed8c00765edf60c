"""Finds what changed between two results folders."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.compare import difference_keys, measured_alike, paired
from benchmark.leaderboard.render.notes import remarks, unequal_budgets
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import ALPHA, Difference, holm
from benchmark.store.keys import key_of
from benchmark.store.records import Objective
from benchmark.store.results import slot_of
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import MISSING, percent, points

_WHY_UNTESTED = {
    "not rerun": "the same trained model is in both",
    "unlike": "the test images or the track changed",
    "unscored": "it has no test score in one of them",
    "missing": "only in the first",
    "new": "only in the second",
}


@dataclass
class Change:
    """One dataset and model in an earlier and a later folder."""

    before: BoardRow | None
    after: BoardRow | None
    verdict: str
    difference: Difference | None = None
    """The later score less the earlier one."""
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
            "dataset": row.dataset,
            "model": row.entry.model,
            "label": row.label,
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
    """Return the changes from `before` to `after`, and a message for each record that could not be read."""
    boards = [load_board([folder], metric=metric) for folder in (before, after)]
    earlier, later = ([row for table in board.tables for row in table.rows] for board in boards)
    successors = _successors(earlier, later)
    changes = [_change(old, successors.get(old)) for old in earlier]
    matched = set(successors.values())
    changes += [Change(None, row, "new") for row in later if row not in matched]
    tested = [(change, change.difference) for change in changes if change.difference]
    if not tested and not any(change.is_regression for change in changes):
        found = "".join(f"\n  {change.name}: {_WHY_UNTESTED[change.verdict]}" for change in changes[:20])
        raise BenchError(
            f"{before} and {after} have no like entries to compare. That takes two trainings with the same "
            f"dataset, model, track and test images.{found}"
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
        if change.verdict in ("unlike", "not rerun"):
            found.append(_WHY_UNTESTED[change.verdict])
        notes += [f"{change.name}: {'; '.join(found)}."] if found else []
    drops = sum(change.is_regression for change in changes)
    untested = sum(change.verdict in _WHY_UNTESTED for change in changes)
    scope = f" among those tested. Not tested: {untested}" if untested else ""
    return Grid(
        "", columns, [*notes, f"Worse or failed: {drops}." if drops else f"No significant drop{scope}."]
    )


def _successors(earlier: list[BoardRow], later: list[BoardRow]) -> dict[BoardRow, BoardRow]:
    """Pair the rows of one model and variant: by their test images, or else the dataset's source or name."""
    keys: list[Callable[[BoardRow], object]] = [
        lambda row: (row.dataset, row.facts["test_fingerprint"]),
        lambda row: slot_of(row.entry),
        lambda row: (row.entry.dataset, row.facts["test_fingerprint"]),
        lambda row: row.dataset,
    ]
    found: dict[BoardRow, BoardRow] = {}
    for key in keys:
        taken = set(found.values())
        free = {key_of(key(r), r.entry.model, r.entry.variant): r for r in later if r not in taken}
        for old in earlier:
            if old not in found and (
                new := free.pop(key_of(key(old), old.entry.model, old.entry.variant), None)
            ):
                found[old] = new
    return found


def _change(old: BoardRow, new: BoardRow | None) -> Change:
    if new is None:
        return Change(old, None, "missing")
    if not (old.estimate and new.estimate):
        broke = old.estimate and new.status in ("failed", "damaged")
        return Change(old, new, "failed" if broke else "unscored")
    if (old.facts["test_fingerprint"], old.entry.track) != (new.facts["test_fingerprint"], new.entry.track):
        return Change(old, new, "unlike")
    if old.shares_a_model_with(new):
        return Change(old, new, "not rerun")
    old_way, new_way = ((r.metric, r.positive, r.eval_set and r.eval_set.record) for r in (old, new))
    if old_way != new_way:
        new, old = measured_alike([new, old], old.metric)
    return Change(old, new, "same", paired(new, old))
