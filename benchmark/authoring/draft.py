"""A model resolved just as a run would resolve it, for looking at rather than for training."""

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
    """A dataset with no images, which has only what a model may know of one."""
    facts = SimpleNamespace(
        classes=range(task.classes),
        train=range(task.train_images),
        image_size=task.image_size,
        multi_label=task.multi_label,
    )
    return cast(Dataset, facts)
