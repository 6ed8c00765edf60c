"""Making a request from what a user types or passes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmark.api.recipe import nested
from benchmark.errors import BenchError
from benchmark.planning.planner import Request
from benchmark.registry import anchored
from benchmark.suite import Limits, Suite, find_suite, read_suite, read_yaml

SUITE_OPTIONS = ("seed", "objective")


def suite_request(name: str, command: str, models: Sequence[str] = (), **options: Any) -> Request:
    path = find_suite(name)
    return _request(read_suite(path), name, path.absolute().parent, command, models, **options)


def dataset_request(dataset: str, command: str, models: Sequence[str] = (), **options: Any) -> Request:
    listed = [anchored(name, Path()) for name in dict.fromkeys(models)]
    suite = Suite.parse({"datasets": [dataset], "models": listed}, "--model")
    return _request(suite, "", Path(), command, (), **options)


def assignments(texts: Sequence[str]) -> dict[str, Any]:
    """`key=value` pairs, with dotted keys and YAML values, as nested changes to a recipe."""
    if malformed := [text for text in texts if "=" not in text]:
        raise BenchError(f"--set takes KEY=VALUE, as in size=112, not '{malformed[0]}'.")
    pairs = (text.partition("=") for text in texts)
    return nested({key.strip(): read_yaml(value, f"--set {key}") for key, _, value in pairs})


def _request(
    suite: Suite,
    where: str,
    folder: Path,
    command: str,
    models: Sequence[str],
    recipe: Mapping[str, Any] | None = None,
    **options: Any,
) -> Request:
    given = {key: value for key, value in options.items() if value is not None}
    own = {key: given.pop(key) for key in SUITE_OPTIONS if key in given}
    checked = Suite.parse({"datasets": suite.datasets, **own}, "")
    return Request(
        suite=suite.model_copy(update={key: getattr(checked, key) for key in own}),
        where=where,
        folder=folder,
        command=command,
        only=tuple(models),
        limits=Limits.parse(given, ""),
        recipe=dict(recipe or {}),
    )
