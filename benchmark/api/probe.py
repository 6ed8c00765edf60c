"""The part of a recipe that describes a linear probe."""

from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from benchmark.api.schema import Schema


class JoinedBackbone(Schema):
    """A further frozen network whose features a probe appends to its own."""

    plugin: str
    options: dict[str, Any] = Field(default_factory=dict)
    recipe: dict[str, Any] = Field(default_factory=dict)
    """Changes to the plugin's own recipe, such as its `size`."""


class Probe(Schema):
    """Freeze the network, take its outputs as features, and train a linear head on them."""

    views: Annotated[float, Field(ge=0, le=32)] = 1.0
    """Augmented views to extract for each training image, on average."""
    join: Annotated[tuple[JoinedBackbone, ...], Field(max_length=8)] = ()
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = None
    """Standardise the features, and give each group of them this share of the variance.

    A network that returns a list of tensors has a group for each, and any other has one group.
    """
    ridge: PositiveFloat | None = None
    """Start the head from a ridge regression with this penalty, and not from zero."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    """Score trials on out-of-fold predictions for all the training and validation images."""
