"""A recipe: how to train, as data. `docs/suites.md` describes every field."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from benchmark.api.probe import Probe
from benchmark.api.schema import Schema
from benchmark.errors import BenchError, suggest

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Amount = Annotated[float, Field(ge=0)]
Size = Annotated[int, Field(ge=4, le=2048)]

USUAL_RATES = {"sgd": 0.05, "adam": 1e-3, "adamw": 1e-3, "muon": 0.1}
MAX_DROPOUT = 0.9


class Named(Schema):
    """A part of a recipe that may be written as its name alone."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        return {"name": values} if isinstance(values, str) else values


class Replaceable(Named):
    """A part that is built in, or a user's own class, named `file.py:Class` and given `options`."""

    built_in: ClassVar[tuple[str, ...]]
    name: str
    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if ".py:" in name:
            return name
        if name.lower() not in cls.built_in:
            raise ValueError(f"'{name}' is neither built in nor file.py:Class. {suggest(name, cls.built_in)}")
        return name.lower()


class Optimiser(Replaceable):
    built_in = tuple(USUAL_RATES)
    name: str = "adamw"
    weight_decay: Amount = 0.0
    momentum: Rate = 0.9
    """Used by SGD and Muon."""
    nesterov: bool = True
    head_rate: Amount = 0.5
    """Muon leaves the last layer and all vectors to SGD, at this multiple of `lr`."""
    bias_rate: Amount = 1.0
    """With Muon, a further multiple for the vectors."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The first layer's share of `lr`. Rates grow geometrically from there to the last layer's."""


class Loss(Replaceable):
    built_in = ("cross_entropy",)
    name: str = "cross_entropy"


class Schedule(Named):
    """Lengths are shares of the training, and rates are shares of `lr`."""

    name: Literal["constant", "linear", "cosine", "one_cycle", "warm_restarts"] = "cosine"
    warmup: Rate | None = None
    """Default: 0.41 for `one_cycle`, which takes as long again to come down; otherwise none."""
    start: Share = 0.1
    final: Share = 0.0
    period: Annotated[float, Field(ge=0.001, le=1)] = 0.125
    growth: Annotated[float, Field(ge=1)] = 2.0

    @model_validator(mode="after")
    def _cycle_fits(self) -> Self:
        if self.name == "one_cycle" and (self.warmup or 0) > 0.5:
            raise ValueError("the warmup of one_cycle can be at most 0.5")
        return self


class Policy(Schema):
    """Batched augmentation. These are the largest changes at `augment` 0.5; lengths are shares of a side."""

    flip: Literal["none", "random", "alternate"] = "random"
    shift: Share = 0.1
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    scale: Share = 0.0
    brightness: Share = 0.0
    contrast: Share = 0.0
    saturation: Share = 0.0
    cutout: Share = 0.0
    edges: Literal["reflect", "nearest"] = "reflect"

    @field_validator("flip", mode="before")
    @classmethod
    def _from_switch(cls, flip: Any) -> Any:
        return ("none", "random")[flip] if isinstance(flip, bool) else flip


class Phase(Schema):
    length: PositiveFloat
    """Relative to the other phases."""
    size: Size | None = None
    dropout: Rate | None = None
    mixup: Amount = 0.0
    cutmix: Amount = 0.0


class Stopping(Schema):
    patience: PositiveInt | None = None
    """Stop after this many epochs with no better validation loss."""
    phase_patience: PositiveInt | None = None
    """Go to the next phase after this many epochs running of train loss down and validation loss up."""
    keep_best: bool = True


class AdaptiveDropout(Schema):
    step: Rate = 0.05
    low: Rate = 0.1
    high: Rate = 0.5


