"""An entry as planned: a model on a dataset, its search space, and the key of its study."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.api import Dimension, Task
from benchmark.api.recipe import merged, nested
from benchmark.data.dataset import Dataset
from benchmark.errors import BenchError, suggest
from benchmark.jobs.work import REVISION, Indices, LabelledRows
from benchmark.metrics.targets import Target
from benchmark.planning.model import Model, resolve_model
from benchmark.registry import local_class, local_file
from benchmark.store.keys import key_of
from benchmark.store.records import Bounds, Decision, Objective, Settings, Study

OPTIONS = "options"
NOT_SEARCHABLE = ("epochs", "tta")
RANKING_OBJECTIVES = ("auc", "average_precision")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A dataset and the question that is asked of it. All the entries on the dataset share it."""

    dataset: Dataset
    name: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    objective: Objective = "accuracy"
    decision: Decision | None = None
    """The positive classes and the rate to meet. Each entry chooses its own thresholds."""
    bounds: Bounds | None = None
    is_fold: bool = False
    """The dataset is one division of a cross-validation, and shares its features with the others."""

    @property
    def task(self) -> Task:
        data = self.dataset
        return Task(
            classes=len(data.classes),
            train_images=len(data.train),
            image_size=data.image_size,
            multi_label=data.multi_label,
        )

    @property
    def target(self) -> Target:
        positive = self.decision.positive if self.decision else []
        return Target(self.dataset.multi_label, tuple(sorted(map(self.dataset.classes.index, positive))))

    @property
    def search_target(self) -> Target:
        """The target that trials are scored for. Most objectives ignore the positive classes."""
        return self.target if self.objective in RANKING_OBJECTIVES else Target(self.dataset.multi_label)

    def labelled(self, indices: Indices) -> LabelledRows:
        """Return these rows of the dataset with their labels, for a job."""
        data, labels = self.dataset, self.dataset.labels[indices]
        # A validation class that train lacks can only be wrong, whichever number it has.
        return LabelledRows(indices, labels if data.multi_label else labels.clip(max=len(data.classes)))


@dataclass(frozen=True, kw_only=True)
class EntrySpec:
    """All that determines an entry's results, apart from how many trials and seeds it gets."""

    problem: Problem
    name: str
    plugin: str
    options: dict[str, Any] = field(default_factory=dict)
    changes: tuple[tuple[Mapping[str, Any], str], ...] = ()
    """Changes to the recipe, the widest first, each with where it was written."""
    search: dict[str, Dimension | None] = field(default_factory=dict)
    prune: bool = True
    seed: int = 0
    folder: Path = Path()
    """What relative paths start from."""
    where: str = ""
    """What messages call the entry."""
    epochs: float | None = None
    """The budget's length, if it is not the recipe's."""
    variant: dict[str, Any] = field(default_factory=dict)
    """What the user changed in the recipe and the options, by dotted name."""
    screening: str | None = None
    """The key of the screening that chose the entry."""

    @property
    def dataset(self) -> Dataset:
        return self.problem.dataset

    @property
    def label(self) -> str:
        return f"{self.problem.name}/{self.name}"

    def model(self, settings: Settings, epochs: float | None = None) -> Model:
        """Return the model of a trial with these settings."""
        changes = nested(settings)
        options = merged(self.options, changes.pop(OPTIONS, {}))
        if length := epochs or self.epochs:
            changes["epochs"] = length
        all_changes = (*self.changes, (changes, f"{self.where}: search"))
        return resolve_model(self.plugin, options, all_changes, self.problem.task, self.folder)

    @cached_property
    def default(self) -> Model:
        return self.model({})

    @cached_property
    def recipe_epochs(self) -> float:
        return replace(self, epochs=None).default.recipe.epochs

    @cached_property
    def space(self) -> dict[str, Dimension]:
        space = {}
        for path, dimension in {**self.default.plugin.space(self.default.recipe), **self.search}.items():
            is_float = type(self._default_of(path, dimension)) is float
            if dimension and is_float and dimension.low is not None and dimension.high is not None:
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
        """How many different trials there can be, if the space has only choices."""
        if not all(dimension.choices for dimension in self.space.values()):
            return None
        is_outside = any(self.defaults[path] not in dimension for path, dimension in self.space.items())
        return math.prod(len(set(dimension.choices or ())) for dimension in self.space.values()) + is_outside

    @cached_property
    def study(self) -> Study:
        model, problem = self.default, self.problem
        return Study(
            train_fingerprint=self.dataset.train.fingerprint,
            validation_fingerprint=self.dataset.validation.fingerprint,
            plugin=model.name,
            plugin_version=model.plugin.version,
            plugin_source=model.spec.plugin_source,
            options=model.options,
            weights=model.weights.key if model.weights else None,
            revision=REVISION,
            stored_size=model.stored_size,
            recipe=model.recipe.model_dump(mode="json"),
            space={
                path: value.model_dump(mode="json", exclude_none=True) for path, value in self.space.items()
            },
            objective=problem.objective,
            # A head trains in a moment, so pruning it would give up accuracy and save nothing.
            prune=self.prune and not model.recipe.probe,
            seed=self.seed,
            positive=[self.dataset.classes[at] for at in problem.search_target.positive],
            rate_factors=self._rate_factors(),
        )

    @cached_property
    def key(self) -> str:
        """The study's key. It hashes the content of every file that the study names, and never its path."""
        named = {"format", "plugin", "options", "recipe"}
        model = self.default
        return key_of(
            self.study.model_dump(mode="json", exclude=named), model.network_key, model.recipe_content
        )

    def check(self) -> None:
        """Refuse a search with impossible edges or another trial 0 than the recipe, and misspelt names."""
        recipes = [self.default.recipe]
        for path, dimension in self.space.items():
            edges = dimension.choices or (dimension.low, dimension.high)
            recipes += [self.model({path: value}).recipe for value in edges]
            if self.model({path: self.defaults[path]}).recipe != self.default.recipe:
                raise BenchError(
                    f"{self.where}: search: {path} cannot be searched without changing the recipe."
                )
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

    def _rate_factors(self) -> dict[str, float]:
        """The plugin's range of `lr` suits its own optimiser, so other optimisers get it scaled to theirs."""
        if "optimiser" not in self.space or "lr" not in self.space or "lr" in self.search:
            return {}
        names = [str(name) for name in self.space["optimiser"].choices or ()]
        return {name: self.model({"optimiser": name}).recipe.lr / self.default.recipe.lr for name in names}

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
