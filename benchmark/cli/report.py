"""`bench report`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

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
        Option("--output", "-o", metavar="FILE", help="Default: report.html in the results folder."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Also replace files that are not a report's own.")] = False,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Also save each plot here.")] = None,
    plot_format: Annotated[Literal["png", "svg", "pdf"], Option(help="The saved plots' format.")] = "png",
    details: Annotated[
        int, Option(min=0, metavar="N", help="Give at most this many entries a section, best first.")
    ] = 100,
    heat_maps: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Explain the mistakes of the best N entries. Default: those that are quick.",
        ),
    ] = None,
    trust_plugins: Annotated[
        bool, Option("--trust-plugins", help="Run the local .py files that the results name, for heat maps.")
    ] = False,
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
    problems = write_report(
        board,
        path,
        force=force,
        most_details=details,
        heat_maps=heat_maps,
        trust_plugins=trust_plugins,
        plots=plots.expanduser() if plots else None,
        plot_format=plot_format,
        progress=progress,
    )
    warn(problems)
    write(printable(f"{path}\n"))
