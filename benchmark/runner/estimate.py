"""How long work will take, from a measured speed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from benchmark.execution.allocation import Allocation
from benchmark.jobs.job import TRAIN_SAMPLE, Speed
from benchmark.planning.entry_spec import EntrySpec
from benchmark.training.optim.schedule import CURVE_POINTS, Timeline

JOB_SECONDS = 0.05
"""For the way through Tune and the records."""
FINAL_SECONDS = 0.4
"""For measuring and storing a final."""
EARLY_STOP_SHARE, EARLY_STOP_PATIENCES = 0.6, 4
"""With early stopping, a training is expected to run this share of its length or this many patiences."""


@dataclass(frozen=True)
class Load:
    """An entry's outstanding work, in seconds of one worker."""

    total: float = 0
    path: float = 0
    """The longest chain of jobs that wait for each other."""
    fixed: float = 0
    """The part that no smaller budget avoids."""


def wall_seconds(loads: Iterable[Load], allocation: Allocation) -> float:
    loads = list(loads)
    total, longest = sum(load.total for load in loads), max((load.path for load in loads), default=0)
    # The longest chain gets more cores only once the other workers have run out of work.
    shared = min(longest, (total - longest) / max(allocation.throughput - 1, 1))
    return max(total / allocation.throughput, shared + (longest - shared) / allocation.lone_speed)


def merges_validation(spec: EntrySpec) -> bool:
    """Whether finals take back the validation images."""
    dataset = spec.dataset
    known = dataset.validation.labels.max() < len(dataset.classes)
    return bool(dataset.validation_carved and known and not spec.default.recipe.needs_validation)


def training_seconds(spec: EntrySpec, speed: Speed, epochs: float, full: bool, final: bool = False) -> float:
    recipe, dataset = spec.default.recipe, spec.dataset
    merged = final and merges_validation(spec)
    images = len(dataset.train) + len(dataset.validation) * merged
    if recipe.stopping and recipe.stopping.patience:
        epochs = min(epochs, max(EARLY_STOP_SHARE * epochs, EARLY_STOP_PATIENCES * recipe.stopping.patience))
    steps = max(1, epochs * Timeline(recipe, images).epoch_steps)
    stretches = max(math.ceil(epochs), len(recipe.phases))
    scorings = min(CURVE_POINTS, stretches) if full else 1
    if recipe.needs_validation:
        scorings = math.ceil(epochs)
    scored = 0 if merged else scorings * len(dataset.validation)
    seconds = JOB_SECONDS + speed.setup + steps * speed.step + scored * speed.score
    if final:
        tested = 0 if recipe.probe else len(dataset.test) * speed.test
        seconds += FINAL_SECONDS + tested + min(images, TRAIN_SAMPLE) * speed.score
    return seconds


def feature_seconds(spec: EntrySpec, speed: Speed, role: str, views: int) -> float:
    images = views or len(getattr(spec.dataset, role))
    return JOB_SECONDS + images * (speed.test if role == "test" else speed.feature)
