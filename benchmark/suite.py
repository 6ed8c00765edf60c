"""Suites: their schema, and reading them from YAML."""

import os
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from benchmark.api import Dimension
from benchmark.api.schema import Schema
from benchmark.errors import BenchError, suggest
from benchmark.store.records import Objective
from benchmark.text import fraction

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 100_000, 30
UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def seconds(text: Any) -> float:
    """Read a length of time such as `90s`, `30m` or `1h30m`. `none` gives 0, which sets no limit."""
    text = str(text).strip().lower()
    if text == "none":
        return 0
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError(f"'{text}' is not a length of time. Give a unit, as in 90s, 30m or 1h30m")
    if not (total := sum(float(amount) * UNITS[unit[0]] for amount, unit in re.findall(_SPAN, text))):
        raise ValueError("a length of time must be above 0")
    return total


def _measure(what: str, example: str, units: dict[str, float]) -> Callable[[Any], float]:
    """Return a parser for a number with one of `units`."""

    def parse(text: Any) -> float:
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(\S*)", str(text).strip().lower())
        if not (match and match[2] in units and float(match[1])):
            raise ValueError(f"'{text}' is not {what} above 0. Write it like {example}")
        return float(match[1]) * units[match[2]]

    return parse


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Duration = Annotated[float, BeforeValidator(seconds)]
Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Share = Annotated[float, BeforeValidator(lambda value: fraction(value, "A rate"))]
Milliseconds = Annotated[float, BeforeValidator(_measure("a latency", "5ms", {"ms": 1, "s": 1000}))]
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
Bytes = Annotated[float, BeforeValidator(_measure("a size", "20MB", _BYTES))]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
Search = dict[str, Dimension | None]


class Limits(Schema):
    """A budget as it is written. What it leaves out is taken from the next wider budget."""

    trials: Annotated[int, Field(ge=0, le=100_000)] | None = None
    epochs: Annotated[float, Field(gt=0, le=100_000)] | None = None
    seeds: Annotated[int, Field(ge=0, le=1000)] | None = None
    prune: bool | None = None
    refit: bool | None = None
    time: Duration | None = None


class SuiteBudget(Limits):
    cpu: Limits | None = None
    gpu: Limits | None = None

    def on(self, gpu: bool) -> dict[str, Any]:
        narrower = (self.gpu if gpu else self.cpu) or Limits()
        return self.model_dump(exclude_none=True, exclude={"cpu", "gpu"}) | narrower.model_dump(
            exclude_none=True
        )


class SuiteItem(Schema):
    """A dataset or a model, which may be written as its plugin's name alone."""

    plugin: Name
    name: Name | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        return {"plugin": values} if isinstance(values, str | int) else values


class ModelItem(SuiteItem):
    recipe: dict[str, Any] = Field(default_factory=dict)
    search: Search = Field(default_factory=dict)
    budget: SuiteBudget = Field(default_factory=SuiteBudget)

    @property
    def label(self) -> str:
        """Its name on a leaderboard, where a local file appears without its folder."""
        short = re.sub(r"^.*[/\\](?=[^/\\]+\.py(:\w+)?$)", "", self.plugin)
        return self.name or re.sub(r"^(\w+)\.py:\1$", r"\1", short)

    @field_validator("budget")
    @classmethod
    def _has_no_time(cls, budget: SuiteBudget) -> SuiteBudget:
        if "time" in budget.on(gpu=True) | budget.on(gpu=False):
            raise ValueError("time is shared by all models, so it belongs in the suite's own budget")
        return budget


class Suite(Schema):
    datasets: Annotated[tuple[SuiteItem, ...], Field(min_length=1)]
    models: tuple[ModelItem, ...] = ()
    """With none, bench screens the plugins' candidates on each dataset."""
    candidates: Names = ()
    """Further models to screen, such as local files."""
    recipe: dict[str, Any] = Field(default_factory=dict)
    search: Search = Field(default_factory=dict)
    budget: SuiteBudget = Field(default_factory=SuiteBudget)
    objective: Objective | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    positive: Names = ()
    recall: Share | None = None
    false_alarms: Share | None = None
    max_latency: Milliseconds | None = None
    max_size: Bytes | None = None
    seed: NonNegativeInt = 0
    stall_timeout: Duration = 600.0
    snapshot_interval: Duration = 60.0

    @field_validator("datasets", "models", mode="before")
    @classmethod
    def _from_one(cls, items: Any) -> Any:
        if isinstance(items, list):
            return [item for item in items if item is not None]
        return [items] if isinstance(items, str | int | dict) else items

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        labels = [model.label for model in self.models]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"the model '{twice[0]}' is listed twice. Give each its own name:")
        if self.recall is not None and self.false_alarms is not None:
            raise ValueError("one threshold cannot set both recall and false_alarms. Give one of them")
        return self


def bundled_suites() -> dict[str, Path]:
    paths = (Path(str(file)) for file in files("bench_suites").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}


def find_suite(name: str) -> Path:
    path, bundled = Path(name).expanduser(), bundled_suites()
    if path.is_file():
        return path
    if path.stem in bundled and path in (Path(path.stem), Path("suites", f"{path.stem}.yaml")):
        return bundled[path.stem]
    raise BenchError(f"'{name}' is neither a file nor a bundled suite. {suggest(path.stem, bundled)}")


def read_suite(path: Path) -> Suite:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BenchError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a suite.")
        values = read_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise BenchError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_suite(values, str(path))


def parse_suite(values: Any, where: str) -> Suite:
    if not isinstance(values, dict):
        raise BenchError(f"{where} is not a suite, which needs at least `datasets:` and a list of them.")
    return Suite.parse({key: value for key, value in values.items() if value is not None}, where)


def read_yaml(source: bytes | str, where: str) -> Any:
    text = os.fsencode(source)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        unseen = {"\t": "tabs", "\xa0": "non-breaking spaces"}
        hints = [
            f" Replace its {name} with spaces." for sign, name in unseen.items() if sign.encode() in text
        ]
        raise BenchError(f"{where}{line}: {error.problem}.{''.join(hints)}") from None
    except yaml.YAMLError:
        raise BenchError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise BenchError(f"{where}: {error}.") from None


class _Loader(yaml.SafeLoader):
    """Reads values as people mean them: `1e-3` is a number, and `007`, `1:30` and `2026-05-01` are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":bool", ":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self.depth = 0
        self.sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children, keys = [child for pair in node.value for child in pair], set()
            for key, _ in node.value:
                if str(key.value) in keys:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                keys.add(str(key.value))
        # An alias counts for all that it stands for, and one inside its own anchor for too much.
        unfinished = node.end_mark is None
        self.sizes[id(node)] = 1 + sum(self.sizes[id(child)] for child in children)
        if unfinished or self.sizes[id(node)] > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        return node


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:int", re.compile(r"^[-+]?(0|[1-9][\d_]*)$"), list("-+0123456789")
)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"),
    list("-+.0123456789"),
)
