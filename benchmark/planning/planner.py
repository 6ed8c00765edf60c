"""From a request to its entries. Bad input is refused here, before anything is trained."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.api.recipe import merged
from benchmark.data.dataset import Dataset, check_source, open_dataset
from benchmark.errors import BenchError, BrokenPluginError, WeightsError, describe_with_location, suggest
from benchmark.observer import Observer
from benchmark.planning.entry_spec import OPTIONS, EntrySpec, Problem
from benchmark.planning.request import DEFAULT_LIMITS, Request
from benchmark.registry import anchored, installed, load_model, local_file, model_class
from benchmark.store.keys import key_of
from benchmark.store.records import Bounds, Budget, Decision, Objective
from benchmark.store.results import Results
from benchmark.suite import ModelItem, SuiteItem

IMBALANCE = 3
"""Past this ratio of the largest class to the smallest, accuracy would reward ignoring the small ones."""
AUTO = "auto"
"""The name of a row that stands for bench's own choice of model."""


@dataclass(frozen=True)
class Failure:
    """An entry that broke before it could be planned."""

    dataset: str
    dataset_source: str
    dataset_options: dict[str, Any]
    model: str
    plugin: str
    cause: str
    pretrained: bool = False
    variant: dict[str, Any] | None = None


class Planner:
    """Checks a request, opens its datasets, and makes the spec and the budget of each entry."""

    def __init__(self, request: Request, gpu: bool, observer: Observer) -> None:
        """This refuses all that can be refused without reading data."""
        self.request, self.gpu, self.observer = request, gpu, observer
        self.failures: list[Failure] = []
        self.models = self._chosen_models()
        """If there are none, bench screens candidates."""
        self._datasets = self._chosen_datasets()
        for item, source in self._datasets:
            self._check(f"datasets: {item.plugin}", check_source, source, item.options)
        for model in self.models:
            name = anchored(model.plugin, request.folder)
            self._check(f"models: {model.label}", load_model, name, self._options(model))
        for name in request.suite.candidates:
            self._check(f"candidates: {name}", model_class, anchored(name, request.folder))
        for model in self.models or [ModelItem(plugin=AUTO)]:
            limits = DEFAULT_LIMITS | request.given_limits(gpu, model)
            if not (limits["trials"] or limits["seeds"]):
                raise BenchError("With 0 trials and 0 seeds there is nothing to do.")
            if request.suite.folds and not limits["seeds"]:
                raise BenchError("Cross-validation scores finals, so --folds needs --seeds 1 or more.")

    def problems(self, results: Results | None = None) -> list[Problem]:
        """Open the datasets. If there are several, one that cannot be read fails only its own entries."""
        problems = []
        for item, source in self._datasets:
            try:
                history = None if self.request.suite.folds else results
                dataset = open_dataset(source, item.options, self.observer.preparing, history)
            except BenchError as error:
                if len(self._datasets) == 1:
                    raise
                for model in self.models or [ModelItem(plugin=AUTO)]:
                    names = (item.name or item.plugin, source, item.options, model.label, model.plugin)
                    self.fail(Failure(*names, str(error), variant=self._variant(model)))
                continue
            problems.append(self._problem(item, dataset))
        problems = _with_distinct_names(problems)
        for problem in problems:
            for note in (*problem.dataset.warnings, *problem.dataset.notes):
                self.observer.say(f"{problem.name}: {note}")
        return problems

    def spec(self, problem: Problem, model: ModelItem, screening: str | None = None) -> EntrySpec:
        """Return an entry's spec. A finalist of a `screening` already has the user's changes."""
        request, suite = self.request, self.request.suite
        limits = DEFAULT_LIMITS | request.given_limits(self.gpu, model)
        where = f"{request.where}: models: {model.label}" if request.where else model.label
        own = (model.recipe, f"{where}: recipe")
        return EntrySpec(
            problem=problem,
            name=model.label,
            plugin=anchored(model.plugin, request.folder),
            options=model.options if screening else self._options(model),
            changes=(own,) if screening else (self.user_changes[0], own, self.user_changes[1]),
            search=model.search | suite.search if screening else suite.search | model.search,
            prune=bool(limits["prune"]),
            seed=suite.seed,
            folder=request.folder,
            where=where,
            epochs=limits.get("epochs"),
            variant=self._variant(ModelItem(plugin=AUTO) if screening else model),
            screening=screening,
        )

    @property
    def user_changes(self) -> list[tuple[Mapping[str, Any], str]]:
        """The suite's changes to every recipe, and then those of `--set`."""
        given = {key: value for key, value in self.request.recipe.items() if key != OPTIONS}
        return [(self.request.suite.recipe, f"{self.request.where}: recipe"), (given, "--set")]

    def entry(
        self, problem: Problem, model: ModelItem, screening: str | None = None
    ) -> tuple[EntrySpec, Budget] | None:
        """Return an entry's spec and the budget that it would like, or `None` if its plugin is broken."""
        spec = self.spec(problem, model, screening)
        try:
            spec.check()
            spec.default.fetch_weights(self.observer.say)
            study = spec.study
        except Exception as error:
            if isinstance(error, BenchError) and not isinstance(error, BrokenPluginError):
                raise
            names = (problem.name, problem.dataset.source, problem.options, model.label, spec.plugin)
            self.fail(
                Failure(*names, describe_with_location(error), isinstance(error, WeightsError), spec.variant)
            )
            return None
        limits = DEFAULT_LIMITS | self.request.given_limits(self.gpu, model)
        counts = {key: limits[key] for key in ("trials", "seeds", "refit")}
        return spec, Budget(
            epochs=study.recipe["epochs"], recipe_epochs=spec.recipe_epochs, prune=study.prune, **counts
        )

    def _chosen_models(self) -> list[ModelItem]:
        models, only = list(self.request.suite.models), self.request.names("models")
        if self.request.verb == "tune" or not only:
            return models
        if not models:
            return [ModelItem(plugin=name) for name in dict.fromkeys(only)]
        self._refuse_unknown(
            "model", only, {name for model in models for name in (model.label, model.plugin)}
        )
        return [model for model in models if model.label in only or model.plugin in only]

    def _chosen_datasets(self) -> list[tuple[SuiteItem, str]]:
        items, only = (
            [self._with_images_anchored(item) for item in self.request.suite.datasets],
            self.request.names("datasets"),
        )
        self._refuse_unknown("dataset", only, {item.name or item.plugin for item in items})
        chosen = [
            (item, self._source(item)) for item in items if not only or (item.name or item.plugin) in only
        ]
        if len({key_of(source, repr(item.options)) for item, source in chosen}) < len(chosen):
            raise BenchError(f"{self.request.where}: datasets: the same dataset is listed twice.")
        return chosen

    def selector(self, problem: Problem) -> str | None:
        """Return what `--dataset` calls the problem's dataset, if the suite has others."""
        matches = (
            item.name or item.plugin
            for item, source in self._datasets
            if item.options == problem.options
            and problem.dataset.source in (source, str(Path(source).resolve()))
        )
        return next(matches, None) if len(self.request.suite.datasets) > 1 else None

    def _refuse_unknown(self, kind: str, names: list[str], known: set[str]) -> None:
        for name in names:
            if name not in known:
                raise BenchError(f"{self.request.where} has no {kind} '{name}'. {suggest(name, known)}")

    def _source(self, item: SuiteItem) -> str:
        name, folder = item.plugin, self.request.folder
        if local_file(name):
            return anchored(name, folder)
        path = folder / Path(name).expanduser()
        is_path = name.partition(":")[0] not in installed("dataset") and folder != Path()
        return str(path) if is_path and (path.exists() or "/" in name) else name

    def _with_images_anchored(self, item: SuiteItem) -> SuiteItem:
        """A folder of images may be named from the suite's folder. Otherwise it is sought in the dataset."""
        images = item.options.get("images")
        if isinstance(images, str) and self.request.where and (path := self.request.folder / images).is_dir():
            return item.model_copy(update={"options": item.options | {"images": str(path.absolute())}})
        return item

    def _options(self, model: ModelItem) -> dict[str, Any]:
        return merged(model.options, self.request.recipe.get(OPTIONS, {}))

    def _variant(self, model: ModelItem) -> dict[str, Any]:
        recipe = merged(merged(self.request.suite.recipe, model.recipe), self.request.recipe)
        return _dotted(merged({OPTIONS: model.options}, recipe))

    def _check(self, key: str, check: Callable[..., object], *arguments: Any) -> None:
        try:
            check(*arguments)
        except BrokenPluginError:
            pass  # It becomes a failed row.
        except BenchError as error:
            where = self.request.where
            raise type(error)(f"{where}: {key}: {error}" if where else str(error)) from None

    def _problem(self, item: SuiteItem, dataset: Dataset) -> Problem:
        suite, name = self.request.suite, item.name or dataset.name
        objective: Objective = "balanced_accuracy" if dataset.imbalance > IMBALANCE else "accuracy"
        for positive in suite.positive:
            if positive not in dataset.classes:
                raise BenchError(f"{name} has no class '{positive}'. {suggest(positive, dataset.classes)}")
        if not dataset.multi_label and set(suite.positive) >= set(dataset.classes):
            raise BenchError(f"--positive names every class of {name}, which leaves none to be negative.")
        if (suite.recall, suite.false_alarms) != (None, None) and not (suite.positive or dataset.multi_label):
            raise BenchError(f"A threshold needs --positive CLASS. {suggest('', dataset.classes)}")
        decision = Decision(
            positive=sorted(set(suite.positive)), recall=suite.recall, false_alarms=suite.false_alarms
        )
        size = round(suite.max_size) if suite.max_size else None
        problem = Problem(
            dataset=dataset,
            name=name,
            options=item.options,
            objective=suite.objective or ("average_precision" if dataset.multi_label else objective),
            decision=decision if suite.positive or dataset.multi_label else None,
            bounds=Bounds(latency_ms=suite.max_latency, size_bytes=size)
            if suite.max_latency or size
            else None,
        )
        if suite.positive and len(set(problem.target.is_positive(dataset.validation.labels).tolist())) < 2:
            raise BenchError(f"The validation images of {name} must include both positive and negative ones.")
        return problem

    def fail(self, failure: Failure) -> None:
        self.observer.say(f"{failure.dataset}/{failure.model} failed: {failure.cause}")
        self.failures.append(failure)


def _with_distinct_names(problems: list[Problem]) -> list[Problem]:
    """Tell datasets of one name apart by their folders, or else by their options."""

    def with_options(problem: Problem) -> str:
        values = ",".join(map(str, _dotted(problem.options).values()))
        return f"{problem.name}[{values}]" if values else problem.name

    def with_folders(problem: Problem) -> str:
        sources = [
            Path(other.dataset.source).parent.parts for other in problems if other.name == problem.name
        ]
        shared = next(
            (at for at, parts in enumerate(zip(*sources, strict=False)) if len(set(parts)) > 1), None
        )
        folders = Path(problem.dataset.source).parent.parts[shared:] if shared is not None else ()
        return "/".join([*folders, problem.name])

    for rename in (with_folders, with_options):
        uses = Counter(problem.name for problem in problems)
        problems = [replace(each, name=rename(each)) if uses[each.name] > 1 else each for each in problems]
    return problems


def _dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
