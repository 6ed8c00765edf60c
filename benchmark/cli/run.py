"""`bench run` and `bench tune`."""

import shlex
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from benchmark.cli.options import ResultsOption

STARTED = time.monotonic()
BUDGET, HARDWARE = "Budget", "Hardware"


def _budget(*names: str, **more: Any) -> Any:
    return Option(*names, rich_help_panel=BUDGET, show_default=False, **more)


def _hardware(**more: Any) -> Any:
    return Option(rich_help_panel=HARDWARE, show_default=False, **more)


def _command(is_suite: bool, argument: Any) -> Callable[..., None]:
    def command(
        what: Annotated[str, argument],
        model: Annotated[
            list[str] | None, Option(metavar="NAME", help="A model to try. Repeat it for more.")
        ] = None,
        trials: Annotated[
            int | None,
            _budget(help="Search trials for each entry, in total (20). 0 trains the recipe as it is."),
        ] = None,
        epochs: Annotated[float | None, _budget(help="Length of a full training (the recipe's).")] = None,
        seeds: Annotated[
            int | None, _budget(help="Final trainings scored on test (3). 0 only searches.")
        ] = None,
        time_limit: Annotated[
            str | None, _budget("--time", metavar="30m", help="Wall-clock budget. `none` lifts a suite's.")
        ] = None,
        no_prune: Annotated[bool, _budget("--no-prune", help="Train every trial in full.")] = False,
        seed: Annotated[int | None, Option(help="Seed of the whole run (0).")] = None,
        objective: Annotated[
            str | None, Option(metavar="NAME", help="accuracy, balanced_accuracy or macro_f1.")
        ] = None,
        changes: Annotated[
            list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the recipes: --set size=112.")
        ] = None,
        workers: Annotated[int | None, _hardware(help="Trials at a time.")] = None,
        gpus_per_trial: Annotated[float | None, _hardware(help="Share of a GPU for each trial.")] = None,
        device: Annotated[
            str | None, _hardware(metavar="NAME", help="cuda, mps or cpu (the best there is).")
        ] = None,
        address: Annotated[
            str | None, _hardware(metavar="HOST:PORT", help="An existing Ray cluster.")
        ] = None,
        dry_run: Annotated[
            bool, Option("--dry-run", help="Check everything, and print the plan and its time.")
        ] = False,
        results: ResultsOption = None,
    ) -> None:
        from benchmark.cli.board import show
        from benchmark.cli.display import display
        from benchmark.execution.allocation import Placement
        from benchmark.folders import results_folder
        from benchmark.leaderboard.board import load_board
        from benchmark.planning.request import assignments, dataset_request, suite_request
        from benchmark.runner.run import run_request

        request = (suite_request if is_suite else dataset_request)(
            what,
            shlex.join(["bench", *sys.argv[1:]]),
            model or (),
            recipe=assignments(changes or ()),
            trials=trials,
            epochs=epochs,
            seeds=seeds,
            time=time_limit,
            prune=False if no_prune else None,
            seed=seed,
            objective=objective,
        )
        where = {"workers": workers, "gpus_per_trial": gpus_per_trial, "address": address}
        placement = Placement.parse({**where, "device": device and device.lower()}, "")
        folder = results_folder(results)
        with display(dry_run) as observer:
            try:
                summary = run_request(request, placement, folder, observer, dry_run, STARTED)
            except KeyboardInterrupt:
                observer.say("Interrupted. Finished work is kept, and the same command goes on from there.")
                raise
        if not dry_run:
            show(load_board([folder], ids=summary.ids))
        raise typer.Exit(int(summary.failed))

    return command


run = _command(True, Argument(metavar="SUITE", help="A YAML file, or the name of a bundled suite."))
run.__doc__ = "Run a suite, or what is missing of it, and show its leaderboard."
tune = _command(
    False, Argument(metavar="DATASET", help="A dataset's name, or a folder, archive or table of images.")
)
tune.__doc__ = "Find the best model and settings for one dataset."
