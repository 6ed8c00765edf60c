"""Results as DataFrames and dicts that a notebook shows as the commands' tables."""

import logging
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, ClassVar

from pandas import DataFrame

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.render.views import board_grids
from benchmark.tables import Grid, one_line

log = logging.getLogger("benchmark")


class ResultFrame(DataFrame):  # type: ignore[misc]
    """A DataFrame that a notebook shows as the command's tables. Whatever is made from it is a plain one."""

    _metadata: ClassVar[list[str]] = ["_html", "_shown"]

    @classmethod
    def of(cls, rows: Sequence[dict[str, Any]], grids: Sequence[Grid]) -> ResultFrame:
        frame = cls(rows)
        frame._html, frame._shown = as_html(grids), frame.copy()
        return frame

    def _repr_html_(self) -> Any:
        return self._html if self.equals(self._shown) else super()._repr_html_()


class ResultDict(dict[str, Any]):
    """A dict that a notebook shows as the command's tables."""

    def __init__(self, content: dict[str, Any], grids: Sequence[Grid]) -> None:
        super().__init__(content)
        self.grids = grids

    def _repr_html_(self) -> str:
        return as_html(self.grids)


def board_frame(board: Board) -> ResultFrame:
    warn(board.problems)
    return ResultFrame.of(board.rows(), board_grids(board, full=False))


def as_html(grids: Sequence[Grid]) -> str:
    """Write the grids as HTML that takes the notebook's own style. Cells never become markup or formulas."""

    def element(tag: str, text: str, style: str = "") -> str:
        return f'<{tag} style="{style}">{escape(one_line(text))}</{tag}>' if text or tag != "p" else ""

    parts = []
    for grid in grids:
        styles = [f"text-align:{'left' if column.text else 'right'}" for column in grid.columns]
        lines = [("th", [column.header for column in grid.columns]), *(("td", row) for row in grid.rows)]
        head, *body = (
            "".join(map(element, [tag] * len(row), row, styles, strict=True)) for tag, row in lines
        )
        rows = "".join(f"<tr>{row}</tr>" for row in body)
        parts += [
            element("p", grid.title, "font-weight:bold"),
            element("p", grid.intro),
            f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>" * bool(grid.columns),
            *(element("p", note, "font-size:90%;opacity:.75;margin:.2em 0") for note in grid.notes),
        ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        log.warning("%s", one_line(problem))
