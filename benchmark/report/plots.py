"""What all plots share: their size, style and titles, and how they are encoded."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from benchmark.tables import one_line

PlotFormat = Literal["png", "svg", "pdf"]

CREATOR = "Drawn by bench report"
"""Written into each plot's metadata, so that a later report knows which files it may replace."""
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#8a929b"
PALETTE = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#000000", "#8c6d31")
WIDTH, HEIGHT = 3.4, 2.8
"""In inches. The width is that of one column of a paper, and also fits a phone."""
TOP, RIGHT, LEGEND_ROW = 0.52, 0.2, 0.165
CHARACTERS_PER_INCH = 15
"""A cautious count for text of 8 points."""
_STYLE = {
    "text.parse_math": False,  # A class may be called $x$.
    "svg.fonttype": "none",  # The browser's fonts cover scripts that matplotlib's lack.
    "svg.hashsalt": "bench",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "font.size": 9,
    "axes.titley": 1.0,  # Left to matplotlib, the title's place costs a whole extra layout.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecef",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.45,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
}
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": CREATOR},
    "svg": {"Creator": CREATOR, "Date": None, "Format": None, "Type": None},
    "pdf": {"Creator": CREATOR, "CreationDate": None},
}


@dataclass(frozen=True)
class Plot:
    """A plot as the page shows it."""

    name: str
    """Safe as a file name."""
    title: str
    caption: str
    svg: bytes
    inches: float


@dataclass(frozen=True)
class PlotEncoder:
    """Titles and encodes the figures of one subject, which is an entry or a table."""

    prefix: str = ""
    """The start of each plot's name."""
    subject: str = ""
    """The line under each title, which lets a saved plot stand on its own."""
    saved_format: PlotFormat | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    """Collects the plots in `saved_format`, by file name."""

    def __call__(self, figure: Figure, name: str, caption: str = "") -> Plot:
        (width, height), inches = figure.get_size_inches(), figure.dpi_scale_trans
        title, subject = str(figure.get_label()), label(self.subject, int(CHARACTERS_PER_INCH * width))
        figure.text(0.06, height - 0.2, title, transform=inches, size=9.5, weight="bold")
        figure.text(0.06, height - 0.37, subject, transform=inches, size=8, color="#59636e")
        name, svg = slug(f"{self.prefix}-{name}"), _encoded(figure, "svg")
        if kind := self.saved_format:
            self.files[f"{name}.{kind}"] = svg if kind == "svg" else _encoded(figure, kind)
        return Plot(name, title, caption, svg, width)


@contextmanager
def styled() -> Iterator[None]:
    """Draw within this context, so that the user's matplotlibrc changes nothing."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def canvas(
    title: str,
    x: str = "",
    y: str = "",
    *,
    size: tuple[float, float] = (WIDTH, HEIGHT),
    left: float = 0.68,
    bottom: float = 0.48,
) -> tuple[Figure, Axes]:
    """Return a figure with fixed margins, in inches. Automatic layout would double the time of a report."""
    (width, height), figure = size, Figure(figsize=size)
    figure.set_label(title)
    inner = width - left - RIGHT, height - bottom - TOP
    axes = figure.add_axes((left / width, bottom / height, inner[0] / width, inner[1] / height))
    axes.set_xlabel(x)
    axes.set_ylabel(y)
    axes.xaxis.set_label_coords(0.5, -(bottom - 0.22) / inner[1])
    axes.yaxis.set_label_coords(-(left - 0.18) / inner[0], 0.5)
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3)
    return figure, axes


def add_legend(figure: Figure) -> Figure:
    """Lengthen a figure with a legend below its axes, where it can hide no data."""
    axes, (width, height) = figure.axes[0], figure.get_size_inches()
    # Taken from the lines themselves, since matplotlib would pass over a name that starts with `_`.
    lines = [line for line in axes.lines if not re.fullmatch(r"_child\d+|_nolegend_", str(line.get_label()))]
    names = [str(line.get_label()) for line in lines]
    columns = next((n for n in (4, 3, 2) if _legend_width(names, n) <= CHARACTERS_PER_INCH * width), 1)
    extra, box = LEGEND_ROW * ceil(len(lines) / columns) + 0.08, axes.get_position()
    figure.set_size_inches(width, total := height + extra)
    axes.set_position((box.x0, (box.y0 * height + extra) / total, box.width, box.height * height / total))
    legend = figure.legend(lines, [""] * len(lines), loc="lower center", ncols=columns, borderaxespad=0.1)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return figure


def logarithmic(axes: Axes, low: float, high: float) -> None:
    """Make the x axis logarithmic over these values, with three to five round numbers as its ticks."""
    reach = max((high / low) ** 0.08, 1.25)
    low, high = low / reach, high * reach
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    choices = [np.outer(powers, steps).ravel() for steps in ((1,), (1, 3), (1, 2, 5))]
    choices.append(np.array(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(low, high)))
    inside = [ticks[(ticks >= low) & (ticks <= high)] for ticks in choices]
    ticks = next((each for each in inside if len(each) >= 3), inside[-1])
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    ticks = ticks[:: ceil(len(ticks) / 5)]
    # Evenly spaced values crowd together at the right, where their labels would touch.
    if len(ticks) > 3 and np.log(ticks[-1] / ticks[-2]) < np.log(high / low) / 5:
        ticks = np.delete(ticks, -2)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def label(text: str, longest: int = 40) -> str:
    """Shorten a user's text for a plot. Long names tend to differ at their ends, so the middle is cut."""
    text = one_line(text)
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-(longest // 2) :]}"


def slug(text: str) -> str:
    """Return the end of `text`, in characters that any file system and any link accept."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-120:].strip("-")


def _legend_width(names: list[str], columns: int) -> int:
    """Return a legend's width in characters, with five for each marker and its spacing."""
    parts = np.array_split([len(name) for name in names], columns)
    return sum(int(part.max()) + 5 for part in parts if len(part))


def _encoded(figure: Figure, kind: PlotFormat) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=300, metadata=_METADATA[kind])
    return content.getvalue()
