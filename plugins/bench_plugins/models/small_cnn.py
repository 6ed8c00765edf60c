"""`small-cnn`: the published recipe for CIFAR-100's reptiles."""

from typing import TYPE_CHECKING

from benchmark.api import ModelPlugin, Optimiser, Policy, Recipe, Schedule, Stopping, Task

if TYPE_CHECKING:
    from torch import nn


class SmallCnn(ModelPlugin):
    """Three convolutions and two dense layers, with Adam and early stopping."""

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            epochs=50,
            batch_size=32,
            lr=1e-3,
            dropout=0.5,
            size=min(max(task.image_size, 8), 32),
            mean=(0, 0, 0),
            std=(1, 1, 1),
            optimiser=Optimiser(name="adam"),
            schedule=Schedule(name="constant"),
            policy=Policy(rotate=15, shift=0.1, edges="nearest"),
            stopping=Stopping(patience=5),
        )

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from torch import nn

        layers: list[nn.Module] = []
        for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
            # Pooling before ReLU gives the same function for a quarter of ReLU's work.
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        side = recipe.size // 8
        if any(phase.size for phase in recipe.phases):
            layers.append(nn.AdaptiveMaxPool2d(side))
        network = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(128 * side**2, 128),
            nn.ReLU(inplace=True),
            nn.Dropout(recipe.dropout),
            nn.Linear(128, task.classes),
        )
        for layer in network:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        return network
