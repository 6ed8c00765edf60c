"""The part of a recipe that describes a linear probe."""

from typing import Annotated

from pydantic import Field

from benchmark.api.schema import Schema


class Probe(Schema):
    """Freeze the network, take its outputs as features, and train a linear head on them."""

    views: Annotated[float, Field(ge=0, le=32)] = 1.0
    """Augmented views to extract for each training image, on average."""
