"""The contract of a model plugin."""

from __future__ import annotations  # So that help and completion can read signatures with late imports.

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.api.plugin import Plugin
from benchmark.api.recipe import Recipe
from benchmark.api.space import Dimension, Space

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a model may know of its dataset."""

    classes: int
    train_images: int
    image_size: int
    """The median shorter side, in pixels."""
    multi_label: bool = False
    """Whether an image may have any number of the classes."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A variant of a model that bench may screen when the user names no model."""

    name: str
    """What the leaderboard calls it."""
    options: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    """Changes to the plugin's own recipe."""
    family: str = ""
    """The first candidate of each family is tried first, and the rest only if that one does well."""
    milliseconds: float = 10
    """Roughly what one image takes on one core: for a probe's features, or for one epoch of a training."""


class ModelPlugin(Plugin):
    """A network, with its default recipe and search space. Only `build` is required."""

    @abstractmethod
    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        """Return a network from normalised N×3×size×size images to N×classes logits, using `recipe.dropout`.

        If `recipe.probe` is set, its outputs serve as features instead. They may have any width, and may
        be a list of tensors, such as one for each of several layers.
        """

    def recipe(self, task: Task) -> Recipe:
        return Recipe(size=min(max(task.image_size, 16), 64))

    def space(self, recipe: Recipe) -> Space:
        """Return the ranges to search. `recipe` already has the user's changes."""
        return {
            "lr": Dimension(low=recipe.lr / 5, high=recipe.lr * 5, log=True),
            "dropout": Dimension(low=0.0, high=max(0.5, recipe.dropout)),
            "augment": Dimension(low=0.0, high=1.0),
        }

    @classmethod
    def candidates(cls, task: Task, gpu: bool) -> Sequence[Candidate]:
        """The variants to screen when the user names no model. A subclass does not inherit them."""
        return ()

    def pending_download(self) -> str | None:
        """What `weights` would download, in words for the user, or `None` if it needs no download."""
        return None

    def weights(self) -> Path | None:
        """The file of pretrained weights, fetched if need be, or `None` for a model trained from scratch.

        Called where the command runs; bench takes the file to the workers.
        """
        return None

    def load(self, network: nn.Module, weights: Path) -> None:
        """Put the pretrained `weights` into a network from `build`."""
        from safetensors.torch import load_model

        load_model(network, weights)

    def initialise(self, network: nn.Module, images: Tensor) -> None:
        """Set starting weights from a sample of normalised training images."""

    def set_dropout(self, network: nn.Module, rate: float) -> None:
        """Change the dropout during a training, for phases and adaptive dropout."""
        from torch import nn

        for module in network.modules():
            if isinstance(module, nn.Dropout | nn.Dropout2d):
                module.p = rate
