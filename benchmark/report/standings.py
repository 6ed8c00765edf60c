"""Plots of a whole table: scores with their intervals, and score against cost."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.table import BoardTable, pareto_front
from benchmark.metrics.scores import Array
from benchmark.report.plots import (
    BLUE,
    GREY,
    PALETTE,
    WIDTH,
    Plot,
    PlotEncoder,
    add_legend,
    canvas,
    label,
    logarithmic,
)
from benchmark.units import METRIC_NAMES, percent

MOST_ROWS = 30
MOST_NAMED = 12
MARKERS = "os^DvPX"
COSTS = {
    "flops": ("Score against arithmetic", "Millions of FLOPs per image", 1e6),
    "latency_ms": ("Score against latency", "Milliseconds per image", 1),
    "train_seconds": ("Score against training time", "Seconds of training", 1),
}
"""For each cost, its plot's title, the name of its axis, and the size of that axis's unit."""


def table_plots(table: BoardTable, encode: PlotEncoder) -> Iterator[Plot]:
    if not table.scored:
        return
    caption = "Ranks come from paired tests, so they can differ where intervals overlap."
    if len(table.scored) > MOST_ROWS:
        caption += f" These are the best {MOST_ROWS} of {len(table.scored):,}."
    yield encode(_intervals(table), "intervals", caption if len(table.scored) > 1 else "")
    for cost in COSTS:
        rows = [row for row in table.scored if row.facts[cost] > 0]
        if len(rows) > 1 and any(cost in row.fronts for row in table.scored):
            caption = "Nothing is both better and cheaper than a model on the Pareto front."
            where = f"Measured on {table.hardware[0]}."
            yield encode(_against_cost(table, rows, cost), cost, caption if cost == "flops" else where)


def _percentages(rows: list[BoardRow]) -> Array:
    return np.array([[100 * row.facts[key] for row in rows] for key in ("score", "score_low", "score_high")])


def _intervals(table: BoardTable) -> Figure:
    rows, metric = table.scored[:MOST_ROWS], METRIC_NAMES[table.metric]
    size = WIDTH, 1.1 + 0.34 * len(rows)
    figure, axes = canvas("Test scores with 95% intervals", f"{metric}, %", size=size, left=0.2)
    scores, lows, highs = _percentages(rows)
    first, places = np.array([row.rank == 1 for row in rows]), np.arange(len(rows))
    axes.hlines(places, lows, highs, colors=[BLUE if each else GREY for each in first], linewidth=2)
    best = "tied for first" if first.sum() > 1 else "first"
    for chosen, colour, marker, name in (
        (first, BLUE, "o", best),
        (~first, GREY, "s", "significantly worse"),
    ):
        if chosen.any():
            axes.plot(scores[chosen], places[chosen], marker, color=colour, label=name)
    for place, row in enumerate(rows):
        name = f"{label(row.label, 34)}: {percent(row.facts['score'])}"
        axes.text(0.015, place - 0.22, name, transform=axes.get_yaxis_transform(), size=8)
    axes.set(yticks=[], ylim=(len(rows) - 0.6, -0.75))
    return add_legend(figure) if len(rows) > 1 else figure


def _against_cost(table: BoardTable, rows: list[BoardRow], cost: str) -> Figure:
    title, axis, unit = COSTS[cost]
    figure, axes = canvas(title, f"{axis} (log scale)", f"{METRIC_NAMES[table.metric]}, %")
    front, costs = pareto_front(rows, cost), np.array([row.facts[cost] for row in rows]) / unit
    scores, lows, highs = _percentages(rows)
    axes.vlines(costs, lows, highs, colors=GREY, linewidth=1)
    named = list(dict.fromkeys([*front[::-1], *rows]))[:MOST_NAMED]
    # A model keeps its colour and its marker in all the plots of its table.
    for row, colour, marker in zip(table.scored, cycle(PALETTE), cycle(MARKERS)):
        if row in named:
            place = row.facts[cost] / unit, 100 * row.facts["score"]
            axes.plot(*place, marker, color=colour, label=label(row.label), zorder=3, markersize=6)
    if others := [index for index, row in enumerate(rows) if row not in named]:
        axes.plot(costs[others], scores[others], ".", color=GREY, label="other models")
    steps = [row.facts[cost] / unit for row in front], _percentages(front)[0]
    if len(front) > 1:
        axes.step(*steps, where="post", color=GREY, linewidth=1, linestyle=":", label="Pareto front")
    logarithmic(axes, costs.min(), costs.max())
    return add_legend(figure)
