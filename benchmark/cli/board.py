"""`bench leaderboard` and `bench compare`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from benchmark.cli.console import tell, width, write
from benchmark.cli.options import ResultsOption
from benchmark.errors import BenchError
from benchmark.folders import results_folder

if TYPE_CHECKING:
    from benchmark.leaderboard.board import Board

DatasetArgument = Annotated[str | None, typer.Argument(help="Only this dataset.")]
FoldersOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--results",
        metavar="DIR",
        help="Results folder; repeat it to merge several. Default: $BENCH_RESULTS_DIR, or ./results.",
    ),
]
ModelsOption = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="Only this model, or pattern such as 'timm:*'. Repeatable."),
]
TrackOption = Annotated[
    Literal["scratch", "pretrained"] | None,
    typer.Option("--track", metavar="TRACK", help="Only scratch, or only pretrained."),
]
MetricOption = Annotated[
    Literal["accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision"] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="The score to judge by: accuracy, balanced_accuracy, macro_f1, auc or average_precision. "
        "Default: the objective of the search.",
    ),
]
AllOption = Annotated[bool, typer.Option("--all", help="Include entries that a newer run has replaced.")]


def leaderboard(
    dataset: DatasetArgument = None,
    results: FoldersOption = None,
    kind: Annotated[
        Literal["table", "json", "csv", "markdown", "md", "latex"],
        typer.Option(
            "--format", metavar="FORMAT", help="table, json, csv, markdown, or latex for models × datasets."
        ),
    ] = "table",
    model: ModelsOption = None,
    track: TrackOption = None,
    metric: MetricOption = None,
    sort: Annotated[
        str, typer.Option(metavar="KEY", help="Order rows by a key such as top5, parameters or latency_ms.")
    ] = "rank",
    everything: AllOption = False,
    full: Annotated[bool, typer.Option("--full", help="Show every column and note in the table.")] = False,
) -> None:
    """Rank the results, with intervals and costs."""
    from benchmark.leaderboard.render.files import render

    board = chosen_board(results, dataset, model, track, metric, everything).sorted_by(sort)
    write(render(board, "markdown" if kind == "md" else kind, width(), full))
    warn(board.problems)


def compare(
    a: Annotated[str, typer.Argument(help="An entry (id, dataset/model), or the earlier results folder.")],
    b: Annotated[str, typer.Argument(help="Another entry, or the later results folder.")],
    results: ResultsOption = None,
    kind: Annotated[
        Literal["table", "json", "markdown"],
        typer.Option("--format", metavar="FORMAT", help="table, json or markdown."),
    ] = "table",
    metric: MetricOption = None,
) -> None:
    """Tell whether two entries really differ. Given two results folders, exit 1 if B is worse anywhere."""
    from benchmark.leaderboard.compare import compare_entries
    from benchmark.leaderboard.regression import changes_grid, compare_folders, is_results_folder
    from benchmark.leaderboard.render.files import as_json
    from benchmark.store.results import Results
    from benchmark.tables import Grid, as_markdown, as_text

    def drawn(grids: list[Grid]) -> str:
        return as_markdown(grids) if kind == "markdown" else as_text(grids, width())

    if not (is_results_folder(Path(a)) or is_results_folder(Path(b))):
        comparison = compare_entries(Results(results_folder(results)), a, b, metric)
        write(as_json(comparison.as_dict()) if kind == "json" else drawn(comparison.grids()))
        return
    changes, problems = compare_folders(Path(a), Path(b), metric)
    write(as_json([c.as_dict() for c in changes]) if kind == "json" else drawn([changes_grid(changes)]))
    warn(problems)
    if any(change.is_regression for change in changes):
        raise typer.Exit(1)


def show(board: Board) -> None:
    """Print a board on standard output."""
    from benchmark.leaderboard.render.files import render

    write(render(board, "table", width()))
    warn(board.problems)


def chosen_board(
    results: list[Path] | None,
    dataset: str | None,
    models: list[str] | None,
    track: TrackOption,
    metric: MetricOption,
    everything: bool,
) -> Board:
    """Load the board that a command's options ask for."""
    from benchmark.leaderboard.board import load_board

    folders = [results_folder(folder) for folder in results] if results else [results_folder()]
    for folder in folders:
        if len(folders) > 1 and not folder.is_dir():
            raise BenchError(f"There is no results folder {folder}.")
    board = load_board(folders, dataset=dataset, everything=everything, metric=metric)
    return board.narrowed(models=models or (), track=track)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        tell(f"Warning: {problem}")
