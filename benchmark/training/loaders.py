"""Turning prepared arrays into a network's inputs. The loop sees only the `Loader` interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from benchmark.api import Recipe
from benchmark.training.augment.batched import augmented
from benchmark.training.networks import Normaliser, as_floats, resized

if TYPE_CHECKING:
    from benchmark.training.augment.pipelines import Pipeline

RESIDENT_SHARE = 0.25
"""An array is kept on a GPU if it takes less than this share of the free memory."""


@lru_cache(maxsize=6)
def _array(path: Path, device: torch.device) -> Tensor:
    # Copy-on-write, because PyTorch has no read-only tensors. Nothing writes, so workers share the pages.
    array = torch.from_numpy(np.load(path, mmap_mode="c"))
    if device.type == "cuda" and array.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
        return array.to(device)
    return array


class Rows:
    """Several prepared arrays read as one, without copying them."""

    def __init__(self, paths: Sequence[Path], device: torch.device) -> None:
        self.parts = [_array(path, device) for path in paths]
        self.device = device

    def __len__(self) -> int:
        return sum(len(part) for part in self.parts)

    def take(self, indices: Tensor) -> Tensor:
        """The rows at `indices` (on the CPU, so that choosing among parts never waits for a GPU)."""
        if len(self.parts) == 1:
            return self._from(self.parts[0], indices)
        rows = self.parts[0].new_empty((len(indices), *self.parts[0].shape[1:]), device=self.device)
        for part in self.parts:
            here = ((indices >= 0) & (indices < len(part))).nonzero()[:, 0]
            rows.index_copy_(0, here.to(self.device, non_blocking=True), self._from(part, indices[here]))
            indices = indices - len(part)
        return rows

    def _from(self, part: Tensor, indices: Tensor) -> Tensor:
        chosen = part.index_select(0, indices.to(part.device, non_blocking=True))
        return chosen.to(self.device, non_blocking=True)


class Loader(ABC):
    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        self.rows, self.recipe = rows, recipe

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        """Inputs as they are scored."""

    @abstractmethod
    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        """Inputs as they are trained on."""


class PolicyLoader(Loader):
    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        super().__init__(rows, recipe)
        self.normalise = Normaliser(recipe.mean, recipe.std).to(rows.device)
        self.coins = torch.rand(len(rows))

    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        return self._inputs(as_floats(self.rows.take(indices)), size)

    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        policy, coins = self.recipe.policy, None
        if policy.flip == "alternate":
            coins = ((self.coins[indices] + epoch % 2 / 2) % 1).to(self.rows.device, non_blocking=True)
        images = augmented(as_floats(self.rows.take(indices)), policy, self.recipe.augment, coins)
        return self._inputs(images, size)

    def _inputs(self, images: Tensor, size: int) -> Tensor:
        inputs: Tensor = self.normalise(images, size)
        return inputs.contiguous(memory_format=torch.channels_last)


class PipelineLoader(PolicyLoader):
    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        super().__init__(rows, recipe)
        self.pipeline: Pipeline | None = None

    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        from benchmark.training.augment.pipelines import (
            Pipeline,  # Slow to import, and most recipes never need it.
        )

        if not (self.pipeline and self.pipeline.size == size):
            self.pipeline = Pipeline(self.recipe.albumentations or (), size, self.recipe.augment)
        stored = self.rows.take(indices)
        if stored.shape[1] < size:  # Enlarged as they are for scoring, and not by the pipeline's own filter.
            stored = (resized(as_floats(stored), size) * 255).round().byte().permute(0, 2, 3, 1).contiguous()
        pixels = self.pipeline(stored.cpu().numpy(), seed=int(torch.randint(2**62, ())))
        return self._inputs(as_floats(torch.from_numpy(pixels).to(self.rows.device)), size)


class FeatureLoader(Loader):
    """Cached features. Row j of `views` is an augmented view of image j modulo `viewed`."""

    def __init__(self, rows: Rows, recipe: Recipe, views: Rows | None) -> None:
        super().__init__(rows, recipe)
        self.views, self.viewed = views, len(rows.parts[0])

    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        return self.rows.take(indices)

    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        features = self.rows.take(indices)
        if self.views is None:
            return features
        offered = (len(self.views) - indices + self.viewed - 1) // self.viewed * (indices < self.viewed)
        swapped = ((torch.rand(len(indices)) < self.recipe.augment) & (offered > 0)).nonzero()[:, 0]
        chosen = (indices + self.viewed * (torch.rand(len(indices)) * offered).long())[swapped]
        return features.index_copy_(0, swapped.to(features.device), self.views.take(chosen))


def image_loader(rows: Rows, recipe: Recipe) -> PolicyLoader:
    return (PolicyLoader if recipe.albumentations is None else PipelineLoader)(rows, recipe)
