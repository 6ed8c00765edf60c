"""The report: one HTML file that needs nothing else."""

import hashlib
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from benchmark.errors import BenchError
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.render.overview import overview_grids
from benchmark.leaderboard.render.views import id_length, legend, table_grid
from benchmark.leaderboard.row import Row
from benchmark.report.details import anchor, describe_entry
from benchmark.report.plots import PlotFormat, Printer, styled, write_file
from benchmark.report.standings import table_plots
from benchmark.tables import one_line
from benchmark.units import percent, plural


def write_report(
    board: Board,
    path: Path,
    *,
    most_details: int | None = None,
    plots: Path | None = None,
    plot_format: PlotFormat = "png",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[str]:
    """Write the page, and its plots into the folder `plots`. Returns what the user should be warned of."""
    if path.is_dir():
        raise BenchError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    printer, digits, details = Printer(plots, plot_format), id_length(board), {}
    rows, tables = _best_first(board), []
    with styled():
        for number, table in enumerate(board.tables, 1):
            drawn = table_plots(table, f"{number}-{table.title[:40]}-{table.track}", printer)
            tables.append((table, table_grid(table, digits), list(drawn)))
        for row in (chosen := rows[:most_details]):
            details[row] = describe_entry(row, printer)
            progress(len(details), len(chosen))
    problems = [*board.problems, *(problem for each in details.values() for problem in each.problems)]
    problems += [message for row in details for message in row.results.damaged.values()]
    if len(details) < len(rows):
        shown = f"the best {len(details):,} of {len(rows):,} entries"
        problems.append(f"Only {shown} have a section. --details raises the limit.")
    problems = list(dict.fromkeys(problems))
    script = files(__package__).joinpath("page.js.jinja").read_text("utf-8")
    page = (
        _templates()
        .get_template("page.html.jinja")
        .render(
            datasets=list(dict.fromkeys(table.title for table in board.tables)),
            entries=len(rows),
            updated=max(row.entry.updated for row in rows),
            tables=tables,
            overview=overview_grids(board) if board.several_datasets else [],
            legend=legend(board),
            details=details,
            problems=problems,
            script=script,
            script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    write_file(path, page.encode(errors="backslashreplace"))
    return problems


def _best_first(board: Board) -> list[Row]:
    """Every table's first row, then every table's second, and so on."""
    placed = [(place, row) for table in board.tables for place, row in enumerate(table.rows)]
    return [row for _, row in sorted(placed, key=lambda pair: pair[0])]


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        anchor=anchor,
        base64=lambda data: b64encode(data).decode(),
        line=one_line,
        percent=percent,
        plural=plural,
    )
    return templates
