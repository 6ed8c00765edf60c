"""A model plugin with every setting decided."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from benchmark.api import ModelPlugin, Recipe, Task
from benchmark.api.probe import JoinedBackbone, Probe
from benchmark.errors import BenchError, PluginError
from benchmark.jobs.work import REVISION, Input, ModelSpec
from benchmark.local_code import hash_of_sources, source_files
from benchmark.registry import anchored, load_model, local_file, source_hash
from benchmark.store.keys import key_of, key_of_file

Changes = Iterable[tuple[Mapping[str, Any], str]]
"""Changes to a recipe, in the order that they apply, each with where the user wrote it."""


@dataclass(frozen=True)
class Model:
    """Nothing is downloaded until `weights` is asked for."""

    name: str
    """The plugin's name, with any local file as an absolute path."""
    plugin: ModelPlugin
    recipe: Recipe
    task: Task
    joined: tuple[Model, ...] = ()
    """The further backbones of a probe."""

    @property
    def backbones(self) -> tuple[Model, ...]:
        return (self, *self.joined)

    @property
    def options(self) -> dict[str, Any]:
        return self.plugin.model_dump(mode="json")

    @property
    def stored_size(self) -> int:
        return self.recipe.stored_size(self.task.image_size)

    @cached_property
    def weights(self) -> Input | None:
        path = self.plugin.weights()
        return file_input(Path(path).absolute()) if path else None

    @cached_property
    def network_key(self) -> str:
        """Identifies the untrained network by content, so that moving a file changes nothing."""
        kind = type(self.plugin)
        files = {
            key: file_input(value).key
            for key, value in self.plugin
            if isinstance(value, Path) and value.is_file()
        }
        start = self.weights.key if self.weights else repr(self.task)
        return key_of(kind.__name__, kind.version, source_hash(kind), self.options | files, start, REVISION)

    @cached_property
    def recipe_content(self) -> dict[str, Any]:
        """The recipe with hashes in place of the paths of the files that it names."""
        content = self.recipe.model_dump(mode="json")
        for part in ("optimiser", "loss"):
            if file := local_file(name := content[part]["name"]):
                content[part]["name"] = name.replace(str(file), hash_of_sources(file))
        if self.joined:
            content["probe"]["join"] = [(other.network_key, other.recipe_content) for other in self.joined]
        return content

    @cached_property
    def spec(self) -> ModelSpec:
        """The model as a worker receives it."""
        files = filter(None, map(local_file, (self.name, self.recipe.optimiser.name, self.recipe.loss.name)))
        return ModelSpec(
            plugin=self.name,
            plugin_source=source_hash(type(self.plugin)),
            options=self.options,
            task=self.task,
            recipe=self.recipe,
            weights=self.weights,
            sources={str(file): tuple(map(file_input, source_files(file))) for file in files},
            network_key=self.network_key,
        )

    def fetch_weights(self, say: Callable[[str], None]) -> None:
        """Download whatever is missing, saying so first."""
        for model in self.backbones:
            if "weights" not in vars(model) and (download := model.plugin.pending_download()):
                say(f"Downloading {download}.")
            _ = model.weights


def resolve_model(name: str, options: Mapping[str, Any], changes: Changes, task: Task, folder: Path) -> Model:
    """Load a plugin and apply `changes` to its recipe. Relative paths start from `folder`."""
    name = anchored(name, folder)
    plugin = load_model(name, options)
    paths = {
        key: (folder / value.expanduser()).absolute() for key, value in plugin if isinstance(value, Path)
    }
    plugin = plugin.model_copy(update=paths)
    recipe = plugin.recipe(task)
    for change, where in changes:
        recipe = recipe.updated(change, where)
    for part in ("optimiser", "loss"):
        chosen = getattr(recipe, part)
        recipe = recipe.model_copy(
            update={part: chosen.model_copy(update={"name": anchored(chosen.name, folder)})}
        )
    if not (recipe.probe and recipe.probe.join):
        return Model(name, plugin, recipe, task)
    joined = tuple(_resolve_joined(other, recipe, task, folder) for other in recipe.probe.join)
    # Their whole recipes are recorded, so that a later change to a plugin's defaults cannot alter the model.
    whole = [
        JoinedBackbone(plugin=m.name, options=m.options, recipe=m.recipe.model_dump(mode="json"))
        for m in joined
    ]
    probe = recipe.probe.model_copy(update={"join": tuple(whole)})
    return Model(name, plugin, recipe.model_copy(update={"probe": probe}), task, joined)


def _resolve_joined(backbone: JoinedBackbone, first: Recipe, task: Task, folder: Path) -> Model:
    """Resolve a joined backbone. It reads the same pixels as the first, and the same augmented views."""
    assert first.probe
    if (backbone.recipe.get("probe") or {}).get("join"):
        raise BenchError("probe.join: a joined backbone cannot join others. List them all in one place.")
    shared = {"decode_size": first.stored_size(task.image_size), "crop": first.crop}
    probe = {"probe": Probe(views=first.probe.views).model_dump()}
    changes = [(backbone.recipe, "probe.join"), (shared | probe, "probe.join")]
    return resolve_model(backbone.plugin, backbone.options, changes, task, folder)


def file_input(path: Path) -> Input:
    try:
        state = path.stat()
    except OSError as error:
        raise PluginError(f"Cannot read {path}: {error.strerror}.") from None
    return Input(_file_key(path, state.st_mtime_ns, state.st_size) + path.suffix.lower(), path)


@cache
def _file_key(path: Path, *state: int) -> str:
    return key_of_file(path)
