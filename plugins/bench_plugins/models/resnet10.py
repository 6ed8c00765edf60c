"""`resnet10-cifar`: the published recipe for CIFAR-100 from scratch."""

from typing import TYPE_CHECKING, Any

from benchmark.api import ModelPlugin, Optimiser, Recipe, Schedule, Task

if TYPE_CHECKING:
    from torch import nn

REFLECT = 4
"""OpenCV's BORDER_REFLECT_101."""

TRANSFORMS: tuple[dict[str, Any], ...] = (
    {"PadIfNeeded": {"min_height": "size+4", "min_width": "size+4", "border_mode": REFLECT}},
    {"RandomCrop": {"height": "size", "width": "size"}},
    {"HorizontalFlip": {"p": 0.5}},
    {
        "Affine": {
            "translate_percent": [-0.05, 0.05],
            "scale": [0.95, 1.05],
            "keep_ratio": True,
            "rotate": [-5, 5],
            "border_mode": REFLECT,
            "p": 0.3,
        }
    },
    {
        "CoarseDropout": {
            "num_holes_range": [1, 1],
            "hole_height_range": [0.5, 0.5],
            "hole_width_range": [0.5, 0.5],
            "fill": [129, 124, 112],
            "p": 0.4,
        }
    },
    {"ColorJitter": {"brightness": 0.2, "contrast": 0.2, "saturation": 0.2, "hue": 0.1, "p": 0.4}},
)


class ResNet10(ModelPlugin):
    """A ten-layer ResNet with SGD and a one-cycle schedule, as published for CIFAR-100."""

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            epochs=100,
            batch_size=512,
            lr=0.1,
            dropout=0,
            size=32,
            mean=(0.5071, 0.4865, 0.4409),
            std=(0.2673, 0.2564, 0.2762),
            optimiser=Optimiser(name="sgd", weight_decay=1e-4),
            schedule=Schedule(name="one_cycle", warmup=0.41, start=0.1, final=0.01),
            clip=1,
            label_smoothing=0.1,
            albumentations=({"Resize": {"height": "size", "width": "size"}}, *TRANSFORMS),
        )

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from bench_plugins.networks.resnet10 import resnet10

        return resnet10(task.classes, recipe.dropout)
