"""`speednet`: our recipe for small images from scratch."""

import math
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, PositiveInt

from benchmark.api import (
    Candidate,
    Dimension,
    ModelPlugin,
    Optimiser,
    Phase,
    Policy,
    Recipe,
    Schedule,
    Space,
    Task,
)
from benchmark.errors import PluginError

if TYPE_CHECKING:
    from torch import Tensor, nn

SMALL_TASK, LARGE_TASK = 2_000, 45_000
SMALLEST_SIZE = 9
"""The smallest input that leaves a pixel after the stem and three poolings."""
HEAD_RATE_PER_IMAGE = 0.00115
HEAD_DECAY_PER_IMAGE = 1.5e-6
UPRIGHT = {"flip": "none", "shift": 0.12, "scale": 0.18, "rotate": 12, "brightness": 0.45, "contrast": 0.45}


def _sized(task: Task, small: float, large: float) -> float:
    """Interpolate between a small task's value and a large one's, by the logarithm of the task's size."""
    place = math.log(task.train_images / SMALL_TASK) / math.log(LARGE_TASK / SMALL_TASK)
    return float(small * (large / small) ** min(max(place, 0), 1))


class SpeedNet(ModelPlugin):
    """Small images from scratch, fast: a whitening stem and Muon, sized from the data."""

    widths: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    branches: Annotated[int, Field(ge=1, le=16)] = 1
    """Several branches make an ensemble inside the network, and each has a narrower last group."""

    @classmethod
    def candidates(cls, task: Task, gpu: bool) -> list[Candidate]:
        """The first does not mirror images, which is safe for signs and digits too."""
        small, large = (min(max(task.image_size, 16), most) for most in (32, 48))
        variants = [(small, "", {"policy": UPRIGHT}), (small, "-mirrored", {})]
        if large > small:
            variants.append((large, "", {"policy": UPRIGHT}))
        return [
            Candidate(
                name=f"speednet@{size}{ending}",
                family="speednet",
                recipe={"size": size, **changes},
                milliseconds=_sized(task, 0.5, 3.5) * (size / 32) ** 2,
            )
            for size, ending, changes in variants
        ]

    def recipe(self, task: Task) -> Recipe:
        size = min(max(task.image_size, 16), 64)
        batch = min(round(_sized(task, 100, 750) / 10) * 10, max(16, task.train_images // 8))
        lr = round(_sized(task, 0.14, 0.16), 3)
        fewer_images = min(max(SMALL_TASK / task.train_images, 1), 9)
        reduced = (Phase(length=0.15, size=size * 5 // 8), Phase(length=0.38, size=size * 3 // 4))
        return Recipe(
            epochs=round(_sized(task, 30, 16) * fewer_images**0.5),
            batch_size=batch,
            lr=lr,
            dropout=0,
            size=size,
            optimiser=Optimiser(
                name="muon",
                momentum=0.65,
                head_rate=round(HEAD_RATE_PER_IMAGE * batch / lr, 4),
                bias_rate=32 * self.branches,  # The loss is a mean over the branches.
                weight_decay=round(HEAD_DECAY_PER_IMAGE * batch / lr, 6),
            ),
            schedule=Schedule(name="linear", warmup=round(_sized(task, 0.2, 0.1), 2)),
            label_smoothing=0.25,
            # No rotation or scaling, which cost two points on held-out CIFAR-100 images.
            policy=Policy(flip="alternate", shift=4 / 32, brightness=0.2, contrast=0.2),
            phases=(*reduced, Phase(length=0.47)) if size >= 28 else (Phase(length=1),),
        )

    def space(self, recipe: Recipe) -> Space:
        return super().space(recipe) | {"lr": Dimension(low=recipe.lr / 4, high=recipe.lr * 2, log=True)}

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from bench_plugins.networks.speednet import Network

        if min(phase.size or recipe.size for phase in recipe.phases) < SMALLEST_SIZE:
            raise PluginError(f"speednet needs a size of at least {SMALLEST_SIZE} in every phase.")
        ranges = (32, 64), (64, 256), (128, 768 if self.branches == 1 else 512)
        first, second, third = (round(_sized(task, small, large) / 16) * 16 for small, large in ranges)
        # Statistics follow about the last 1,500 images, so that they keep up with a short schedule.
        momentum = min(max(recipe.batch_size / 1500, 0.15), 0.5)
        return Network(
            self.widths or (first, second, third), task.classes, recipe.dropout, momentum, self.branches
        )

    def initialise(self, network: nn.Module, images: Tensor) -> None:
        network.fit_whitening(images)  # type: ignore[operator]
