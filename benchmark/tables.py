"""A table of text, and how it is written for a terminal, Markdown and LaTeX. Cells never become markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len, chop_cells

GAP = "  "
NARROWEST_NAME = 16
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#]|(?<=\w):(?=//)|(?<=www)\.|@")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    # After the \\ that ends a row, a bracket or a star would be read as its argument.
    "[": "{[}", "]": "{]}", "*": "{*}",
    "±": r"$\pm$", "×": r"$\times$", "–": "--", "†": r"\dag{}",
}  # fmt: skip


@dataclass(frozen=True)
class GridColumn:
    header: str
    cells: list[str]
    text: bool = False
    """Aligned left, where numbers are aligned right."""
    key: bool = False
    """Names the row: repeated if a terminal needs the table in parts."""
    starts_part: bool = False
    """The best place to cut the table in two."""
    entries: Sequence[str | None] = ()
    """For each cell, the id of the entry that it can link to."""


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[GridColumn]
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def one_line(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot move the cursor or reorder a line."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(grids: Sequence[Grid], width: int) -> str:
    # Laid out here because Rich's tables take seconds for a thousand rows.
    blocks: list[str] = []
    for grid in grids:
        parts = ["\n".join(_lines(part, width)) for part in _parts(grid.columns, width)]
        notes = "\n".join(_paragraph(note, width) for note in grid.notes)
        blocks += filter(None, [_paragraph(grid.title, width), *parts, notes])
    return "\n\n".join(blocks) + "\n"


def as_markdown(grids: Sequence[Grid]) -> str:
    blocks = []
    for grid in grids:
        if grid.title:
            blocks.append(f"## {_markdown(grid.title)}")
        if grid.columns:
            head, *body = (map(_markdown, row) for row in [[c.header for c in grid.columns], *grid.rows])
            rule = (":--" if column.text else "--:" for column in grid.columns)
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body]))
        if grid.notes:
            blocks.append("\n".join(f"- {_markdown(note)}" for note in grid.notes))
    return "\n\n".join(blocks) + "\n"


def as_latex(grids: Sequence[Grid]) -> str:
    """One `tabular` for each grid, with the rules of the booktabs package."""
    lines = []
    for grid in grids:
        rows = [[column.header for column in grid.columns], *grid.rows]
        head, *body = (
            " & ".join(one_line(cell).translate(str.maketrans(_LATEX)) for cell in r) for r in rows
        )
        lines += [f"% {one_line(note)}" for note in (grid.title, *grid.notes)]
        lines += [rf"\begin{{tabular}}{{{''.join('l' if c.text else 'r' for c in grid.columns)}}}"]
        lines += [r"\toprule", rf"{head} \\", r"\midrule", *(rf"{row} \\" for row in body), r"\bottomrule"]
        lines += [r"\end{tabular}", ""]
    return "\n".join(lines)


def _markdown(text: str) -> str:
    text = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _paragraph(text: str, width: int) -> str:
    """`textwrap` would count characters, and some take two cells."""
    lines: list[str] = []
    for word in one_line(text).split():
        for piece in _chopped(word, width - len(GAP)):
            if lines and cell_len(lines[-1]) + cell_len(piece) < width:
                lines[-1] += f" {piece}"
            else:
                lines.append(GAP + piece if lines else piece)
    return "\n".join(lines)


def _chopped(text: str, width: int) -> list[str]:
    return [text] if cell_len(text) <= width else chop_cells(text, width)


def _width(column: GridColumn) -> int:
    return max(cell_len(one_line(cell)) for cell in [column.header, *column.cells])


def _parts(columns: list[GridColumn], width: int) -> list[list[GridColumn]]:
    """The columns in as many tables as `width` needs."""
    if sum(_width(column) + len(GAP) for column in columns) - len(GAP) <= width:
        return [columns] if columns else []
    keys = [column for column in columns if column.key]

    def needs(part: list[GridColumn]) -> int:
        sizes = (min(_width(column), NARROWEST_NAME) if column.key else _width(column) for column in part)
        return sum(sizes) + len(GAP) * (len(part) - 1)

    parts: list[list[GridColumn]] = [[]]
    for column in columns:
        due = (column.starts_part and len(parts) == 1) or needs([*parts[-1], column]) > width
        if due and any(not other.key for other in parts[-1]):
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def _lines(columns: list[GridColumn], width: int) -> list[str]:
    widths = [_width(column) for column in columns]
    # Names give way first, and then whatever is widest.
    for index in sorted(range(len(columns)), key=lambda index: (not columns[index].key, -widths[index])):
        excess = max(0, sum(widths) + len(GAP) * (len(widths) - 1) - width)
        widths[index] = max(widths[index] - excess, min(widths[index], NARROWEST_NAME))
    rule = ["─" * size for size in widths]
    lines = []
    for cells in [[c.header for c in columns], rule, *zip(*(c.cells for c in columns), strict=True)]:
        line, start = "", 0
        for cell, size, column in zip(map(one_line, cells), widths, columns, strict=True):
            space = size - cell_len(cell)
            if space >= 0:
                line += cell + " " * space + GAP if column.text else " " * space + cell + GAP
            else:
                # A long name runs on whole, so that it can be copied, and the row goes on below it.
                first, *rest = _chopped(cell, max(width - start, size))
                lines += [line + first, *(" " * start + piece for piece in rest)]
                line = " " * (start + size) + GAP
            start += size + len(GAP)
        lines += [line.rstrip()] if line.strip() else []
    return lines


Column = GridColumn
