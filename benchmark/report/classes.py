"""An entry's test results class by class: scores and confusions."""

from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from benchmark.leaderboard.eval_set import FEW_IMAGES
from benchmark.leaderboard.row import Row
from benchmark.leaderboard.stats.influence import Array
from benchmark.metrics.scores import per_class
from benchmark.report.plots import Plot, Printer, canvas, label
from benchmark.tables import Column, Grid
from benchmark.units import percent

MOST_IN_MATRIX = 120
MOST_WITH_NUMBERS = 20
MOST_PAIRS = 10


class ClassResults:
    """Means over the final seeds."""

    def __init__(self, row: Row) -> None:
        assert row.eval_set
        self.predicted, self.labels, self.names = row.predictions(), row.eval_set.labels, row.eval_set.classes
        tables = [per_class(self.labels, seed, len(self.names)) for seed in self.predicted]
        self.means = {key: np.mean([table[key] for table in tables], axis=0) for key in tables[0]}
        self.support = tables[0]["support"]
        tested = np.flatnonzero(self.support)
        self.worst_first = tested[np.argsort(self.means["f1"][tested], kind="stable")]

    @cached_property
    def confusions(self) -> tuple[Array, Array, Array]:
        """True class, predicted class and images, for the pairs that occur: all pairs may be millions."""
        pairs, counts = np.unique(self.labels * len(self.names) + self.predicted, return_counts=True)
        return pairs // len(self.names), pairs % len(self.names), counts / len(self.predicted)

    def extremes(self) -> list[str]:
        """A sentence for the best classes and one for the worst."""
        shown, f1 = min(5, len(self.worst_first) // 2), self.means["f1"]
        if not shown or np.ptp(f1[self.worst_first]) == 0:
            return []
        ends = {"Best": self.worst_first[::-1][:shown], "Worst": self.worst_first[:shown]}
        return [
            f"{word} by F1: {', '.join(f'{self.names[index]} ({percent(f1[index])})' for index in indexes)}."
            for word, indexes in ends.items()
        ]

    def table(self) -> Grid:
        order, support = self.worst_first, self.support
        columns = [
            Column("Class", [self.names[index] for index in order], text=True),
            Column("Images", [f"{n} (few)" if n < FEW_IMAGES else f"{n:,}" for n in support[order]]),
            *(
                Column(key.capitalize(), [percent(value) for value in self.means[key][order]])
                for key in ("precision", "recall", "f1")
            ),
        ]
        return Grid("Classes, worst first", columns, self.extremes())

    def pairs(self) -> Grid | None:
        true, said, images = self.confusions
        wrong = np.flatnonzero(true != said)
        order = wrong[np.argsort(-images[wrong], kind="stable")][:MOST_PAIRS]
        columns = [
            Column("Class", [self.names[index] for index in true[order]], text=True),
            Column("Taken for", [self.names[index] for index in said[order]], text=True),
            Column("Images", [f"{round(each, 1):g}" for each in images[order]]),
            Column("% of class", [percent(each) for each in images[order] / self.support[true[order]]]),
        ]
        return Grid("Commonest confusions", columns) if len(order) else None

    def matrix(self, name: str, printer: Printer) -> Plot:
        true, said, images = self.confusions
        shown = np.union1d(true, said)
        caption = "Percent of each true class, over all seeds. Blue is right, red is wrong; darker is more."
        if len(shown) > MOST_IN_MATRIX:
            caption += f" The {MOST_IN_MATRIX} most confused of {len(shown):,} classes."
            errors = np.bincount(np.r_[true, said], np.tile(images * (true != said), 2))
            shown = np.sort(shown[np.argsort(-errors[shown], kind="stable")[:MOST_IN_MATRIX]])
        kept = np.isin(true, shown) & np.isin(said, shown)
        shares = np.zeros((len(shown), len(shown)))
        cells = np.searchsorted(shown, true[kept]), np.searchsorted(shown, said[kept])
        shares[cells] = images[kept] / self.support[true[kept]]
        figure = _matrix(shares, [label(self.names[index], 20) for index in shown])
        return printer(figure, f"{name}-confusion", caption)


def _matrix(shares: Array, names: list[str]) -> Figure:
    classes = len(names)
    side, font = float(np.clip(0.3 * classes, 2.6, 5.6) if classes <= 40 else 10.4), 8 if classes <= 40 else 6
    longest = 0.0085 * font * max(map(len, names))
    upright = longest < side / classes
    left, bottom = 0.45 + longest, 0.5 if upright else 0.45 + longest
    size = side + left + 0.15, side + bottom + 0.32
    figure, axes = canvas("Confusion matrix", "Predicted", "True", size=size, left=left, bottom=bottom)
    right = np.eye(classes, dtype=bool)
    # Errors have a scale of their own: with many classes, each is too small to see beside the diagonal.
    darkest = max(shares[~right].max(initial=0), min(1, 5 / classes), 0.1)
    depth = np.where(right, shares, (shares / darkest) ** 0.7)
    colours = np.where(right[..., None], colormaps["Blues"](0.85 * depth), colormaps["Reds"](0.85 * depth))
    colours[shares == 0] = 1
    axes.imshow(colours, interpolation="none", aspect="auto")
    axes.set(xticks=[], yticks=[])
    lines = np.arange(0, classes, 1 if classes <= MOST_WITH_NUMBERS else 5)
    for draw in (axes.hlines, axes.vlines):
        draw(lines - 0.5, -0.5, classes - 0.5, color="#dde1e5", linewidth=0.5)
    # Plain text, since a tick costs ten times as much to draw.
    beside = offset_copy(axes.get_yaxis_transform(), figure, x=-3, units="points")
    below = offset_copy(axes.get_xaxis_transform(), figure, y=-3, units="points")
    turn: dict[str, Any] = (
        {"ha": "center", "va": "top"}
        if upright
        else {"ha": "right", "va": "center", "rotation": 90, "rotation_mode": "anchor"}
    )
    for index, name in enumerate(names):
        axes.text(0, index, name, transform=beside, ha="right", va="center", size=font)
        axes.text(index, 0, name, transform=below, size=font, **turn)
    if classes <= MOST_WITH_NUMBERS:
        for y, x in np.argwhere(shares > 0):
            text = percent(shares[y, x], 0) if shares[y, x] >= 0.005 else "<1"
            axes.text(x, y, text, ha="center", va="center", size=8, color="w" if depth[y, x] > 0.65 else "k")
    return figure