class Recipe(Schema):
    epochs: Annotated[float, Field(gt=0, le=100_000)] = 20.0
    batch_size: Annotated[int, Field(ge=2)] = 64
    lr: PositiveFloat = 1e-3
    dropout: Rate = 0.1
    augment: Share = 0.5
    size: Size = 32
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Keep the central square of this share of the shorter side. `None` squashes the whole picture."""
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.25, 0.25, 0.25)
    optimiser: Optimiser = Field(default_factory=Optimiser)
    schedule: Schedule = Field(default_factory=Schedule)
    loss: Loss = Field(default_factory=Loss)
    label_smoothing: Rate = 0.0
    clip: PositiveFloat | None = None
    mixed_precision: bool = True
    policy: Policy = Field(default_factory=Policy)
    albumentations: tuple[str | dict[str, Any], ...] | None = None
    """Transforms by name, each alone or as `{name: arguments}`. They take the place of `policy`."""
    phases: Annotated[tuple[Phase, ...], Field(min_length=1, max_length=100)] = Field(
        default_factory=lambda: (Phase(length=1),)
    )
    stopping: Stopping | None = None
    adaptive_dropout: AdaptiveDropout | None = None
    balanced_sampling: bool = False
    balanced_loss: bool = False
    """Add the log of each class's share to its logit while training, so that rare classes count equally.

    It has no effect beside `balanced_sampling`, which already evens out the classes.
    """
    frozen: Rate = 0.0
    """The share of the network's layers, from the first on, that keep their weights."""
    start_from_probe: bool = False
    """Fit the last layer to the network's features before training."""
    decode_size: Size | None = None
    """The side at which images are decoded and stored. By default it is the largest that a phase needs."""
    tta: bool = False
    probe: Probe | None = None

    @model_validator(mode="after")
    def _probe_has_one_size(self) -> Self:
        if self.probe and any(phase.size or phase.cutmix for phase in self.phases):
            raise ValueError("a probe trains on features, so its phases can set neither size nor cutmix")
        return self

    @property
    def needs_validation(self) -> bool:
        """Whether the training reacts to validation loss, so that those images cannot be trained on."""
        return bool(self.stopping or self.adaptive_dropout)

    def stored_size(self, image_size: int) -> int:
        """The side of the prepared images. Small images are stored small, and enlarged in each batch."""
        largest = self.decode_size or max(phase.size or self.size for phase in self.phases)
        return min(largest, max(4, round(image_size * (self.crop or 1))))

    def updated(self, changes: Mapping[str, Any], where: str) -> Recipe:
        """This recipe with nested `changes`, and with what depends on them kept in step.

        Setting a value to what it already is changes nothing. `where` names the changes in an error.
        """
        old = self.model_dump()
        changes = {
            key: {"name": value} if isinstance(value, str) and isinstance(old.get(key), dict) else value
            for key, value in changes.items()
        }
        for part in ("optimiser", "schedule", "loss"):
            change = changes.get(part)
            name = str(change.get("name", "")).lower() if isinstance(change, Mapping) else ""
            if name and name != old[part]["name"].lower():
                old[part] = {}  # The old one's settings do not apply to the new one.
                if part == "optimiser":
                    old[part], old["lr"] = {"layer_decay": self.optimiser.layer_decay}, self._rate_for(name)
        new = Recipe.parse(merged(old, changes), where)
        if new.policy != self.policy and new.albumentations is not None and "albumentations" not in changes:
            raise BenchError(
                f"{where}: policy would have no effect, because this recipe augments with albumentations. "
                "Change those, or set albumentations to null to use the policy in their place."
            )
        if "phases" in changes:
            return new
        return new.model_copy(update={"phases": tuple(self._rescaled(phase, new) for phase in self.phases)})

    def _rate_for(self, optimiser: str) -> float:
        """The usual rate of `optimiser`, lowered as far as this recipe lowers its own, as for fine-tuning."""
        own, other = (USUAL_RATES.get(name, USUAL_RATES["adam"]) for name in (self.optimiser.name, optimiser))
        return float(f"{other * min(1, self.lr / own):.6g}")

    def _rescaled(self, phase: Phase, new: Recipe) -> Phase:
        size, dropout = phase.size, phase.dropout
        if size:
            size = max(4, round(size * new.size / self.size))
        if dropout is not None and new.dropout != self.dropout:
            dropout = min(MAX_DROPOUT, new.dropout * (dropout / self.dropout if self.dropout else 1))
        return phase.model_copy(update={"size": size, "dropout": dropout})


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, merging mappings at every depth."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings named by dotted paths, as nested changes."""
    changes: dict[str, Any] = {}
    for path, value in settings.items():
        named = isinstance(value, str) and path in ("optimiser", "schedule", "loss")
        for key in reversed(path.split(".") + ["name"] * named):
            value = {key: value}
        changes = merged(changes, value)
    return changes
