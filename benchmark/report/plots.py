"""What all plots share: their look, and how they become files."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmark.errors import BenchError
from benchmark.folders import replacing
from benchmark.tables import one_line

PlotFormat = Literal["png", "svg"]

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#8a929b"
WIDTH, HEIGHT = 2.88, 2.5
"""Of a small plot, in inches: four fit across the page."""
_STYLE = {
    "text.parse_math": False,  # a class may be called $x$
    "svg.fonttype": "none",  # the browser's fonts cover scripts that matplotlib's lack
    "svg.hashsalt": "bench",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # left to matplotlib, the title's place costs a whole extra layout
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecef",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.9,
    "legend.fontsize": 8,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
}


@dataclass(frozen=True)
class Plot:
    name: str
    """Safe as a file name."""
    title: str
    caption: str
    svg: bytes
    inches: float


@dataclass(frozen=True)
class Printer:
    """Turns figures into plots for the page, and into files in `folder` if there is one."""

    folder: Path | None = None
    kind: PlotFormat = "png"

    def __call__(self, figure: Figure, name: str, caption: str = "") -> Plot:
        name, svg = slug(name), _encoded(figure, "svg")
        if self.folder:
            content = svg if self.kind == "svg" else _encoded(figure, self.kind)
            write_file(self.folder / f"{name}.{self.kind}", content)
        return Plot(name, figure.axes[0].get_title("left"), caption, svg, figure.get_figwidth())


@contextmanager
def styled() -> Iterator[None]:
    """Draw in this, so that the user's matplotlibrc has no say."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def canvas(
    title: str,
    x: str = "",
    y: str = "",
    *,
    size: tuple[float, float] = (WIDTH, HEIGHT),
    left: float = 0.6,
    bottom: float = 0.48,
) -> tuple[Figure, Axes]:
    """A figure with fixed margins, in inches: automatic layout would double the time of a report."""
    (width, height), figure = size, Figure(figsize=size)
    inner = width - left - 0.15, height - bottom - 0.32
    axes = figure.add_axes((left / width, bottom / height, inner[0] / width, inner[1] / height))
    axes.set_title(title, x=(0.05 - left) / inner[0])
    axes.set_xlabel(x)
    axes.set_ylabel(y)
    axes.xaxis.set_label_coords(0.5, -(bottom - 0.22) / inner[1])
    axes.yaxis.set_label_coords(-(left - 0.18) / inner[0], 0.5)
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def logarithmic(axes: Axes, low: float, high: float, unit: Callable[[float], str]) -> None:
    """A logarithmic x axis over these values, labelled in plain text."""
    axes.set_xscale("log")
    reach = max((high / low) ** 0.08, 1.25)
    axes.set_xlim(low / reach, high * reach)
    axis: Axis = axes.xaxis
    # Of the round numbers in range, the finest set that leaves each label two thirds of an inch.
    room = 1.5 * axes.bbox.width / axes.figure.dpi
    powers = 10.0 ** np.arange(np.floor(np.log10(low / reach)), np.log10(high * reach))
    sets = [np.outer(powers, steps).ravel() for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))]
    inside = [ticks[(ticks >= low / reach) & (ticks <= high * reach)] for ticks in sets]
    ticks = next((each for each in inside if len(each) <= room + 1), inside[-1])
    axis.set_ticks(ticks[:: ceil(len(ticks) / (room + 1)) or 1])
    axis.set_major_formatter(FuncFormatter(lambda value, _: unit(value)))
    axis.set_minor_locator(NullLocator())


def label(text: str, longest: int = 28) -> str:
    """A user's text, fit for a plot. Long names tend to differ at their ends, so the middle goes."""
    text = one_line(text)
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-(longest // 2) :]}"


def slug(text: str) -> str:
    """The end of `text`, in characters that any file system and any link accept."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-120:].strip("-")


def write_file(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise BenchError(f"Cannot write {path}: {error.strerror}.") from None


def _encoded(figure: Figure, kind: PlotFormat) -> bytes:
    content = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type")) if kind == "svg" else None
    figure.savefig(content, format=kind, dpi=200, metadata=metadata)
    return content.getvalue()
