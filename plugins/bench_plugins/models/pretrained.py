"""What the library models share: their options, and recipes for fine-tuning and for probing."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from benchmark.api import Dimension, ModelPlugin, Optimiser, Policy, Probe, Recipe, Schedule, Space, Task
from benchmark.errors import BenchError, WeightsError, describe

SMALL_IMAGES = 96
"""Below this side, images are thumbnails: they are enlarged only so far, and are not rotated."""
ENLARGED_SIZE = 112
SMALL_TASK = 4000
"""With fewer training images, the validation split is too small to choose by, so probes use folds."""


@dataclass(frozen=True)
class Expected:
    """The input that a network was pretrained on."""

    size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resizable: bool = True
    transformer: bool = False
    patch: int = 1
    smallest: int = 1


class LibraryModel(ModelPlugin):
    argument: ClassVar[str | None] = "architecture"

    architecture: str
    pretrained: bool = True
    weights_file: Path | None = None
    """A local file to use in place of the published weights."""

    @model_validator(mode="after")
    def _weights_are_wanted(self) -> Self:
        if self.weights_file and not self.pretrained:
            raise ValueError("weights_file and pretrained: false contradict each other")
        return self

    @abstractmethod
    def expected(self) -> Expected: ...

    @abstractmethod
    def download(self) -> Path: ...

    def missing_weights(self) -> str | None:
        """Return where the published weights would come from, if they are not on this machine yet."""
        return None

    def pending_download(self) -> str | None:
        source = self.missing_weights() if self.pretrained and not self.weights_file else None
        return source and f"the weights of {self.architecture} from {source}"

    def weights(self) -> Path | None:
        if self.weights_file and not os.access(self.weights_file, os.R_OK):
            raise WeightsError(f"Cannot read the weights file {self.weights_file}.")
        if self.weights_file or not self.pretrained:
            return self.weights_file
        try:
            return self.download()
        except BenchError:
            raise
        except Exception as error:
            cause = describe(error).splitlines()[0]
            raise WeightsError(
                f"The weights of {self.architecture} cannot be downloaded ({cause}). "
                "Give a local copy as the option weights_file, or set pretrained: false."
            ) from None

    def recipe(self, task: Task) -> Recipe:
        """Fine-tuning, or with `pretrained: false`, training from scratch."""
        expected = self.expected()
        small = task.image_size < SMALL_IMAGES
        size = min(expected.size, ENLARGED_SIZE if small else 224) if expected.resizable else expected.size
        lr = 1e-4 if expected.transformer else 1e-3
        epochs = min(max(round(20_000 / task.train_images), 5), 20)
        return Recipe(
            epochs=epochs if self.pretrained else 5 * epochs,
            batch_size=32 if task.train_images < 10_000 else 128,
            lr=lr if self.pretrained else 1e-3,
            dropout=0.1,
            size=max(size // expected.patch * expected.patch, expected.smallest),
            mean=expected.mean,
            std=expected.std,
            optimiser=Optimiser(name="adamw", weight_decay=0.02),
            schedule=Schedule(name="cosine", warmup=0.1),
            label_smoothing=0.1,
            clip=1 if expected.transformer else None,
            policy=Policy(shift=0.1)
            if small
            else Policy(shift=0.1, scale=0.2, rotate=10, brightness=0.2, contrast=0.2),
        )

    def space(self, recipe: Recipe) -> Space:
        space = super().space(recipe)
        if recipe.probe:
            space["lr"] = Dimension(low=recipe.lr / 20, high=recipe.lr * 10, log=True)
        return space


def as_probe(recipe: Recipe, task: Task) -> Recipe:
    """A recipe for a head on the features that `recipe`'s preprocessing gives."""
    batch = min(max(task.train_images // 8, 16), 256)
    views = round(min(max(1000 / task.train_images, 0.1), 2), 2)
    return recipe.model_copy(
        update={
            "probe": Probe(views=views, folds=5 if task.train_images < SMALL_TASK else None),
            "epochs": float(max(round(300 * batch / task.train_images), 8)),
            "batch_size": batch,
            "lr": 4e-3,
            "label_smoothing": 0.05,
            "dropout": 0.1,
            "clip": None,
            "mixed_precision": False,
        }
    )
