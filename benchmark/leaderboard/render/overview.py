"""Models × datasets, with each model's mean rank."""

from dataclasses import replace
from statistics import fmean
from typing import get_args

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.table import BoardTable
from benchmark.store.records import Track
from benchmark.tables import Grid, GridColumn
from benchmark.units import METRIC_NAMES, MISSING, TRACK_NAMES, percent

NOTE = "Mean ± deviation over seeds. Mean rank orders by mean score alone; a missing or failed entry is last."


def overview_grids(board: Board) -> list[Grid]:
    """One grid for each track that has a score."""
    tracks = ([table for table in board.tables if table.track == track] for track in get_args(Track))
    grids = [_grid(tables) for tables in tracks if any(table.scored for table in tables)]
    return grids[:-1] + [replace(grid, notes=[NOTE]) for grid in grids[-1:]]


def mean_ranks(tables: list[BoardTable]) -> dict[str, float]:
    """By model, best first. Equal scores share their places; a dataset with no score at all is left out."""
    models = sorted({row.entry.model for table in tables for row in table.rows})
    places: dict[str, list[float]] = {model: [] for model in models}
    for table in tables:
        # Rounded, since equal means of different seeds can differ in their last bits.
        scores = {m: round(row.estimate.score, 12) for m, row in _newest(table).items() if row.estimate}
        ordered = sorted(scores.values(), reverse=True)
        last = {score: place for place, score in enumerate(ordered, 1)}
        first = {score: place for place, score in reversed(list(enumerate(ordered, 1)))}
        for model in models if table.scored else []:
            score = scores.get(model)
            places[model].append(len(models) if score is None else (first[score] + last[score]) / 2)
    return dict(sorted(((model, fmean(found)) for model, found in places.items()), key=lambda item: item[1]))


def _newest(table: BoardTable) -> dict[str, BoardRow]:
    return {row.entry.model: row for row in sorted(table.rows, key=lambda row: row.entry.updated)}


def _cell(row: BoardRow | None) -> str:
    if row is None or row.estimate is None:
        return row.status if row else MISSING
    deviation = row.estimate.deviation
    return percent(row.estimate.score) + ("" if deviation is None else f" ± {percent(deviation)}")


def _grid(tables: list[BoardTable]) -> Grid:
    ranks = mean_ranks(tables)
    metrics = {table.metric for table in tables}
    columns = [
        GridColumn("Model", list(ranks), text=True, key=True),
        GridColumn("Mean rank", [f"{rank:.2f}" for rank in ranks.values()]),
    ]
    for table in tables:
        rows = _newest(table)
        header = table.title if len(metrics) == 1 else f"{table.title} ({table.metric})"
        columns.append(GridColumn(header, [_cell(rows.get(model)) for model in ranks]))
    what = METRIC_NAMES[tables[0].metric] if len(metrics) == 1 else "Scores"
    return Grid(f"{what} by dataset, {TRACK_NAMES[tables[0].track]}", columns)
