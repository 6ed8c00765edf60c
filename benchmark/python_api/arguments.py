"""Turning Python objects into the names that a command line would give: data in memory, and classes."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from benchmark.api.plugin import Plugin
from benchmark.errors import BenchError
from benchmark.folders import results_folder


def named_dataset(dataset: Any, name: str | None = None, results: Path | None = None) -> str:
    """Return what `open_dataset` calls a path, a dataset plugin's class, or data in memory."""
    if isinstance(dataset, str | os.PathLike | type | Plugin):
        return str(plain(dataset, results or results_folder()))
    from benchmark.data.readers.in_memory import as_source

    return as_source(dataset, name)


def named_suite(suite: Any, results: Path) -> Any:
    """Return a suite with a name in place of each dataset and class that it holds as an object."""
    if not isinstance(suite, Mapping | str | os.PathLike):
        raise BenchError(f"A suite is a name, a path or a dict, not {type(suite).__name__}.")

    def named(item: Any) -> Any:
        if isinstance(item, Mapping) and "plugin" in item:
            return {**item, "plugin": named_dataset(item["plugin"], item.get("name"), results)}
        return item if item is None or isinstance(item, int) else named_dataset(item, None, results)

    if isinstance(suite, Mapping) and "datasets" in suite:
        datasets = suite["datasets"]
        several = isinstance(datasets, list) or (isinstance(datasets, tuple) and not _is_pair(datasets))
        suite = {**suite, "datasets": [named(item) for item in (datasets if several else [datasets])]}
    return plain(suite, results)


def plain(value: Any, results: Path) -> Any:
    """Return settings as a YAML file would hold them. Classes and functions are saved under `results`."""
    if isinstance(value, Mapping):
        return {key: plain(item, results) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, results) for item in value]
    if isinstance(value, type | FunctionType):
        from benchmark.python_api.cell_code import save_as_plugin

        return save_as_plugin(value, results / "plugins")
    if isinstance(value, Plugin):
        name = type(value).__name__
        raise BenchError(
            f"Give the class {name}, not an instance of it. "
            f"A suite can give its options, as in {{'plugin': {name}, 'options': {{…}}}}."
        )
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _is_pair(value: tuple[Any, ...]) -> bool:
    """Tell whether a tuple holds images and their labels, and not two datasets."""
    return len(value) == 2 and hasattr(value[0], "shape") and not hasattr(value[0], "columns")
