"""`efficientnet-b4-progressive`: the published recipe for Flowers-102."""

from typing import TYPE_CHECKING

from bench_plugins.models.timm_models import Timm
from benchmark.api import (
    AdaptiveDropout,
    Dimension,
    ModelPlugin,
    Optimiser,
    Phase,
    Recipe,
    Schedule,
    Space,
    Stopping,
    Task,
)

if TYPE_CHECKING:
    from torch import nn

REFLECT = 4
"""OpenCV's BORDER_REFLECT_101."""


class ProgressiveEfficientNet(Timm):
    """ImageNet's EfficientNet-B4 through six phases of growing size, as published for Flowers-102."""

    argument = None
    architecture: str = "efficientnet_b4.ra2_in1k"

    def recipe(self, task: Task) -> Recipe:
        expected = self.expected()
        return Recipe(
            epochs=40,
            batch_size=8,
            lr=1e-3,
            dropout=0.2,
            size=400,
            mean=expected.mean,
            std=expected.std,
            optimiser=Optimiser(name="adamw", weight_decay=1e-4),
            schedule=Schedule(name="warm_restarts", period=5 / 40, growth=2),
            label_smoothing=0.1,
            albumentations=(
                {"Resize": {"height": "size+32", "width": "size+32"}},
                {"RandomCrop": {"height": "size", "width": "size"}},
                {"HorizontalFlip": {"p": 0.5}},
                {
                    "Affine": {
                        "rotate": [-20, 20],
                        "scale": [0.8, 1.2],
                        "keep_ratio": True,
                        "border_mode": REFLECT,
                        "p": 1,
                    }
                },
                {"ColorJitter": {"brightness": 0.2, "contrast": 0.2, "saturation": 0.2, "hue": 0, "p": 1}},
            ),
            phases=(
                Phase(length=5, size=280, dropout=0.4),
                Phase(length=5, size=320, dropout=0.2, mixup=0.2),
                Phase(length=5, size=320, dropout=0.2, mixup=0.4),
                Phase(length=5, size=380, dropout=0.2, cutmix=0.2),
                Phase(length=10, size=380, dropout=0.2, cutmix=0.5),
                Phase(length=10, size=400, dropout=0.2, mixup=0.1, cutmix=0.3),
            ),
            stopping=Stopping(patience=8, phase_patience=2),
            adaptive_dropout=AdaptiveDropout(),
            balanced_sampling=True,
        )

    def space(self, recipe: Recipe) -> Space:
        # The first phase doubles the dropout, and above an `augment` of 0.5 no chance can grow.
        return super().space(recipe) | {
            "dropout": Dimension(low=0.0, high=max(0.3, recipe.dropout)),
            "augment": Dimension(low=0.0, high=max(0.5, recipe.augment)),
        }

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from torch import nn

        network = self._create(0, recipe.size)
        width: int = network.num_features  # type: ignore[assignment]
        if not recipe.probe:
            network.classifier = nn.Sequential(
                nn.BatchNorm1d(width),
                nn.Dropout(recipe.dropout),
                nn.Linear(width, 512),
                nn.GELU(),
                nn.BatchNorm1d(512),
                nn.Dropout(recipe.dropout),
                nn.Linear(512, task.classes),
            )
        return network

    def set_dropout(self, network: nn.Module, rate: float) -> None:
        ModelPlugin.set_dropout(self, network.get_submodule("classifier"), rate)
