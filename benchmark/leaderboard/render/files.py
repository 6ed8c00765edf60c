"""Writes a board in each output format, and keeps the copies in a results folder."""

import csv
import io
import json
from pathlib import Path
from typing import Any, Literal

from benchmark.errors import BenchError
from benchmark.leaderboard.board import Board, load_board
from benchmark.leaderboard.render.overview import paper_grids
from benchmark.leaderboard.render.views import board_grids
from benchmark.store.results import Results
from benchmark.tables import as_latex, as_markdown, as_text, one_line

Format = Literal["table", "json", "csv", "markdown", "latex"]
FILES: dict[str, Format] = {
    "leaderboard.json": "json",
    "leaderboard.csv": "csv",
    "leaderboard.md": "markdown",
}


def render(board: Board, kind: Format, width: int = 80, full: bool = False) -> str:
    """Write a board in a format. Only `table` has a width, and is short unless `full` is set."""
    if kind == "json":
        return as_json(board.rows())
    if kind == "csv":
        return as_csv(board.rows())
    if kind == "latex":
        if not (grids := paper_grids(board)):
            raise BenchError("No entry has a test score, so there is nothing to put in a LaTeX table.")
        return as_latex(grids)
    return as_markdown(board_grids(board)) if kind == "markdown" else as_text(board_grids(board, full), width)


def write_board(folder: Path) -> None:
    """Write the folder's leaderboard into it, as JSON, CSV and Markdown."""
    board, results = load_board([folder], allow_empty=True), Results(folder)
    for name, kind in FILES.items():
        results.write(folder / name, render(board, kind).encode())


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2) + "\n"


def as_csv(rows: list[dict[str, Any]]) -> str:
    flat = [_flat(row) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(key for row in flat for key in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue()


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in row.items():
        if key in ("trials", "budget"):
            cells |= {f"{key}_{name}": part for name, part in (value or {}).items()}
        else:
            cells[key] = _inert(json.dumps(value) if isinstance(value, dict | list) else value)
    return cells


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
