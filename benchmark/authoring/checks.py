"""The contract checks, for `bench check` and for the tests of a plugin's author."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from benchmark import registry
from benchmark.api import ModelPlugin, Task
from benchmark.api.plugin import Plugin
from benchmark.authoring.dataset_contract import dataset_findings
from benchmark.authoring.findings import Finding
from benchmark.data.dataset import check_source
from benchmark.errors import BrokenPluginError, DataError, PluginError, describe, suggest
from benchmark.registry import Kind


def check_model(name: str, options: Mapping[str, Any] | None = None, task: Task | None = None) -> None:
    """Raise a `PluginError` that lists every check the model fails. `task` replaces the usual three."""
    _insist(name, findings("model", name, options or {}, task))


def check_dataset(name: str, options: Mapping[str, Any] | None = None) -> None:
    """Raise a `PluginError` that lists every check the dataset fails."""
    _insist(name, findings("dataset", name, options or {}))


def findings(
    kind: Kind | None, name: str, options: Mapping[str, Any], task: Task | None = None
) -> Iterator[Finding]:
    """Yield the outcome of each check. A wrong name or option raises an error instead."""
    try:
        kind = kind or _kind_of(name)
        (registry.load_model if kind == "model" else check_source)(name, options)
    except BrokenPluginError as error:
        yield Finding("it loads", False, describe(error))
        return
    if kind == "dataset":
        yield from dataset_findings(name, options)
    else:
        from benchmark.authoring.model_contract import model_findings  # Only models need torch.

        yield from model_findings(name, options, task)


def _kind_of(name: str) -> Kind:
    if registry.local_file(name):
        return "model" if issubclass(registry.local_class(name, Plugin), ModelPlugin) else "dataset"
    short, models, datasets = (
        name.partition(":")[0],
        registry.installed("model"),
        registry.installed("dataset"),
    )
    if short in models and short in datasets:
        raise PluginError(f"'{short}' is both a model and a dataset. Say which with --kind.")
    if short in models or short in datasets:
        return "model" if short in models else "dataset"
    with suppress(DataError):
        check_source(name)
        return "dataset"
    raise PluginError(
        f"'{name}' is neither an installed plugin nor a path. {suggest(short, models | datasets)}"
    )


def _insist(name: str, found: Iterable[Finding]) -> None:
    if failures := [f"- {finding.check}: {finding.detail}" for finding in found if not finding.passed]:
        raise PluginError("\n".join([f"'{name}' fails these checks:", *failures]))
