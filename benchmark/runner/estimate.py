"""How long work will take, given the measured speed of its parts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from benchmark.api import Recipe
from benchmark.execution.allocation import Allocation
from benchmark.jobs.job import Speed
from benchmark.jobs.work import TRAIN_SAMPLE
from benchmark.training.optim.schedule import CURVE_POINTS, Timeline

JOB_SECONDS = 0.03
"""The time that a job spends on its way to a worker and into the records."""
FINAL_SECONDS = 0.4
"""The time to count a final's cost and to store it."""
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
    features: Mapping[str, float] = field(default_factory=dict)
    """The part of `fixed` that extracts features, by job. Other entries may need the same jobs."""


@dataclass(frozen=True)
class FitSize:
    """How many images a fit trains on, validates on and is tested on. Only a final has `test`."""

    train: int
    validation: int
    test: int | None = None


def wall_seconds(loads: Iterable[Load], allocation: Allocation) -> float:
    """Return how long the workers together need for these loads."""
    loads = list(loads)
    features = {key: seconds for load in loads for key, seconds in load.features.items()}
    total = sum(load.total - sum(load.features.values()) for load in loads) + sum(features.values())
    longest = max((load.path for load in loads), default=0)
    # The longest chain gets more cores only once the other workers have run out of work.
    shared = min(longest, (total - longest) / max(allocation.throughput - 1, 1))
    return max(total / allocation.throughput, shared + (longest - shared) / allocation.lone_speed)


def fit_seconds(recipe: Recipe, speed: Speed, epochs: float, size: FitSize, curve: bool) -> float:
    """Return one worker's time for one training of `epochs`."""
    if recipe.stopping and recipe.stopping.patience:
        epochs = min(epochs, max(EARLY_STOP_SHARE * epochs, EARLY_STOP_PATIENCES * recipe.stopping.patience))
    steps = max(1, epochs * Timeline(recipe, size.train).epoch_steps)
    scorings = min(CURVE_POINTS, max(math.ceil(epochs), len(recipe.phases))) if curve else 1
    if recipe.needs_validation:
        scorings = math.ceil(epochs)
    seconds = JOB_SECONDS + speed.setup + steps * speed.step + scorings * size.validation * speed.score
    if size.test is not None:
        seconds += FINAL_SECONDS + size.test * speed.test + min(size.train, TRAIN_SAMPLE) * speed.score
    return seconds
