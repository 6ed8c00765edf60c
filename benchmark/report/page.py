"""Writing the report: one HTML file that needs nothing else, and its plots as files if they are wanted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import get_args

from benchmark.destination import check_destination, write_file
from benchmark.errors import BenchError, suggest
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.render.notes import legend
from benchmark.leaderboard.render.overview import paper_grids
from benchmark.leaderboard.render.views import id_length, table_grid, threshold_grid
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.table import BoardTable
from benchmark.report.details import add_heat_maps, anchor, describe_entry, noting_damage
from benchmark.report.markup import render_page
from benchmark.report.plots import CREATOR, Plot, PlotEncoder, PlotFormat, styled
from benchmark.report.screening import screening_grid
from benchmark.report.standings import table_plots
from benchmark.tables import Grid
from benchmark.units import TRACK_NAMES

REPORT_SIGNATURE = rb"(?s)\A\s*<!doctype html>.{0,1000}<title>bench: .*?<h1>bench report</h1>"


@dataclass(frozen=True)
class TrackSection:
    """One table of the leaderboard, with its plots."""

    table: BoardTable
    grid: Grid
    thresholds: Grid | None
    plots: list[Plot]


@dataclass(frozen=True)
class DatasetSection:
    title: str
    verdict: str
    tracks: list[TrackSection]
    screening: Grid | None


def write_report(
    board: Board,
    path: Path,
    *,
    force: bool = False,
    most_details: int | None = 100,
    heat_maps: int | None = None,
    trust_plugins: bool = False,
    plots: Path | None = None,
    plot_format: PlotFormat = "png",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[str]:
    """Write the page, save its plots in the folder `plots`, and return the warnings for the user.

    The best `most_details` entries get a section. The best `heat_maps` of those get heat maps, by default as
    many as are quick to draw. Heat maps load an entry's model, which runs a local plugin file only with
    `trust_plugins`. An earlier report or plot is replaced, but any other file only with `force`.
    """
    if plot_format not in (formats := get_args(PlotFormat)):
        raise BenchError(f"Plots cannot be saved as '{plot_format}'. {suggest(plot_format, formats)}")
    check_destination(path, force, REPORT_SIGNATURE)
    encode = PlotEncoder(saved_format=plot_format if plots else None)
    rows, sections, problems = _best_first(board), {}, list(board.problems)
    with styled():
        datasets = _describe_datasets(board, encode, problems)
        for row in (chosen := rows[:most_details]):
            subject = f"{row.label} on {row.dataset}"
            sections[row] = describe_entry(row, replace(encode, prefix=anchor(row), subject=subject))
            progress(len(sections), len(chosen))
    saved = {plots / name: content for name, content in encode.files.items()} if plots else {}
    for file in saved:
        check_destination(file, force, CREATOR.encode())
    add_heat_maps(list(sections.values()), heat_maps, trust_plugins)
    for row, section in sections.items():
        problems += [*section.problems, *row.results.damaged.values()]
    if len(sections) < len(rows):
        shown = f"the best {len(sections):,} of {len(rows):,} entries"
        problems.append(f"Only {shown} have a section. --details raises the limit.")
    problems = list(dict.fromkeys(problems))
    page = render_page(
        datasets=datasets,
        entries=len(rows),
        updated=max((row.entry.updated for row in rows), default=None),
        overview=paper_grids(board) if board.several_datasets else [],
        legend=legend(board),
        sections=sections,
        anchors={row.entry.id: anchor(row) for row in sections},
        problems=problems,
    )
    for file, content in saved.items():
        write_file(file, content, force, CREATOR.encode())
    write_file(path, page.encode(errors="backslashreplace"), force, REPORT_SIGNATURE)
    return problems


def _describe_datasets(board: Board, encode: PlotEncoder, problems: list[str]) -> list[DatasetSection]:
    digits, datasets = id_length(board), []
    for title, numbered in groupby(enumerate(board.tables, 1), lambda pair: pair[1].title):
        tracks, screening = [], None
        for number, table in numbered:
            prefix, subject = f"{number}-{title[:40]}-{table.track}", f"{title}, {TRACK_NAMES[table.track]}"
            drawn = list(table_plots(table, replace(encode, prefix=prefix, subject=subject)))
            tracks.append(TrackSection(table, table_grid(table, digits), threshold_grid(table), drawn))
        with noting_damage(problems):
            screening = screening_grid([row for track in tracks for row in track.table.rows])
        datasets.append(DatasetSection(title, board.verdicts[title], tracks, screening))
    return datasets


def _best_first(board: Board) -> list[BoardRow]:
    """Return the recommended rows, then every table's first row, then every table's second, and so on."""
    placed = [(place, row) for table in board.tables for place, row in enumerate(table.rows)]
    return [row for _, row in sorted(placed, key=lambda pair: (not pair[1].recommended, pair[0]))]
