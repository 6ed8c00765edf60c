"""The templates of the page, and the filters that lay out text and tables in them."""

import hashlib
import re
from base64 import b64encode
from dataclasses import replace
from importlib.resources import files
from math import ceil
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len

from benchmark.tables import Grid, GridColumn, one_line
from benchmark.text import plural
from benchmark.units import percent

WIDTH_STEP, NARROWEST, WIDEST = 5, 25, 200
"""The widths, in characters, below which page.css can turn a table into cards."""
WRAPPED_TEXT = 20
"""A column of longer text than this may wrap."""
UNBROKEN_TEXT = 15
_BREAKS = re.compile(r"(?<=[/\\_:,=+])(?=\S)")


def render_page(**values: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        base64=lambda data: b64encode(data).decode(),
        breakable=breakable,
        line=one_line,
        needed_width=needed_width,
        parts=parts,
        percent=percent,
        plural=plural,
    )
    script = files(__package__).joinpath("page.js.jinja").read_text("utf-8")
    script_hash = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("page.html.jinja").render(script=script, script_hash=script_hash, **values)


def breakable(text: str) -> Markup:
    """Escape a name, and let a long one wrap after its separators and not in the middle of a word."""
    text = one_line(text)
    return Markup("<wbr>").join(_BREAKS.split(text) if len(text) > UNBROKEN_TEXT else [text])


def needed_width(grid: Grid) -> int:
    """Estimate the width, in characters, that a table needs to show every column."""
    width = sum(_column_width(column) + 1.6 for column in grid.columns)
    return min(max(WIDTH_STEP * ceil(width / WIDTH_STEP), NARROWEST), WIDEST)


def parts(grid: Grid) -> list[Grid]:
    """Cut a wide table where its columns allow it, and start the second part with the rows' names."""
    cut = next((at for at, column in enumerate(grid.columns) if column.starts_part), None)
    if cut is None:
        return [grid]
    keys = [column for column in grid.columns[:cut] if column.key]
    return [replace(grid, columns=each) for each in (grid.columns[:cut], keys + grid.columns[cut:])]


def _column_width(column: GridColumn) -> float:
    def longest_word(text: str) -> int:
        return max(map(cell_len, _BREAKS.sub(" ", text).split()), default=0)

    cells = [one_line(cell) for cell in column.cells]
    width = max(map(cell_len, cells), default=0)
    if column.text:
        # Wide letters in bold take more room than the digit that a `ch` measures.
        return 1.1 * max(min(width, WRAPPED_TEXT), *map(longest_word, [column.header, *cells]))
    return max(0.95 * width, longest_word(column.header))
