"""The work that the driver hands to a worker, and what comes back. Imports nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmark.api import Recipe, Task
from benchmark.store.records import Cost, Scores, Training

REVISION = 1
"""Part of every study's key. Raise it when a change to the training code changes results."""
TRAIN_SAMPLE = 1000
"""The training images on which a final is scored."""


@dataclass(frozen=True)
class Input:
    """A file that a job needs: `path` on the driver, and the same `key` wherever the content is the same."""

    key: str
    path: Path


@dataclass(frozen=True)
class SearchTrial:
    """Marks a job as one training of a search trial, which runs as a Tune trial."""

    entry: str
    """The entry's name, as `dataset/model`."""
    number: int
    epochs: float
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """`inputs` are named by role. Each split is prepared pixels, or for a probe its features, as .npy.

    train, validation, test: the splits. views: a probe's features of augmented training images.
    labels: an .npz of the train and validation labels; no job ever gets the test labels.
    weights: the pretrained weights. snapshot: where an interrupted training stood.
    source:<file>: a user's Python file that `plugin` or `recipe` names.
    """

    kind: Literal["measure", "features", "trial", "final"]
    plugin: str
    plugin_source: str
    options: dict[str, Any]
    task: Task
    recipe: Recipe
    inputs: dict[str, Input]
    seed: int = 0
    curve: bool = False
    """Score validation along the way, and not only at the end."""
    merge_validation: bool = False
    deploy: bool = False
    """Send the weights back."""
    views: int = 0
    """For features: extract this many augmented views, rather than each image as it is."""
    micro_batch: int | None = None
    key: str = ""
    """Identifies the job by what it computes."""
    trial: SearchTrial | None = None
    exclusive: bool = False
    """The job takes timings, so no other job may run on its machine meanwhile."""
    threads: int | None = None
    """A fixed number of threads. By default a job also borrows idle cores."""

    @property
    def batch_size(self) -> int:
        return self.recipe.batch_size


@dataclass(frozen=True, kw_only=True)
class Speed:
    """Seconds of one worker, from a short measurement."""

    setup: float
    step: float
    """The mean over the phases."""
    score: float
    """For one training or validation image."""
    test: float
    """For one test image, which is scored in float32."""
    feature: float = 0
    """For one training or validation image of a probe."""
    memory: float = 0
    """The share of a GPU's memory that a training needs."""


@dataclass(kw_only=True)
class JobResult:
    seconds: float = 0
    error: str | None = None
    diverged: bool = False
    unusable: bool = False
    """The plugin could not be loaded, which says nothing about the job's settings."""
    traceback: str | None = None
    transient: bool = False
    """The worker stalled or died, so a later run should try the job again."""
    broke_device: bool = False
    """The worker's device cannot be used again, so the worker must be replaced."""
    speed: Speed | None = None
    features: NDArray[np.float32] | None = None
    training: Training | None = None
    parameters: int | None = None
    train: Scores | None = None
    test: NDArray[np.float32] | None = None
    """Probabilities. The driver scores them."""
    cost: Cost | None = None
    weights: bytes | None = None
    backbone: bytes | None = None
    versions: dict[str, str] = field(default_factory=dict)
