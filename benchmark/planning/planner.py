"""From a suite to its entries. Bad input is refused here, before anything starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.data.dataset import Dataset, check_source, open_dataset
from benchmark.errors import BenchError, BrokenPluginError, WeightsError, describe, suggest
from benchmark.observer import Observer
from benchmark.planning.entry_spec import EntrySpec
from benchmark.planning.shortlist import FALLBACK, shortlist
from benchmark.registry import anchored, installed, load_model, local_file
from benchmark.store.records import Budget, Objective
from benchmark.suite import Item, Limits, ModelItem, Suite

DEFAULT_LIMITS = {"trials": 20, "seeds": 3, "prune": True}
IMBALANCE = 3
"""Past this ratio of the largest class to the smallest, accuracy would reward ignoring the small ones."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A suite, and what the command line adds to it."""

    suite: Suite
    where: str
    folder: Path
    """What the suite's relative paths start from."""
    command: str
    only: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    recipe: dict[str, Any] = field(default_factory=dict)

    def limits_for(self, gpu: bool, model: ModelItem | None = None) -> dict[str, Any]:
        own = model.budget.on(gpu) if model else {}
        return DEFAULT_LIMITS | self.suite.budget.on(gpu) | own | self.limits.model_dump(exclude_none=True)


@dataclass(frozen=True)
class Failure:
    """An entry that broke before it could be planned."""

    dataset: str
    dataset_source: str
    model: str
    plugin: str
    cause: str
    pretrained: bool = False


class Planner:
    def __init__(self, request: Request, gpu: bool, observer: Observer) -> None:
        self.request, self.gpu, self.observer = request, gpu, observer
        self.entries: list[tuple[EntrySpec, Budget]] = []
        self.failures: list[Failure] = []

    def plan(self) -> None:
        request, models = self.request, self._models()
        sources = [self._source(item) for item in request.suite.datasets]
        if len(set(sources)) < len(sources):
            raise BenchError(f"{request.where}: datasets: the same dataset is listed twice.")
        for item, source in zip(request.suite.datasets, sources, strict=True):
            self._check(f"datasets: {item.plugin}", check_source, source, item.options)
        for model in models:
            self._check(
                f"models: {model.label}", load_model, anchored(model.plugin, request.folder), model.options
            )
        for item, source in zip(request.suite.datasets, sources, strict=True):
            try:
                dataset = open_dataset(source, item.options, self.observer.preparing)
            except BenchError as error:
                if len(sources) == 1:
                    raise
                for model in models or [ModelItem(plugin=FALLBACK)]:
                    self._fail(
                        Failure(item.name or item.plugin, source, model.label, model.plugin, str(error))
                    )
                continue
            for note in dataset.notes:
                self.observer.say(f"{item.name or dataset.name}: {note}")
            if models:
                for model in models:
                    self._add(item, dataset, model)
            else:
                self._pick(item, dataset)

    def _models(self) -> list[ModelItem]:
        models, only = list(self.request.suite.models), self.request.only
        if not models:
            return [ModelItem(plugin=name) for name in dict.fromkeys(only)]
        names = {name for model in models for name in (model.label, model.plugin)}
        for name in only:
            if name not in names:
                raise BenchError(f"{self.request.where} has no model '{name}'. {suggest(name, names)}")
        return [model for model in models if not only or model.label in only or model.plugin in only]

    def _source(self, item: Item) -> str:
        name, folder = item.plugin, self.request.folder
        if local_file(name):
            return anchored(name, folder)
        path = folder / Path(name).expanduser()
        is_path = name.partition(":")[0] not in installed("dataset") and folder != Path()
        return str(path) if is_path and (path.exists() or "/" in name) else name

    def _check(self, key: str, check: Any, name: str, options: dict[str, Any]) -> None:
        try:
            check(name, options)
        except BrokenPluginError:
            pass  # It becomes a failed row.
        except BenchError as error:
            raise type(error)(
                f"{self.request.where}: {key}: {error}" if self.request.where else str(error)
            ) from None

    def _pick(self, item: Item, dataset: Dataset) -> None:
        picks, reason = shortlist(dataset, self.gpu)
        self.observer.say(f"For {reason}, bench picked {', '.join(picks)}. Name others with --model.")
        if not [name for name in picks if self._add(item, dataset, ModelItem(plugin=name), picked=True)]:
            self.observer.say(f"Training {FALLBACK} from scratch instead.")
            self._add(item, dataset, ModelItem(plugin=FALLBACK))

    def _add(self, item: Item, dataset: Dataset, model: ModelItem, picked: bool = False) -> bool:
        request, suite = self.request, self.request.suite
        limits = request.limits_for(self.gpu, model)
        if not (limits["trials"] or limits["seeds"]):
            raise BenchError("With 0 trials and 0 seeds there is nothing to do.")
        where = f"{request.where}: models: {model.label}" if request.where else model.label
        objective: Objective = "balanced_accuracy" if dataset.imbalance > IMBALANCE else "accuracy"
        spec = EntrySpec(
            dataset=dataset,
            dataset_name=item.name or dataset.name,
            dataset_options=item.options,
            name=model.label,
            plugin=anchored(model.plugin, request.folder),
            options=model.options,
            changes=(
                (suite.recipe, f"{request.where}: recipe"),
                (model.recipe, f"{where}: recipe"),
                (request.recipe, "--set"),
            ),
            search=suite.search | model.search,
            objective=suite.objective or objective,
            prune=limits["prune"],
            seed=suite.seed,
            folder=request.folder,
            where=where,
            epochs=limits.get("epochs"),
        )
        try:
            spec.check()
            epochs = spec.study.recipe["epochs"]
        except Exception as error:
            if isinstance(error, BenchError) and not isinstance(error, BrokenPluginError):
                raise
            no_weights = isinstance(error, WeightsError)
            if picked and no_weights:
                self.observer.say(f"Dropped {model.label}: {error}")
            else:
                names = (spec.dataset_name, dataset.source, model.label, spec.plugin)
                self._fail(Failure(*names, describe(error), pretrained=no_weights))
            return False
        counts = {key: limits[key] for key in DEFAULT_LIMITS}
        self.entries.append((spec, Budget(epochs=epochs, recipe_epochs=spec.recipe_epochs, **counts)))
        return True

    def _fail(self, failure: Failure) -> None:
        self.observer.say(f"{failure.dataset}/{failure.model} failed: {failure.cause}")
        self.failures.append(failure)
