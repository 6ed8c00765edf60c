"""`benchmark.run`, `benchmark.tune` and `benchmark.load_leaderboard`: the commands, called from Python."""

import json
import logging
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, get_args

from benchmark.errors import BenchError, suggest
from benchmark.folders import results_folder
from benchmark.leaderboard.board import Board, load_board
from benchmark.observer import Observer
from benchmark.store.records import Objective
from benchmark.tables import one_line

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("benchmark")


class Options(TypedDict, total=False):
    """The options of `bench run` and `bench tune`."""

    models: str | Sequence[str]
    trials: int
    epochs: float
    seeds: int
    seed: int
    time: str
    prune: bool
    objective: Objective
    recipe: Mapping[str, object]
    workers: int
    gpus_per_trial: float
    device: Literal["cuda", "mps", "cpu"]
    address: str
    results: str | Path


def run(suite: str | Path, **options: Unpack[Options]) -> "DataFrame":
    """Run what is missing of a suite, and return its rows. An entry that fails is a row, not an error."""
    return _carry_out("run", str(suite), options)


def tune(dataset: str | Path, **options: Unpack[Options]) -> "DataFrame":
    """Search models and settings for one dataset, and return their rows."""
    return _carry_out("tune", str(dataset), options)


def load_leaderboard(
    dataset: str | None = None,
    *,
    results: str | Path | Sequence[str | Path] | None = None,
    metric: Objective | None = None,
    everything: bool = False,
) -> "DataFrame":
    """The rows of `bench leaderboard --format json`, from one results folder or several."""
    if metric not in (None, *get_args(Objective)):
        raise BenchError(f"There is no metric '{metric}'. {suggest(str(metric), get_args(Objective))}")
    given = [results] if isinstance(results, str | Path) else results or []
    folders = [results_folder(Path(folder)) for folder in given] or [results_folder()]
    if missing := [folder for folder in folders if len(folders) > 1 and not folder.is_dir()]:
        raise BenchError(f"There is no results folder {missing[0]}.")
    return _frame(load_board(folders, dataset=dataset, everything=everything, metric=metric))


class _Log(Observer):
    def say(self, message: str) -> None:
        log.warning("%s", one_line(message))

    def finished(self, label: str, title: str, result: str) -> None:
        level = logging.WARNING if result.startswith("failed") else logging.INFO
        log.log(level, "%s", one_line(f"{label}: {title}: {result}"))


def _carry_out(verb: str, what: str, options: Options) -> "DataFrame":
    from benchmark.api.recipe import nested
    from benchmark.execution.allocation import Placement
    from benchmark.planning.request import dataset_request, suite_request
    from benchmark.runner.run import run_request

    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise BenchError(f"There is no option '{unknown[0]}'. {suggest(unknown[0], Options.__annotations__)}")
    rest = {key: value for key, value in options.items() if value is not None}
    named, recipe, results = options.get("models") or (), options.get("recipe") or {}, options.get("results")
    models = [named] if isinstance(named, str) else list(named)
    for key in ("models", "recipe"):
        rest.pop(key, None)
    command = _command([verb, what], models, recipe, rest)
    rest.pop("results", None)
    placement = Placement.parse({key: rest.pop(key) for key in Placement.model_fields if key in rest}, "")
    make = suite_request if verb == "run" else dataset_request
    request = make(what, command, models, recipe=nested(recipe), **rest)
    folder = results_folder(Path(results) if results else None)
    summary = run_request(request, placement, folder, _Log())
    return _frame(load_board([folder], ids=summary.ids))


def _command(
    words: list[str], models: list[str], recipe: Mapping[str, object], options: Mapping[str, object]
) -> str:
    """The command line that does the same, for the records to show."""
    words = ["bench", *words, *(word for model in models for word in ("--model", model))]
    for key, value in recipe.items():
        words += ["--set", f"{key}={json.dumps(value, default=str)}"]
    for key, value in options.items():
        words += (
            ["--no-prune"] * (not value) if key == "prune" else [f"--{key.replace('_', '-')}", str(value)]
        )
    return shlex.join(words)


def _frame(board: Board) -> "DataFrame":
    from pandas import DataFrame

    for problem in board.problems:
        log.warning("%s", one_line(problem))
    return DataFrame(board.rows())
