"""Resolving a model as a run would, so that it can be checked or drawn without being trained."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

from benchmark.api import Task
from benchmark.data.dataset import Dataset
from benchmark.planning.entry_spec import EntrySpec, Problem


def draft(dataset: Dataset, model: str, options: Mapping[str, Any], recipe: Mapping[str, Any]) -> EntrySpec:
    changes = ((recipe, "recipe"),)
    return EntrySpec(
        problem=Problem(dataset=dataset),
        name=model,
        plugin=model,
        options=dict(options),
        changes=changes,
        where=model,
    )


def imagined(task: Task) -> Dataset:
    """Return a stand-in for a dataset, with the facts of `task` and no images."""
    facts = SimpleNamespace(
        classes=range(task.classes),
        train=range(task.train_images),
        image_size=task.image_size,
        multi_label=task.multi_label,
    )
    return cast(Dataset, facts)
