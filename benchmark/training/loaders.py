"""Loaders, which turn prepared images or cached features into batches of a network's inputs."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.api import Recipe
from benchmark.training.augment.batched import augmented
from benchmark.training.augment.geometry import LARGE_SIDE
from benchmark.training.device import autocast, to_device
from benchmark.training.networks import Normaliser, as_floats, resized

if TYPE_CHECKING:
    from benchmark.training.augment.pipelines import Pipeline

RESIDENT_SHARE = 0.25
"""An array is copied to a GPU if it takes less than this share of the free memory."""
FEATURE_VALUES = 2**19
"""How many feature values a CPU takes at a time, which is few enough to stay in its cache."""


def pass_size(size: int, device: torch.device) -> int:
    """Images in one pass with no gradient: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return max(8, min(2048, (2**17 if device.type == "cpu" else 2**22) // max(size, 32) ** 2))


@lru_cache(maxsize=6)
def _mapped(path: Path) -> Tensor:
    # Copy-on-write, because PyTorch has no read-only tensors. Nothing writes, so workers share the pages.
    return torch.from_numpy(np.load(path, mmap_mode="c"))


_resident: dict[Path, Tensor] = {}
"""The one array that this process keeps on its GPU from job to job."""


def release_arrays() -> None:
    """Give back the GPU memory that is kept between jobs."""
    _resident.clear()
    torch.cuda.empty_cache()


def _opened(path: Path, device: torch.device, resident: bool) -> Tensor:
    array = _mapped(path)
    if device.type != "cuda" or not resident:
        return array
    if path not in _resident:
        release_arrays()
        if array.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            _resident[path] = array.to(device)
    return _resident.get(path, array)


class IndexedArray:
    """The rows `indices` of a .npy file, or all of them, read without copying the file.

    A file that is small enough is kept on a CUDA device, unless `resident` is false.
    """

    def __init__(
        self, path: Path, indices: Tensor | NDArray[Any] | None, device: torch.device, resident: bool = True
    ) -> None:
        self.mapped, self.data, self.device = _mapped(path), _opened(path, device, resident), device
        self.indices = (
            torch.arange(len(self.data)) if indices is None else torch.tensor(np.asarray(indices)).long()
        )

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, positions: Tensor) -> Tensor:
        """The rows at `positions` (a CPU tensor) within `indices`, on the device."""
        return to_device(_select(self.data, self.indices[positions]), self.device)

    def take_on_cpu(self, positions: Tensor) -> Tensor:
        return _select(self.mapped, self.indices[positions])


def _select(rows: Tensor, positions: Tensor) -> Tensor:
    return rows.index_select(0, to_device(positions, rows.device))


class Loader(ABC):
    """Batches of inputs on the training device. `indices` are CPU tensors, from 0 to the loader's length."""

    mirrors = False
    """Whether an input has a mirror image, for test-time augmentation."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def chunk_size(self, size: int) -> int:
        """How many rows are best taken at a time."""

    @abstractmethod
    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        """Inputs as they are scored."""

    @abstractmethod
    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        """Inputs as they are trained on."""


class PolicyLoader(Loader):
    """Images that are augmented by the recipe's `policy`."""

    mirrors = True

    def __init__(self, array: IndexedArray, recipe: Recipe) -> None:
        self.array, self.recipe, self.device = array, recipe, array.device
        self.normalise = Normaliser(recipe.mean, recipe.std).to(self.device)
        self.coins = torch.rand(len(array))

    def __len__(self) -> int:
        return len(self.array)

    def chunk_size(self, size: int) -> int:
        return pass_size(size, self.device)

    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        return self._inputs(as_floats(self.array.take(indices)), size)

    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        with autocast(self.device, False):  # A caller's 16 bits are too few for the places of pixels.
            return self._inputs(self._augmented(indices, size, epoch), size)

    def _augmented(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        policy, coins = self.recipe.policy, None
        if policy.flip == "alternate":
            coins = (self.coins[indices] + epoch % 2 / 2) % 1
        pixels = self.array.take(indices)
        # Shrinking first is cheaper. Thumbnails are shrunk last, which lets them shift by less than a pixel.
        if pixels.shape[1] > min(max(size, LARGE_SIDE), 2 * size):
            pixels = _resized_pixels(pixels, size)
        return augmented(pixels, policy, self.recipe.augment, coins)

    def _inputs(self, images: Tensor, size: int) -> Tensor:
        inputs: Tensor = self.normalise(images, size)
        return inputs.contiguous(memory_format=torch.channels_last)


class PipelineLoader(PolicyLoader):
    """Images that are augmented by the recipe's albumentations transforms."""

    pipeline: Pipeline | None = None

    def _augmented(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        # Imported late because it is slow to import, and most recipes never need it.
        from benchmark.training.augment.pipelines import Pipeline

        if not (self.pipeline and self.pipeline.size == size):
            self.pipeline = Pipeline(self.recipe.albumentations or (), size, self.recipe.augment)
        batched = self.device.type != "cpu" and self.pipeline.is_batched
        stored = self.array.take(indices) if batched else self.array.take_on_cpu(indices)
        if stored.shape[1] < size:  # Enlarged as they are for scoring, and not by the pipeline's own filter.
            stored = _resized_pixels(stored, size)
        if batched:
            return self.pipeline.on_device(as_floats(stored))
        pixels = self.pipeline(stored.numpy(), seed=int(torch.randint(2**62, ())))
        return as_floats(to_device(torch.from_numpy(pixels), self.device))


def _resized_pixels(pixels: Tensor, size: int) -> Tensor:
    """N×H×W×3 bytes at another size, by the filter that scoring uses."""
    if pixels.is_cpu and pixels.shape[1] > size:  # Only a CPU can resize bytes, and there it is much faster.
        return resized(pixels.permute(0, 3, 1, 2), size).permute(0, 2, 3, 1).contiguous()
    return (resized(as_floats(pixels), size) * 255).round().byte().permute(0, 2, 3, 1).contiguous()


class FeatureLoader(Loader):
    """Features that are already on the training device.

    Row j of `views` is an augmented view of row `view_of[j]` of `features`. While training, a row that has
    views is replaced by a random one of them with the chance `recipe.augment`.
    """

    def __init__(
        self, features: Tensor, recipe: Recipe, views: Tensor | None = None, view_of: Tensor | None = None
    ) -> None:
        self.features, self.recipe, self.views, self.view_of = features, recipe, views, view_of

    def __len__(self) -> int:
        return len(self.features)

    def chunk_size(self, size: int) -> int:
        return max(1, FEATURE_VALUES * (1 if self.features.is_cpu else 32) // self.features.shape[1])

    def eval_batch(self, indices: Tensor, size: int) -> Tensor:
        return _select(self.features, indices).float()

    def train_batch(self, indices: Tensor, size: int, epoch: int) -> Tensor:
        features = self.eval_batch(indices, size)
        if self.views is None or not self.recipe.augment:
            return features
        order, starts, counts = self._views_by_row
        offered = counts[indices]
        swapped = ((torch.rand(len(indices)) < self.recipe.augment) & (offered > 0)).nonzero()[:, 0]
        chosen = order[(starts[indices] + (torch.rand(len(indices)) * offered).long())[swapped]]
        return features.index_copy_(
            0, to_device(swapped, features.device), _select(self.views, chosen).float()
        )

    @cached_property
    def _views_by_row(self) -> tuple[Tensor, Tensor, Tensor]:
        """The views sorted by their row, where each row's views start in that order, and how many it has."""
        assert self.view_of is not None
        view_of = self.view_of.cpu().long()
        counts = view_of.bincount(minlength=len(self))
        return view_of.argsort(stable=True), counts.cumsum(0) - counts, counts


def image_loader(array: IndexedArray, recipe: Recipe) -> PolicyLoader:
    return (PolicyLoader if recipe.albumentations is None else PipelineLoader)(array, recipe)
