"""`bench report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from benchmark.cli.board import (
    AllOption,
    DatasetArgument,
    FoldersOption,
    MetricOption,
    ModelsOption,
    TrackOption,
    chosen_board,
    warn,
)
from benchmark.cli.console import printable, tell, write
from benchmark.folders import results_folder


def report(
    dataset: DatasetArgument = None,
    results: FoldersOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: report.html in the results folder."),
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save each plot here.")] = None,
    plot_format: Annotated[Literal["png", "svg"], typer.Option(help="Of the saved plots.")] = "png",
    details: Annotated[
        int, typer.Option(min=0, metavar="N", help="Give at most this many entries a section, best first.")
    ] = 100,
    model: ModelsOption = None,
    track: TrackOption = None,
    metric: MetricOption = None,
    everything: AllOption = False,
) -> None:
    """Write one HTML page with the leaderboard, and each entry's curves, mistakes and search."""
    board = chosen_board(results, dataset, model, track, metric, everything)
    from benchmark.report.page import write_report

    def progress(done: int, total: int) -> None:
        if done % 10 == 0 and done < total:
            tell(f"Drawn {done} of {total} entries.")

    path = output.expanduser() if output else results_folder(results[0] if results else None) / "report.html"
    folder = plots.expanduser() if plots else None
    warn(
        write_report(
            board, path, most_details=details, plots=folder, plot_format=plot_format, progress=progress
        )
    )
    write(printable(f"{path}\n"))
