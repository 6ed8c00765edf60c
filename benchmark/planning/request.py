"""Turning what a user types or passes into a checked request."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchmark.api.recipe import merged, nested
from benchmark.errors import BenchError, suggest
from benchmark.execution.allocation import Placement
from benchmark.folders import results_folder
from benchmark.registry import anchored
from benchmark.suite import Limits, ModelItem, Suite, find_suite, parse_suite, read_suite

Verb = Literal["run", "tune"]

DEFAULT_LIMITS = {"trials": 20, "seeds": 3, "prune": True, "refit": True}
SUITE_OPTIONS = (
    "seed", "objective", "folds", "positive", "recall", "false_alarms", "max_latency", "max_size",
    "candidates",
)  # fmt: skip
DATASET_OPTIONS = ("columns", "images", "exclude", "label_pattern", "bands")
OPTIONS = (
    "models", "datasets", "recipe", "results", "log", "dry_run",
    *Limits.model_fields, *Placement.model_fields, *SUITE_OPTIONS, *DATASET_OPTIONS,
)  # fmt: skip
_FLAGS = {
    "models": "model",
    "datasets": "dataset",
    "candidates": "candidate",
    "columns": "column",
    "recipe": "set",
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """A suite, and what the command adds to it."""

    verb: Verb
    what: str | None
    """The command's argument, or `None` for a suite that was given as a dict."""
    options: dict[str, Any]
    """The options that were given, by their names in Python."""
    suite: Suite
    where: str
    """What messages call the suite."""
    folder: Path
    """What the suite's relative paths start from."""
    command: str
    results: Path
    placement: Placement = field(default_factory=Placement)
    limits: Limits = field(default_factory=Limits)
    recipe: dict[str, Any] = field(default_factory=dict)

    @property
    def dry_run(self) -> bool:
        return bool(self.options.get("dry_run"))

    def names(self, option: str) -> list[str]:
        """Return the values of a repeatable option."""
        return _listed(self.options.get(option))

    def given_limits(self, gpu: bool, model: ModelItem | None = None) -> dict[str, Any]:
        """Return the user's limits. An option wins over a model's budget, and that over the suite's."""
        own = model.budget.on(gpu) if model else {}
        return self.suite.budget.on(gpu) | own | self.limits.model_dump(exclude_none=True)

    def command_with(self, changes: Mapping[str, Any]) -> str | None:
        """Return the command with other options, and without those that only say where it runs."""
        if self.what is None:
            return None
        places = ("results", "log", *Placement.model_fields)
        options = {key: value for key, value in self.options.items() if key not in places}
        what = os.path.abspath(self.what) if os.path.exists(self.what) else self.what  # noqa: PTH100, PTH110
        options = {key: value for key, value in (options | dict(changes)).items() if value is not None}
        return command_line(self.verb, what, options)


def make_request(
    verb: Verb, what: str | Path | Mapping[str, Any], options: Mapping[str, Any], command: str | None = None
) -> Request:
    """Check the options of `run` or `tune`. `what` is a dataset, or a suite, which may be a dict."""
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise BenchError(f"There is no option '{unknown[0]}'. {suggest(unknown[0], OPTIONS)}")
    given = {key: value for key, value in options.items() if value is not None and value not in ([], (), {})}
    name = None if isinstance(what, Mapping) else str(what)
    if name is None:
        suite, where, folder = parse_suite(what, "the suite"), "the suite", Path()
    elif verb == "run":
        path = find_suite(name)
        suite, where, folder = read_suite(path), name, path.absolute().parent
    else:
        models = [anchored(model, Path()) for model in dict.fromkeys(_listed(given.get("models")))]
        suite, where, folder = Suite.parse({"datasets": [name], "models": models}, "--model"), "", Path()

    def among(names: Any) -> dict[str, Any]:
        return {key: given[key] for key in names if key in given}

    if "images" in given and Path(given["images"]).expanduser().exists():
        given["images"] = str(Path(given["images"]).expanduser().absolute())
    if "candidates" in given:
        given["candidates"] = [anchored(model, Path()) for model in _listed(given["candidates"])]
    own = Suite.parse({"datasets": suite.datasets, **among(SUITE_OPTIONS)}, "")
    changes = {key: getattr(own, key) for key in among(SUITE_OPTIONS)}
    if (own.recall, own.false_alarms) != (
        None,
        None,
    ):  # Either replaces the suite's way of setting the threshold.
        changes |= {"recall": own.recall, "false_alarms": own.false_alarms}
    reading = among(DATASET_OPTIONS)
    changes["datasets"] = tuple(
        d.model_copy(update={"options": merged(d.options, reading)}) for d in suite.datasets
    )
    return Request(
        verb=verb,
        what=name,
        options=given,
        suite=suite.model_copy(update=changes),
        where=where,
        folder=folder,
        command=command or command_line(verb, name or "SUITE", given),
        results=results_folder(Path(given["results"]) if "results" in given else None),
        placement=Placement.parse(among(Placement.model_fields), ""),
        limits=Limits.parse(among(Limits.model_fields), ""),
        recipe=nested(given.get("recipe", {})),
    )


def command_line(verb: Verb, what: str, options: Mapping[str, Any]) -> str:
    """Return the shell command that does what these Python options do."""
    words = ["bench", verb, what]
    for key, value in options.items():
        flag = _FLAGS.get(key, key.replace("_", "-"))
        if isinstance(value, bool):
            words += [f"--{flag}"] * value if key == "dry_run" else [f"--no-{flag}"] * (not value)
            continue
        if key == "recipe":
            value = [
                f"{name}={json.dumps(item, default=str, separators=(',', ':'))}"
                for name, item in value.items()
            ]
        elif key == "columns":
            value = [f"{part}={name}" for part, name in value.items()]
        elif key == "bands":
            value = ",".join(_listed(value))
        words += [word for item in _listed(value) for word in (f"--{flag}", item)]
    return shlex.join(words)


def _listed(value: Any) -> list[str]:
    return (
        [str(item) for item in value]
        if isinstance(value, list | tuple)
        else [str(value)] * (value is not None)
    )
