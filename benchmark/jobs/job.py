"""A job, which the driver hands to a worker, and its result. This module imports nothing heavy."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmark.jobs.work import Indices, Input, Measure, Train, Work
from benchmark.store.records import Cost, Scores, Training

__all__ = ["Input", "Job", "JobResult", "SearchTrial"]

Floats = NDArray[np.float32]
USUAL_BATCH_SIZE = 64


@dataclass(frozen=True)
class SearchTrial:
    """Marks a job as one training of a search trial, which runs as a Tune trial."""

    entry: str
    """The entry's name, as `dataset/model`."""
    number: int
    epochs: float
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """A piece of work, with what the scheduler and the pool need to know about it."""

    key: str
    """Identifies the job by what it computes, so that two entries that need it share one run of it."""
    work: Work
    title: str = ""
    inputs: dict[str, Input] = field(default_factory=dict)
    """The files that `work` names, by key, and the `snapshot` to resume from if there is one."""
    needs: tuple[Job, ...] = field(default=(), repr=False)
    """The jobs whose outputs this one reads."""
    output: Input | None = None
    """The file in the cache that the driver saves the result's `output` to."""
    snapshot: Path | None = None
    """Where the driver keeps the job's latest snapshot."""
    seconds: float = 0
    """The estimated time for one worker, or 0 if there is no estimate."""
    trial: SearchTrial | None = None
    exclusive: bool = False
    """The job takes timings, so no other job may run on its machine meanwhile."""
    threads: int | None = None
    """A fixed number of threads. By default a job also borrows idle cores."""
    micro_batch: int | None = None

    @property
    def batch_size(self) -> int:
        work = self.work.fit if isinstance(self.work, Measure) else self.work
        return (
            min(work.model.recipe.batch_size, len(work.train))
            if isinstance(work, Train)
            else USUAL_BATCH_SIZE
        )


def make_job(key: str, work: Work, title: str, **more: Any) -> Job:
    """Return a job whose inputs are the files that `work` names."""
    return Job(
        key=key, work=work, title=title, inputs={file.key: file for file in files_named_by(work)}, **more
    )


def files_named_by(value: Any) -> Iterator[Input]:
    """Yield every `Input` in a piece of work."""
    if isinstance(value, Input):
        yield value
    elif is_dataclass(value):
        yield from files_named_by([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from files_named_by(item)


@dataclass(frozen=True, kw_only=True)
class Speed:
    """How many seconds one worker takes for the parts of a fit."""

    setup: float
    step: float
    """The mean over the phases."""
    score: float
    """For one training or validation image."""
    test: float
    """For one test image, which is scored in float32."""
    memory: float = 0
    """The share of a GPU's memory that a training needs."""


@dataclass(frozen=True)
class HeldOut:
    """A model's logits for images that it did not train on."""

    indices: Indices
    logits: Floats


@dataclass(frozen=True)
class Embeddings:
    """The inputs of a model's last layer for a sample of the training images."""

    indices: Indices
    values: Floats


@dataclass(frozen=True, kw_only=True)
class RidgeScore:
    """How well one combination of backbones did in a `Screen` job, with its best settings."""

    combination: tuple[int, ...]
    value: float
    """The objective."""
    loss: float
    """The calibrated log loss, which is far less noisy than the objective."""
    penalty: float
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Latency:
    milliseconds: float
    threads: int
    runtime: Literal["onnxruntime", "torch"]


@dataclass(kw_only=True, eq=False)
class JobResult:
    """What a job returns: either an `error`, or the fields that its kind of work fills."""

    seconds: float = 0
    processor_seconds: float = 0
    error: str | None = None
    traceback: str | None = None
    diverged: bool = False
    unusable: bool = False
    """The plugin could not be loaded, which says nothing about the job's settings."""
    transient: bool = False
    """The worker stalled or died, so a later run should try the job again."""
    broke_device: bool = False
    """The worker's device cannot be used again, so the worker must be replaced."""
    output: bytes | None = None
    speed: Speed | None = None
    ridge_scores: list[RidgeScore] = field(default_factory=list)
    latency: Latency | None = None
    training: Training | None = None
    held_out: HeldOut | None = None
    member_weights: list[float] = field(default_factory=list)
    parameters: int | None = None
    train: Scores | None = None
    test: Floats | None = None
    """Logits. The driver scores them."""
    embeddings: Embeddings | None = None
    cost: Cost | None = None
    weights: bytes | None = None
    backbones: dict[str, bytes] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
