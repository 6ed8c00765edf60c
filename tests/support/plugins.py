"""Tiny plugins, named as local files, that can be told to go wrong."""

import os
import time
from pathlib import Path

from benchmark.api import DatasetPlugin, ModelPlugin, Recipe, Sample


class Blobs(DatasetPlugin):
    """Three classes of noisy colour, with an official test split."""

    shift_test_labels: int = 0
    images: int = 150

    def samples(self):
        import numpy as np

        random = np.random.default_rng(0)
        for index in range(self.images):
            image = random.integers(0, 200, (8, 8, 3), dtype=np.uint8)
            image[..., index % 3] += 20
            is_test = index % 5 == 0
            label = (index + self.shift_test_labels * is_test) % 3
            yield Sample(image=image, label="abc"[label], split="test" if is_test else "train")


class Tiny(ModelPlugin):
    """A linear model. `fault` strikes in training, at any learning rate above `above`."""

    fault: str = "none"
    above: float = 0
    marker: Path | None = None
    """With a marker, the fault strikes only once, and creates it."""
    delay: float = 0

    def recipe(self, task):
        return Recipe(epochs=4, batch_size=16, lr=0.01, size=8, mixed_precision=False)

    def build(self, task, recipe):
        from torch import nn

        network = nn.Sequential(
            nn.Flatten(), nn.Dropout(recipe.dropout), nn.Linear(3 * recipe.size**2, task.classes)
        )
        network.register_forward_hook(
            lambda module, _, out: self.strike(out, recipe) if module.training else out
        )
        return network

    def strike(self, outputs, recipe):
        time.sleep(self.delay)
        if recipe.lr <= self.above or (self.marker and self.marker.exists()):
            return outputs
        if self.marker:
            self.marker.touch()
        match self.fault:
            case "raise":
                raise ValueError("[bold]no good")
            case "nan":
                return outputs * float("nan")
            case "hang":
                time.sleep(1000)
            case "die":
                os._exit(1)
            case "memory" if len(outputs) > 4:
                raise MemoryError
        return outputs
