"""A table of text, and how it is written for a terminal, Markdown and LaTeX. Cells never become markup."""

import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rich.cells import cell_len, set_cell_size

GAP = 2
NARROWEST_NAME = 24
LONG_NAME = 38
"""A name is shortened, down to this length, before an optional column is left out."""
LATEX_WIDTH = 80
"""About this many characters in footnote size fit across a page of LaTeX's article class."""
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#]|(?<=\w):(?=//)|(?<=www)\.|@")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    # After the \\ that ends a row, a bracket or a star would be read as its argument.
    "[": "{[}", "]": "{]}", "*": "{*}",
    "±": r"$\pm$", "×": r"$\times$", "–": "--", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$",
}  # fmt: skip
_LATEX_ACCENTED = re.compile("[ßøØæÆœŒłŁ]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


@dataclass(frozen=True)
class GridColumn:
    header: str
    cells: list[str]
    text: bool = False
    """Text is aligned left, and numbers right."""
    key: bool = False
    """The column names the row, so it is repeated if the table has to be cut into parts."""
    starts_part: bool = False
    """The best place to cut the table in two is before this column."""
    optional: bool = False
    """A narrow terminal may leave the column out. The last optional column goes first."""
    shorten: bool = False
    """A narrow terminal may leave out the middle of a long cell."""
    entries: Sequence[str | None] = ()
    """For each cell, the id of the entry that it can link to."""
    bold: Sequence[bool] = ()
    """For each cell, whether LaTeX sets it in bold."""

    @cached_property
    def width(self) -> int:
        return max(cell_len(one_line(cell)) for cell in [self.header, *self.cells])


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[GridColumn]
    notes: list[str] = field(default_factory=list)
    intro: str = ""
    """A paragraph between the title and the table."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def one_line(text: str) -> str:
    """Spell out control characters, so that `text` cannot move the cursor or reorder a line."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(grids: Sequence[Grid], width: int) -> str:
    """Lay out the grids with one line for each row. Only a cell that may not be cut can exceed `width`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def drawn(content: Table | Text, width: int) -> str:
        file = io.StringIO()
        Console(file=file, width=width, height=1, color_system=None, force_jupyter=False).print(content)
        return "\n".join(line.rstrip() for line in file.getvalue().splitlines())

    def paragraphs(*texts: str) -> str:
        return drawn(Text("\n".join(one_line(text) for text in texts if text)), width)

    def table(columns: list[GridColumn]) -> str:
        layout = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0))
        for column in columns:
            header = Text(one_line(column.header))
            layout.add_column(header, justify="left" if column.text else "right", no_wrap=True)
        # Rich takes a third of the time for one row of tall cells that it takes for many rows.
        layout.add_row(*(Text("\n".join(map(one_line, column.cells))) for column in columns))
        return drawn(layout, _width(columns) + GAP)

    blocks: list[str] = []
    for grid in grids:
        tables = [table(_shortened(part, width)) for part in _parts(_needed(grid.columns, width), width)]
        blocks += filter(None, [paragraphs(grid.title, grid.intro), *tables, paragraphs(*grid.notes)])
    return "\n\n".join(blocks) + "\n"


def as_markdown(grids: Sequence[Grid]) -> str:
    blocks = []
    for grid in grids:
        if grid.title:
            blocks.append(f"## {_markdown(grid.title)}")
        if grid.intro:
            blocks.append(_markdown(grid.intro))
        if grid.columns:
            head, *body = (map(_markdown, row) for row in [[c.header for c in grid.columns], *grid.rows])
            rule = (":--" if column.text else "--:" for column in grid.columns)
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body]))
        if grid.notes:
            blocks.append("\n".join(f"- {_markdown(note)}" for note in grid.notes))
    return "\n\n".join(blocks) + "\n"


def as_latex(grids: Sequence[Grid]) -> str:
    """Write each grid as `tabular`s that fit a page and need the booktabs package, with its notes below."""
    lines = []
    for grid in grids:
        lines.append(r"{\footnotesize\setlength{\tabcolsep}{4pt}")
        for columns in _parts(grid.columns, LATEX_WIDTH, strict=True):
            cells = [
                [
                    rf"\textbf{{{_latex(cell)}}}" if column.bold and column.bold[row] else _latex(cell)
                    for row, cell in enumerate(column.cells)
                ]
                for column in columns
            ]
            alignment = "".join("l" if column.text else "r" for column in columns)
            lines += [
                rf"\noindent\begin{{tabular}}{{{alignment}}}",
                r"\toprule",
                " & ".join(_latex(column.header) for column in columns) + r" \\",
                r"\midrule",
                *(" & ".join(row) + r" \\" for row in zip(*cells, strict=True)),
                r"\bottomrule",
                r"\end{tabular}\par\smallskip",
            ]
        notes = "\n".join(map(_latex, [f"{grid.title}.", *grid.notes]))
        lines += [rf"\noindent {notes}\par}}\bigskip", ""]
    return "\n".join(lines)


def _markdown(text: str) -> str:
    text = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", one_line(text))))


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    if character < "\u0180" and _LATEX_ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop at it, so it gets the code point.
    return rf"{{\ifdefined\Umathchar {character}\else U+{ord(character):04X}\fi}}"


def _width(columns: list[GridColumn], name: int | None = None) -> int:
    """Return the width of a table, counting the key column as at most `name` wide."""
    widths = (min(c.width, name) if name and c.key else c.width for c in columns)
    return sum(widths) + GAP * (len(columns) - 1)


def _needed(columns: list[GridColumn], width: int) -> list[GridColumn]:
    """Leave out optional columns until the rest fit."""
    for spare in reversed([column for column in columns if column.optional]):
        if _width(columns, LONG_NAME) > width:
            columns = [column for column in columns if column is not spare]
    return columns


def _parts(columns: list[GridColumn], width: int, strict: bool = False) -> list[list[GridColumn]]:
    """Cut the columns into as many tables as `width` needs. Only if `strict` do long names count in full."""
    if _width(columns) <= width:
        return [columns] if columns else []
    name = None if strict or any(column.starts_part for column in columns) else NARROWEST_NAME
    parts: list[list[GridColumn]] = [[]]
    for column in columns:
        due = (column.starts_part and len(parts) == 1) or _width([*parts[-1], column], name) > width
        if due and any(not other.key for other in parts[-1]):
            parts.append([other for other in columns if other.key])
        parts[-1].append(column)
    return parts


def _shortened(columns: list[GridColumn], width: int) -> list[GridColumn]:
    excess = _width(columns) - width

    def cut(cell: str, room: int) -> str:
        if cell_len(cell) <= room:
            return cell
        return f"{set_cell_size(cell, (room - 1) // 2)}…{set_cell_size(cell[::-1], room // 2)[::-1]}"

    return [
        replace(c, cells=[cut(one_line(cell), max(c.width - excess, NARROWEST_NAME)) for cell in c.cells])
        if c.shorten and excess > 0
        else c
        for c in columns
    ]
