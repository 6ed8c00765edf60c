"""The kinds of work that a job can hold. They are plain data, and this module imports nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.api import Recipe, Task
from benchmark.metrics.targets import Target
from benchmark.store.keys import key_of
from benchmark.store.records import Objective

Indices = NDArray[np.int64]
"""Rows of a dataset's table, which are also the rows of its prepared array."""

REVISION = 2
"""Part of the key of every study and every file of features. Raise it when a change alters their results."""
TRAIN_SAMPLE = 1000
"""The number of training images on which a final is scored."""


@dataclass(frozen=True)
class Input:
    """A file that a job reads. `path` is on the driver's machine, and `key` stands for its content."""

    key: str
    path: Path


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model plugin with every setting decided, and the files that a worker needs to build it."""

    plugin: str
    plugin_source: str
    options: dict[str, Any]
    task: Task
    recipe: Recipe
    weights: Input | None = None
    sources: dict[str, tuple[Input, ...]] = field(default_factory=dict)
    """For each local Python file that the model names: that file, and then the files that it imports."""
    network_key: str = ""
    """The same for any two models whose networks are the same before training."""

    @property
    def backbone_key(self) -> str:
        """Identifies the frozen network of a probe."""
        return key_of(self.network_key, self.recipe.size)


@dataclass(frozen=True)
class LabelledRows:
    """Training or validation images. No job is ever given the labels of test images."""

    indices: Indices
    labels: NDArray[Any]

    def __len__(self) -> int:
        return len(self.indices)

    def __add__(self, other: LabelledRows) -> LabelledRows:
        return LabelledRows(
            np.concatenate([self.indices, other.indices]), np.concatenate([self.labels, other.labels])
        )


@dataclass(frozen=True, kw_only=True)
class Extract:
    """Run a frozen backbone over some images. The job's output is a file of features."""

    model: ModelSpec
    pixels: Input
    rows: Indices
    exact: bool = False
    """Keep to float32, so that `bench predict` reproduces the features on any device."""
    view_seed: int | None = None
    """If it is set, the images are augmented first."""


@dataclass(frozen=True, kw_only=True)
class BackboneFeatures:
    """The files of features that one backbone gave."""

    model: ModelSpec
    train: tuple[Input, ...]
    """They cover the validation images too."""
    views: tuple[Input, ...] = ()
    test: tuple[Input, ...] = ()
    send_weights: bool = False
    """Return the backbone's weights, because the results folder does not have them yet."""


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Fit a model, and return its logits for held-out images. Subclasses say how it is fitted."""

    target: Target


@dataclass(frozen=True, kw_only=True)
class FitEnsemble(Fit):
    """Weight finished models by their logits for the held-out images `rows`."""

    members: NDArray[np.float32]
    """The logits, as members × images × classes."""
    rows: LabelledRows
    groups: Indices
    objective: Objective


@dataclass(frozen=True, kw_only=True)
class Train(Fit):
    """Fit a model with the training loop."""

    model: ModelSpec
    train: LabelledRows
    validation: LabelledRows | None
    seed: int = 0
    curve: bool = False
    """Score the validation images along the way, and not only at the end."""
    test: Indices | None = None
    """Set for a final, which also returns its logits for these images and what it cost."""
    deploy: bool = False
    """Return the trained weights."""


@dataclass(frozen=True, kw_only=True)
class FitNetwork(Train):
    """Train the whole network on the images."""

    pixels: Input


@dataclass(frozen=True, kw_only=True)
class FitHead(Train):
    """Train a linear head on the cached features of one or more frozen backbones."""

    backbones: tuple[BackboneFeatures, ...]
    folds: Indices | None = None
    """A fold for each image of `train`. Each fold is then held out in turn, as well as `validation`."""


@dataclass(frozen=True)
class Measure:
    """Time a few steps of a fit, to estimate how long all of it would take."""

    fit: Train


@dataclass(frozen=True, kw_only=True)
class Screen:
    """Score combinations of backbones by cross-validated ridge regression on their features."""

    backbones: tuple[BackboneFeatures, ...]
    combinations: tuple[tuple[int, ...], ...]
    """Each lists positions in `backbones`."""
    rows: LabelledRows
    groups: Indices
    """Each group of `rows` is left out in turn."""
    target: Target
    objective: Objective


@dataclass(frozen=True, kw_only=True)
class ExportOnnx:
    """Convert a model to ONNX for timing. The job's output is empty if that cannot be done."""

    models: tuple[ModelSpec, ...]
    """One network, or a probe's backbones."""
    side: int
    """The side of the input pixels."""


@dataclass(frozen=True, kw_only=True)
class TimeModel:
    """Time a model on one image."""

    export: ExportOnnx
    onnx: Input | None


Work = Extract | Train | Measure | Screen | ExportOnnx | TimeModel
