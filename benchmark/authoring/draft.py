"""A model resolved just as a run would resolve it, for looking at rather than for training."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from benchmark.api import Task
from benchmark.data.dataset import Dataset
from benchmark.planning.entry_spec import EntrySpec
from benchmark.registry import anchored


def draft(dataset: Dataset, model: str, options: Mapping[str, Any], recipe: Mapping[str, Any]) -> EntrySpec:
    return EntrySpec(
        dataset=dataset,
        dataset_name="",
        dataset_options={},
        name=model,
        plugin=anchored(model, Path()),
        options=dict(options),
        changes=((recipe, "recipe"),),
        search={},
        objective="accuracy",
        prune=True,
        seed=0,
        folder=Path(),
        where=model,
    )


def imagined(task: Task) -> Dataset:
    """A dataset with no images, which has only what a model may know of one."""
    facts = SimpleNamespace(
        classes=range(task.classes), train=range(task.train_images), image_size=task.image_size
    )
    return cast(Dataset, facts)
