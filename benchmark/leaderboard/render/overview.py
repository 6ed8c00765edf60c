"""The table of models × datasets, with each model's mean rank."""

from dataclasses import replace
from statistics import fmean
from typing import get_args

import numpy as np

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import ALPHA
from benchmark.leaderboard.table import BoardTable
from benchmark.store.records import Track
from benchmark.tables import Grid, GridColumn
from benchmark.units import METRIC_NAMES, MISSING, TRACK_NAMES, metric_name, percent

MEAN_RANK = "Mean rank orders by score alone, and a missing or failed entry is last."
MARKS = {
    "seed_deviation_assumed": ("†", "One seed, so the deviation between seeds is assumed."),
    "shortened": ("‡", "Trained for fewer epochs than the recipe asks for."),
    "tta": ("§", "With test-time augmentation."),
}


def overview_grids(board: Board, detailed: bool = True) -> list[Grid]:
    """Return a grid for each track that has a score, with intervals, caveats and a test across datasets.

    Without `detailed`, it has only the scores, and only for tracks that have several datasets.
    """
    tracks = ([table for table in board.tables if table.track == track] for track in get_args(Track))
    fewest = 1 if detailed else 2
    return [_grid(tables, detailed) for tables in tracks if sum(bool(t.scored) for t in tables) >= fewest]


def paper_grids(board: Board) -> list[Grid]:
    """Return the detailed overview for LaTeX, which can set the best rows in bold."""
    note = "Bold marks the best, and those that are not significantly worse (paired tests, Holm, 5%)."
    return [replace(grid, notes=[grid.notes[0], note, *grid.notes[1:]]) for grid in overview_grids(board)]


def mean_ranks(tables: list[BoardTable]) -> dict[str, float]:
    """Return each model's mean place, best first. Equal scores share their places."""
    models = sorted({row.label for table in tables for row in table.rows})
    places: dict[str, list[float]] = {model: [] for model in models}
    for table in tables:
        scores = _scores(table)
        ordered = sorted(scores.values(), reverse=True)
        last = {score: place for place, score in enumerate(ordered, 1)}
        first = {score: place for place, score in reversed(list(enumerate(ordered, 1)))}
        for model in models if table.scored else []:
            score = scores.get(model)
            places[model].append(len(models) if score is None else (first[score] + last[score]) / 2)
    return dict(sorted(((model, fmean(found)) for model, found in places.items()), key=lambda item: item[1]))


def across_datasets(tables: list[BoardTable]) -> str:
    """Return a sentence on whether the models that have a score on every dataset differ."""
    by_dataset = [_scores(table) for table in tables if table.scored]
    models = sorted(set.intersection(*map(set, by_dataset)))
    if len(models) < 2:
        return "There is no test across datasets, because fewer than two models have a score on all of them."
    from scipy import stats

    scores = np.array([[each[model] for each in by_dataset] for model in models])
    test = stats.wilcoxon if len(models) == 2 else stats.friedmanchisquare
    p = test(*scores).pvalue if np.ptp(scores, axis=0).any() else 1.0
    name = "Wilcoxon signed-rank test" if len(models) == 2 else "Friedman test"
    return (
        f"Across the {len(by_dataset)} datasets, the {len(models)} models with a score on all of them "
        f"{'differ' if p < ALPHA else 'do not differ'} significantly ({name}, p = {p:.2g})."
    )


def _newest(table: BoardTable) -> dict[str, BoardRow]:
    return {row.label: row for row in sorted(table.rows, key=lambda row: (row.current, row.entry.updated))}


def _scores(table: BoardTable) -> dict[str, float]:
    # Equal means of different seeds can differ in their last bits.
    return {model: round(row.estimate.score, 12) for model, row in _newest(table).items() if row.estimate}


def _cell(row: BoardRow | None, detailed: bool) -> str:
    if row is None or row.estimate is None:
        return row.status if row and row.status != "done" else MISSING
    score, low, high = (percent(row.facts[key]) for key in ("score", "score_low", "score_high"))
    marks = "".join(mark for key, (mark, _) in MARKS.items() if row.facts[key])
    return f"{score} ({low}–{high}){marks}" if detailed else score


def _grid(tables: list[BoardTable], detailed: bool) -> Grid:
    ranks, metrics = mean_ranks(tables), {table.metric for table in tables}
    several = sum(bool(table.scored) for table in tables) > 1
    columns = [GridColumn("Model", list(ranks), text=True, key=True, shorten=True)]
    columns += [GridColumn("Mean rank", [f"{rank:.2f}" for rank in ranks.values()])] * several
    for table in tables:
        rows = list(map(_newest(table).get, ranks))
        columns.append(
            GridColumn(
                table.title if len(metrics) == 1 else f"{table.title} ({metric_name(table.metric)})",
                [_cell(row, detailed) for row in rows],
                entries=[row.entry.id if row else None for row in rows],
                bold=[row is not None and row.rank == 1 for row in rows],
            )
        )
    notes = [MEAN_RANK] * several
    if detailed:
        notes = ["Test scores in %, as the mean over seeds, with 95% intervals.", *notes, *_caveats(tables)]
        notes += [across_datasets(tables)] if several else []
    what = METRIC_NAMES[tables[0].metric] if len(metrics) == 1 else "Scores"
    return Grid(f"{what} by dataset, {TRACK_NAMES[tables[0].track]}", columns, notes)


def _caveats(tables: list[BoardTable]) -> list[str]:
    rows = [row for table in tables for row in table.scored]
    notes = [f"{mark} {text}" for key, (mark, text) in MARKS.items() if any(row.facts[key] for row in rows)]
    for table in tables:
        budgets = {(b.trials, b.epochs) for row in table.scored if (b := row.entry.budget)}
        found = {
            "cross-validated": any(row.facts["folds"] for row in table.scored),
            "test images with a twin in training are left out": any(
                r.facts["test_twins"] for r in table.scored
            ),
            "the models' budgets differ": len(budgets) > 1,
        }
        if caveats := [text for text, applies in found.items() if applies]:
            notes.append(f"{table.title}: {'; '.join(caveats)}.")
    return notes
