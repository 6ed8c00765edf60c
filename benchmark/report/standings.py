"""Plots of a whole table: scores with their intervals, and score against cost."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.leaderboard.row import Row
from benchmark.leaderboard.table import Table, pareto_front
from benchmark.report.plots import BLUE, GREY, Plot, Printer, canvas, label, logarithmic
from benchmark.units import METRIC_NAMES, count, duration, milliseconds

MOST_ROWS = 30
MOST_LABELS = 12
SIZE = (5.9, 3.0)
COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "flops": ("FLOPs for one image", count),
    "latency_ms": ("latency for one image", milliseconds),
    "train_seconds": ("time of one training", duration),
}


def table_plots(table: Table, name: str, printer: Printer) -> Iterator[Plot]:
    if not table.scored:
        return
    cut = f" The best {MOST_ROWS} of {len(table.scored):,}." if len(table.scored) > MOST_ROWS else ""
    caption = f"Blue: nothing is significantly better. Intervals can overlap and ranks still differ.{cut}"
    yield printer(_intervals(table), f"{name}-intervals", caption)
    for cost in COSTS:
        rows = [row for row in table.scored if row.facts[cost] > 0]
        if len(rows) > 1 and (cost == "flops" or len(table.hardware) == 1):
            where = "" if cost == "flops" else f" On {table.hardware[0]}."
            yield printer(
                _against_cost(table, rows, cost), f"{name}-{cost}", f"Blue: the Pareto front.{where}"
            )


def _percentages(rows: list[Row]) -> Any:
    return 100 * np.array([[row.facts[key] for row in rows] for key in ("score", "score_low", "score_high")])


def _intervals(table: Table) -> Figure:
    rows, metric = table.scored[:MOST_ROWS], METRIC_NAMES[table.metric]
    names = [label(row.entry.model) for row in rows]
    size = SIZE[0], max(SIZE[1] if len(rows) > 1 else 1.4, 0.9 + 0.2 * len(rows))
    left = 0.35 + 0.072 * max(map(len, names))
    figure, axes = canvas(f"{metric} with 95% intervals", f"{metric} on test, %", size=size, left=left)
    scores, lows, highs = _percentages(rows)
    colours = [BLUE if row.rank == 1 else GREY for row in rows]
    axes.hlines(range(len(rows)), lows, highs, colors=colours, linewidth=2)
    axes.scatter(scores, range(len(rows)), c=colours, zorder=3)
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    return figure


def _against_cost(table: Table, rows: list[Row], cost: str) -> Figure:
    (name, unit), metric = COSTS[cost], METRIC_NAMES[table.metric]
    figure, axes = canvas(f"{metric} against {name}", y=f"{metric}, %", size=SIZE, bottom=0.3)
    front, costs = pareto_front(rows, cost), [row.facts[cost] for row in rows]
    scores, lows, highs = _percentages(rows)
    colours = [BLUE if row in front else GREY for row in rows]
    steps = [row.facts[cost] for row in front], _percentages(front)[0]
    axes.step(*steps, where="post", color=BLUE, linewidth=1, linestyle=":")
    axes.vlines(costs, lows, highs, colors=colours, linewidth=1)
    axes.scatter(costs, scores, c=colours, zorder=3)
    logarithmic(axes, min(costs), max(costs), unit)
    _name_points(axes, [*front[::-1], *(row for row in rows if row not in front)][:MOST_LABELS], cost)
    return figure


def _name_points(axes: Axes, rows: list[Row], cost: str) -> None:
    """Put each name beside its point, on the side with more room, and clear of the names before it."""
    taken: list[tuple[float, float, float]] = []
    axes.autoscale_view(scalex=False)
    to_points = 72 / axes.figure.dpi
    for row in rows:
        name, place = label(row.entry.model), (row.facts[cost], 100 * row.facts["score"])
        x, y = axes.transData.transform(place) * to_points
        width = 5.0 * len(name)
        side = 1 if x + width + 6 < axes.figure.bbox.x1 * to_points else -1
        start = x + 6 if side > 0 else x - 6 - width
        for lift in (5, -6, -15, 14, -24):
            if not any(
                start < end and begin < start + width and abs(y + lift - at) < 9 for begin, end, at in taken
            ):
                taken.append((start, start + width, y + lift))
                align = "left" if side > 0 else "right"
                axes.annotate(
                    name, place, (6 * side, lift), textcoords="offset points", ha=align, va="center", size=8
                )
                break
