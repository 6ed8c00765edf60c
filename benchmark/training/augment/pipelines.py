"""Building and running the albumentations transforms that a recipe names."""

import os
import random
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from benchmark.errors import BenchError, describe, suggest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks the package index for news.

import albumentations
import cv2

from benchmark.training.augment.on_device import is_supported, transformed

cv2.setNumThreads(0)

Transforms = Sequence[str | Mapping[str, Any]]
FLIPS = {"HorizontalFlip", "VerticalFlip"}
_SIZE = re.compile(r"size\s*(?:([+-])\s*(\d+))?")


class Pipeline:
    """Transforms at one input size. `augment` scales every chance but those of resizes, pads and crops."""

    def __init__(self, transforms: Transforms, size: int, augment: float) -> None:
        self.size, self.augment = size, augment
        self.compose = albumentations.Compose(
            [self._make(item, scaled=True) for item in transforms], strict=True
        )

    @property
    def is_batched(self) -> bool:
        """Whether `on_device` can run every transform."""
        return all(map(is_supported, self.compose.transforms))

    def on_device(self, images: Tensor) -> Tensor:
        """Transform a batch of N×3×H×W floats where it lies, without albumentations."""
        for transform in self.compose.transforms:
            images = transformed(images, transform)
        return images

    def __call__(self, images: NDArray[np.uint8], seed: int) -> NDArray[np.uint8]:
        """Transform N×H×W×3 bytes on the CPU, one image at a time."""
        # One shared stream: `set_random_seed` would give every transform the same coin flips.
        self.compose.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return np.stack([self.compose(image=image)["image"] for image in images])

    def _make(self, item: str | Mapping[str, Any], scaled: bool) -> Any:
        if not isinstance(item, str) and len(item) != 1:
            raise BenchError(f"write each transform as Name or as {{Name: {{arguments}}}}, not {item}")
        name, given = (item, None) if isinstance(item, str) else next(iter(item.items()))
        kinds = (albumentations.BasicTransform, albumentations.BaseCompose)
        known = {
            k: v for k, v in vars(albumentations).items() if isinstance(v, type) and issubclass(v, kinds)
        }
        if name not in known:
            raise BenchError(f"albumentations has no transform '{name}'. {suggest(name, known)}")
        try:
            arguments = {key: self._sized(value) for key, value in dict(given or {}).items()}
            if "transforms" in arguments:
                arguments["transforms"] = [
                    self._make(inner, scaled=False) for inner in arguments["transforms"]
                ]
            with warnings.catch_warnings():
                warnings.filterwarnings("error", message=".*not valid for transform")
                transform = known[name](**arguments)
        except (ValueError, TypeError, UserWarning) as error:
            raise BenchError(f"{name}: {describe(error)}") from None
        if not (scaled and self._is_optional(name, transform)):
            return self._without_randomness(name, transform)
        transform.p = min(transform.p * 2 * self.augment, 0.5 if name in FLIPS else 1)
        return transform

    @staticmethod
    def _is_optional(name: str, transform: Any) -> bool:
        return bool(transform.p < 1 or not re.search("Resize|Crop|Pad|MaxSize", name))

    def _without_randomness(self, name: str, transform: Any) -> Any:
        """At `augment` 0 a random crop still has to give its size, so it becomes a fixed one."""
        if self.augment == 0 and name == "RandomCrop":
            return albumentations.CenterCrop(transform.height, transform.width)
        if self.augment == 0 and name in ("RandomResizedCrop", "RandomSizedCrop"):
            return albumentations.Resize(*transform.size)
        return transform

    def _sized(self, value: Any) -> Any:
        """`size`, `size+32` and the like stand for the current input size."""
        if isinstance(value, list | tuple):
            return [self._sized(item) for item in value]
        match = _SIZE.fullmatch(value) if isinstance(value, str) else None
        return self.size + int(f"{match[1] or ''}{match[2] or 0}") if match else value
