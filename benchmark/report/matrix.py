"""A confusion matrix, both as the cells of a table on the page and as a figure to save."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from benchmark.metrics.scores import Array
from benchmark.report.plots import RIGHT, TOP, WIDTH, canvas, label
from benchmark.units import percent

MOST_IN_MATRIX = 120
MOST_ON_ONE_PAGE = 20
SCALE_HEIGHT = 0.55


class MatrixCell(NamedTuple):
    text: str
    right: bool
    depth: float
    """How strongly the cell is coloured, from 0 to 1."""
    predicted: str


@dataclass(frozen=True)
class ConfusionMatrix:
    names: list[str]
    shares: Array
    """True × predicted classes, as shares of each true class."""
    classes: int
    """The number of classes, of which `names` may be only the most confused."""

    @property
    def caption(self) -> str:
        caption = "Rows are true classes and columns predicted ones, in % of the row, over all seeds."
        if len(self.names) < self.classes:
            caption += f" These are the {len(self.names)} most confused of {self.classes:,} classes."
        return caption

    @cached_property
    def darkest_error(self) -> float:
        """Errors have their own scale, because among many classes each is faint beside the diagonal."""
        errors = self.shares[~np.eye(len(self.names), dtype=bool)]
        return float(max(errors.max(initial=0), min(1, 5 / self.classes), 0.1))

    @cached_property
    def depths(self) -> Array:
        return np.where(np.eye(len(self.names)), self.shares, (self.shares / self.darkest_error) ** 0.7)

    def rows(self) -> Iterator[tuple[str, list[MatrixCell | int]]]:
        """Yield each true class with its cells. A number stands for that many empty cells."""
        for y, name in enumerate(self.names):
            cells: list[MatrixCell | int] = []
            filled = np.flatnonzero(self.shares[y])
            for x, gap in zip(filled, np.diff(filled, prepend=-1) - 1, strict=True):
                cell = MatrixCell(
                    _text(self.shares[y, x]), x == y, round(self.depths[y, x], 2), self.names[x]
                )
                cells += [int(gap), cell]
            yield name, [*cells, len(self.names) - 1 - int(filled.max(initial=-1))]

    def figure(self) -> Figure:
        names = [label(name, 24) for name in self.names]
        count, right = len(names), np.eye(len(names), dtype=bool)
        side, font = (float(np.clip(0.26 * count, 2.2, 5.6)), 8) if count <= 40 else (0.1 * max(count, 56), 6)
        longest = 0.0085 * font * max(map(len, names))
        side = max(side, WIDTH - 0.4 - longest - RIGHT)
        upright = longest < side / count
        left, below = 0.4 + longest, 0.48 if upright else 0.4 + longest
        size = side + left + RIGHT, side + below + SCALE_HEIGHT + TOP
        figure, axes = canvas(
            "Confusion matrix", "Predicted", "True", size=size, left=left, bottom=below + SCALE_HEIGHT
        )
        axes.xaxis.set_label_coords(0.5, -(below - 0.22) / side)
        colours = np.where(right[..., None], _colours("Blues", self.depths), _colours("Reds", self.depths))
        colours[self.shares == 0] = 1
        axes.imshow(colours, interpolation="none", aspect="auto")
        axes.set(xticks=[], yticks=[])
        lines = np.arange(0, count, 1 if count <= MOST_ON_ONE_PAGE else 5)
        for draw in (axes.hlines, axes.vlines):
            draw(lines - 0.5, -0.5, count - 0.5, color="#dde1e5", linewidth=0.5)
        # The names are plain text, since a tick costs ten times as much to draw.
        beside = offset_copy(axes.get_yaxis_transform(), figure, x=-3, units="points")
        under = offset_copy(axes.get_xaxis_transform(), figure, y=-3, units="points")
        turned = {"ha": "right", "va": "center", "rotation": 90, "rotation_mode": "anchor"}
        turn: dict[str, Any] = {"ha": "center", "va": "top"} if upright else turned
        for index, name in enumerate(names):
            axes.text(0, index, name, transform=beside, ha="right", va="center", size=font)
            axes.text(index, 0, name, transform=under, size=font, **turn)
        # A large matrix has values only on its diagonal and for its largest errors.
        largest = np.argsort(-np.where(right, np.inf, self.shares), axis=None)[: 2 * count]
        numbered = self.shares > 0
        if count > MOST_ON_ONE_PAGE:
            numbered &= np.isin(np.arange(count**2), largest).reshape(count, count)
        digits = min(8, 42 * side / count)
        for y, x in np.argwhere(numbered).tolist():
            colour = "w" if self.depths[y, x] > 0.65 else "k"
            axes.text(x, y, _text(self.shares[y, x]), ha="center", va="center", size=digits, color=colour)
        self._add_scales(figure)
        return figure

    def _add_scales(self, figure: Figure) -> None:
        (width, height), levels = figure.get_size_inches(), np.linspace(0, 1, 32)[None]
        scales = (("Right", "Blues", 1, 100), ("Wrong", "Reds", 0.7, 100 * self.darkest_error))
        for place, (name, colours, power, top) in zip((-1.4, 0.15), scales, strict=True):
            axes = figure.add_axes((0.5 + place / width, 0.42 / height, 1.2 / width, 0.09 / height))
            axes.imshow(
                _colours(colours, levels**power), extent=(0, top, 0, 1), aspect="auto", interpolation="none"
            )
            axes.set_xticks([0, top / 2, top], [f"{tick:.3g}" for tick in (0, top / 2, top)], size=8)
            axes.set_xlabel(f"{name}, % of class", size=8, labelpad=2)
            axes.set_yticks([])
            axes.grid(False)


def _colours(name: str, depths: Array) -> Array:
    return np.asarray(colormaps[name](0.85 * depths))


def _text(share: float) -> str:
    return percent(share, 0) if share >= 0.005 else "<1"
