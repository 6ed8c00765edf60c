"""An entry as planned: its model resolved for its dataset, and the key of its study."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from benchmark.api import Dimension, ModelPlugin, Recipe, Task
from benchmark.api.recipe import merged, nested
from benchmark.data.dataset import Dataset
from benchmark.errors import BenchError, PluginError, suggest
from benchmark.jobs.job import REVISION, Input
from benchmark.registry import anchored, load_model, local_class, local_file, source_hash
from benchmark.store.keys import key_of, key_of_file
from benchmark.store.records import Objective, Settings, Study

OPTIONS = "options"
NOT_SEARCHABLE = ("epochs", "tta")


@dataclass(frozen=True)
class Model:
    """A plugin with every setting decided."""

    plugin: ModelPlugin
    recipe: Recipe

    @property
    def options(self) -> dict[str, Any]:
        return self.plugin.model_dump(mode="json")

    @cached_property
    def weights(self) -> Input | None:
        path = self.plugin.weights()
        return file_input(Path(path).absolute()) if path else None


@dataclass(frozen=True)
class EntrySpec:
    dataset: Dataset
    dataset_name: str
    dataset_options: dict[str, Any]
    name: str
    plugin: str
    options: dict[str, Any]
    changes: tuple[tuple[Mapping[str, Any], str], ...]
    """Recipe overrides, widest first, each with where it was written."""
    search: dict[str, Dimension | None]
    objective: Objective
    prune: bool
    seed: int
    folder: Path
    """What relative paths start from."""
    where: str
    epochs: float | None = None
    """The budget's length, if not the recipe's."""

    @property
    def label(self) -> str:
        return f"{self.dataset_name}/{self.name}"

    @property
    def task(self) -> Task:
        data = self.dataset
        return Task(classes=len(data.classes), train_images=len(data.train), image_size=data.image_size)

    def model(self, settings: Settings, epochs: float | None = None) -> Model:
        changes = nested(settings)
        plugin = load_model(self.plugin, merged(self.options, changes.pop(OPTIONS, {})))
        paths = {
            key: (self.folder / value.expanduser()).absolute()
            for key, value in plugin
            if isinstance(value, Path)
        }
        plugin = plugin.model_copy(update=paths)
        recipe = plugin.recipe(self.task)
        if length := epochs or self.epochs:
            changes["epochs"] = length
        for change, where in (*self.changes, (changes, f"{self.where}: search")):
            recipe = recipe.updated(change, where)
        for part in ("optimiser", "loss"):
            chosen = getattr(recipe, part)
            found = chosen.model_copy(update={"name": anchored(chosen.name, self.folder)})
            recipe = recipe.model_copy(update={part: found})
        return Model(plugin, recipe)

    @cached_property
    def default(self) -> Model:
        return self.model({})

    @cached_property
    def recipe_epochs(self) -> float:
        return replace(self, epochs=None).default.recipe.epochs

    @cached_property
    def source(self) -> str:
        return source_hash(type(self.default.plugin))

    @cached_property
    def space(self) -> dict[str, Dimension]:
        space = {}
        for path, dimension in {**self.default.plugin.space(self.default.recipe), **self.search}.items():
            default = self._default_of(path, dimension)
            if (
                dimension
                and dimension.low is not None
                and dimension.high is not None
                and type(default) is float
            ):
                dimension = dimension.model_copy(
                    update={"low": float(dimension.low), "high": float(dimension.high)}
                )
            if dimension:
                space[path] = dimension
        return space

    @cached_property
    def defaults(self) -> Settings:
        """The settings of trial 0."""
        return {path: self._default_of(path, dimension) for path, dimension in self.space.items()}

    @cached_property
    def points(self) -> int | None:
        """How many different trials there can be, if the space is all choices."""
        if not all(dimension.choices for dimension in self.space.values()):
            return None
        inside = all(self.defaults[path] in dimension for path, dimension in self.space.items())
        return math.prod(len(set(dimension.choices or ())) for dimension in self.space.values()) + (
            not inside
        )

    @cached_property
    def study(self) -> Study:
        model = self.default
        return Study(
            train_fingerprint=self.dataset.train.fingerprint,
            validation_fingerprint=self.dataset.validation.fingerprint,
            plugin=self.plugin,
            plugin_version=model.plugin.version,
            plugin_source=self.source,
            options=model.options,
            weights=model.weights.key if model.weights else None,
            revision=REVISION,
            stored_size=model.recipe.stored_size(self.dataset.image_size),
            sources={role: file.key for role, file in self.sources(model.recipe).items()},
            recipe=model.recipe.model_dump(mode="json"),
            space={
                path: value.model_dump(mode="json", exclude_none=True) for path, value in self.space.items()
            },
            objective=self.objective,
            prune=self.prune,
            seed=self.seed,
        )

    @cached_property
    def key(self) -> str:
        return key_of(self.study.model_dump(mode="json", exclude={"format"}))

    def sources(self, recipe: Recipe) -> dict[str, Input]:
        """The user's own files that a job needs, by role."""
        files = (local_file(name) for name in (self.plugin, recipe.optimiser.name, recipe.loss.name))
        return {f"source:{file}": file_input(file) for file in files if file}

    def check(self) -> None:
        """Refuse a search whose edges are impossible values, or a recipe that names what does not exist."""
        recipes = [self.default.recipe]
        for path, dimension in self.space.items():
            edges = dimension.choices or (dimension.low, dimension.high)
            recipes += [self.model({path: value}).recipe for value in edges]
        for name in {part.name for recipe in recipes for part in (recipe.optimiser, recipe.loss)}:
            if local_file(name):
                local_class(name, object)
        transforms = self.default.recipe.albumentations
        if transforms and any("albumentations" in change for change, _ in self.changes):
            from benchmark.training.augment.pipelines import Pipeline

            try:
                Pipeline(transforms, self.default.recipe.size, 0.5)
            except BenchError as error:
                raise BenchError(f"{self.where}: recipe: albumentations: {error}") from None

    def _default_of(self, path: str, dimension: Dimension | None) -> Any:
        if path in NOT_SEARCHABLE:
            raise BenchError(f"{self.where}: search: {path} cannot be searched.")
        value: Any = {**self.default.recipe.model_dump(mode="json"), OPTIONS: self.default.options}
        keys = path.split(".")
        for depth, key in enumerate(keys):
            if depth == 2 and keys[1] == OPTIONS and key not in value and dimension:
                raise BenchError(f"{self.where}: search: {path} needs a default. Set it in the recipe too.")
            if not isinstance(value, dict) or key not in value:
                options = [f"{OPTIONS}.{name}" for name in self.default.options if not depth]
                hint = suggest(key, [*value, *options] if isinstance(value, dict) else [])
                raise BenchError(f"{self.where}: search: there is no setting '{path}'. {hint}")
            value = value[key]
        return value["name"] if isinstance(value, dict) and "name" in value else value


def file_input(path: Path) -> Input:
    try:
        state = path.stat()
    except OSError as error:
        raise PluginError(f"Cannot read {path}: {error.strerror}.") from None
    return Input(_file_key(path, state.st_mtime_ns, state.st_size) + path.suffix.lower(), path)


@cache
def _file_key(path: Path, *state: int) -> str:
    return key_of_file(path)
