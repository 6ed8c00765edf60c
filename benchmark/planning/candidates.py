"""Gathering the candidates that the model plugins offer for screening."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.api import Candidate, Task
from benchmark.errors import BenchError, BrokenPluginError, describe_with_location
from benchmark.planning.model import Model, resolve_model
from benchmark.registry import anchored, installed, local_file, model_class, source_hash
from benchmark.store.keys import key_of
from benchmark.suite import ModelItem

LARGEST_SHARED_SIZE = 224
"""Candidates read one array of pixels of up to this size, so that they can be joined and combined."""


@dataclass(frozen=True, eq=False)
class Offer:
    """A candidate, resolved for one dataset."""

    candidate: Candidate
    model: Model

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def family(self) -> str:
        return self.candidate.family or self.candidate.name

    @property
    def source(self) -> str:
        return source_hash(type(self.model.plugin))

    @property
    def is_probe(self) -> bool:
        return self.model.recipe.probe is not None

    def item(self, name: str | None = None, **changes: Any) -> ModelItem:
        """Return the candidate as a suite would list it, with `changes` to its recipe."""
        recipe = self.model.recipe.updated(changes, self.name).model_dump(mode="json")
        usual = self.model.plugin.recipe(self.model.task).model_dump(mode="json")
        differing = {key: value for key, value in recipe.items() if value != usual[key]}
        return ModelItem(
            plugin=self.model.name, name=name or self.name, options=self.candidate.options, recipe=differing
        )


def gather_offers(
    task: Task,
    gpu: bool,
    say: Callable[[str], None],
    extra: Iterable[str] = (),
    changes: Sequence[tuple[Mapping[str, Any], str]] = (),
    folder: Path = Path(),
) -> list[Offer]:
    """Return the candidates of the `extra` models and of all installed ones, with the user's `changes`."""
    offers: dict[str, Offer] = {}
    extra = [anchored(name, folder) for name in extra]
    shared = {"decode_size": max(4, min(LARGEST_SHARED_SIZE, task.image_size))}
    for plugin in dict.fromkeys([*extra, *sorted(installed("model"))]):
        try:
            kind, has_argument = model_class(plugin), ":" in plugin and not local_file(plugin)
            own = list(kind.candidates(task, gpu)) if "candidates" in vars(kind) and not has_argument else []
        except Exception as error:
            if isinstance(error, BenchError) and not isinstance(error, BrokenPluginError) and plugin in extra:
                raise
            say(f"The model '{plugin}' is left out: {describe_with_location(error)}")
            continue
        if plugin in extra and not own:
            own = [Candidate(name=ModelItem(plugin=plugin).label)]
        for candidate in own:
            steps = [(candidate.recipe, candidate.name), *changes]
            model = resolve_model(plugin, candidate.options, steps, task, folder)
            if model.recipe.decode_size is None and model.recipe.size <= LARGEST_SHARED_SIZE:
                model = replace(model, recipe=model.recipe.updated(shared, candidate.name))
            # A change such as `--set size=112` can make several candidates the same.
            offers.setdefault(
                key_of(plugin, model.options, model.recipe.model_dump(mode="json")), Offer(candidate, model)
            )
    return list(offers.values())
