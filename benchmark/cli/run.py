"""`bench run` and `bench tune`."""

import shlex
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from benchmark.cli.dataset_options import (
    BandsOption,
    ColumnOption,
    ExcludeOption,
    ImagesOption,
    LabelPatternOption,
    dataset_options,
)
from benchmark.cli.options import ResultsOption
from benchmark.text import key_values

STARTED = time.monotonic()
Texts = list[str] | None


def _in_panel(panel: str) -> Callable[..., Any]:
    def option(name: str, metavar: str | None, text: str) -> Any:
        return Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)

    return option


_models, _budget, _question, _hardware = map(_in_panel, ("Models", "Budget", "The question", "Hardware"))


def _command(verb: Literal["run", "tune"], argument: Any, hidden: bool) -> Callable[..., None]:
    def command(
        what: Annotated[str, argument],
        model: Annotated[
            Texts, _models("--model", "NAME", "A model to tune. Repeatable. Without it, bench chooses.")
        ] = None,
        candidate: Annotated[
            Texts, _models("--candidate", "NAME", "A further model for bench to screen. Repeatable.")
        ] = None,
        changes: Annotated[
            Texts, _models("--set", "KEY=VALUE", "Change the recipes, as in size=112. Repeatable.")
        ] = None,
        max_latency: Annotated[
            str | None, _models("--max-latency", "5ms", "Recommend no slower model than this.")
        ] = None,
        max_size: Annotated[
            str | None, _models("--max-size", "20MB", "Recommend no larger model than this.")
        ] = None,
        time_limit: Annotated[
            str | None, _budget("--time", "30m", "A limit for the whole command, or none.")
        ] = None,
        trials: Annotated[
            int | None,
            _budget("--trials", "N", "Search trials for each entry (20). 0 trains the recipe as it is."),
        ] = None,
        epochs: Annotated[
            float | None, _budget("--epochs", "N", "The length of a full training (the recipe's).")
        ] = None,
        seeds: Annotated[
            int | None, _budget("--seeds", "N", "Final trainings, scored on test (3). 0 only searches.")
        ] = None,
        no_prune: Annotated[bool, _budget("--no-prune", None, "Train every trial in full.")] = False,
        no_refit: Annotated[
            bool, _budget("--no-refit", None, "Keep the validation images out of the finals.")
        ] = False,
        objective: Annotated[
            str | None,
            _question(
                "--objective", "NAME", "accuracy, balanced_accuracy, macro_f1, auc or average_precision."
            ),
        ] = None,
        folds: Annotated[
            int | None, _question("--folds", "K", "Test every image once, by cross-validation.")
        ] = None,
        positive: Annotated[
            Texts, _question("--positive", "CLASS", "A class that counts as yes. Repeatable.")
        ] = None,
        recall: Annotated[
            str | None, _question("--recall", "95%", "Set the threshold to catch this share of yeses.")
        ] = None,
        false_alarms: Annotated[
            str | None, _question("--false-alarms", "5%", "Set the threshold to flag this share of noes.")
        ] = None,
        column: ColumnOption = None,
        images: ImagesOption = None,
        exclude: ExcludeOption = None,
        label_pattern: LabelPatternOption = None,
        bands: BandsOption = None,
        workers: Annotated[int | None, _hardware("--workers", "N", "How many jobs run at a time.")] = None,
        gpus_per_trial: Annotated[
            float | None, _hardware("--gpus-per-trial", "SHARE", "Each trial's share of a GPU.")
        ] = None,
        device: Annotated[
            str | None, _hardware("--device", "NAME", "cuda, mps or cpu (the best there is).")
        ] = None,
        address: Annotated[
            str | None, _hardware("--address", "HOST:PORT", "An existing Ray cluster.")
        ] = None,
        dataset: Annotated[
            Texts, Option(metavar="NAME", hidden=hidden, help="Only this dataset of the suite. Repeatable.")
        ] = None,
        seed: Annotated[int | None, Option(metavar="N", help="The seed of the whole run (0).")] = None,
        log: Annotated[
            Texts, Option(metavar="NAME", help="Also log trials to tensorboard or mlflow. Repeatable.")
        ] = None,
        dry_run: Annotated[
            bool, Option("--dry-run", help="Check everything, and print the plan and its time.")
        ] = False,
        results: ResultsOption = None,
    ) -> None:
        from benchmark.cli.board import show
        from benchmark.cli.display import display
        from benchmark.leaderboard.board import load_board
        from benchmark.planning.request import make_request
        from benchmark.runner.run import run_request
        from benchmark.suite import read_yaml

        settings = key_values(changes or (), "--set", "size=112")
        options = {
            "models": model,
            "candidates": candidate,
            "datasets": dataset,
            "recipe": {key: read_yaml(value, f"--set {key}") for key, value in settings.items()},
            "max_latency": max_latency,
            "max_size": max_size,
            "time": time_limit,
            "trials": trials,
            "epochs": epochs,
            "seeds": seeds,
            "prune": False if no_prune else None,
            "refit": False if no_refit else None,
            "objective": objective,
            "folds": folds,
            "positive": positive,
            "recall": recall,
            "false_alarms": false_alarms,
            **dataset_options(column, images, exclude, label_pattern, bands),
            "workers": workers,
            "gpus_per_trial": gpus_per_trial,
            "device": device and device.lower(),
            "address": address,
            "seed": seed,
            "log": log,
            "dry_run": dry_run or None,
            "results": results,
        }
        request = make_request(verb, what, options, shlex.join(["bench", *sys.argv[1:]]))
        with display(dry_run) as observer:
            try:
                summary = run_request(request, observer, started=STARTED)
            except KeyboardInterrupt:
                observer.say("Interrupted. Finished work is kept, and the same command goes on from there.")
                raise
        if summary.ids:
            show(load_board([request.results], ids=summary.ids))
        raise typer.Exit(int(summary.failed))

    return command


run = _command(
    "run", Argument(metavar="SUITE", help="A YAML file, or the name of a bundled suite."), hidden=False
)
run.__doc__ = "Run a suite, or what is missing of it, and show its leaderboard."
tune = _command(
    "tune",
    Argument(metavar="DATASET", help="A dataset's name, or a folder, archive or table of images."),
    hidden=True,
)
tune.__doc__ = "Find the best model and settings for one dataset."
