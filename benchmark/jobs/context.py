"""What a job has on its worker: local copies of its files, a device, and the plugins that it names."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from benchmark import cache
from benchmark.api import ModelPlugin, Recipe
from benchmark.errors import PluginError
from benchmark.folders import replacing
from benchmark.jobs.work import Input, ModelSpec
from benchmark.registry import load_model, local_file, source_hash
from benchmark.store.keys import key_of
from benchmark.training.monitor import Monitor
from benchmark.training.networks import FlatFeatures, placed
from benchmark.training.seeds import Stream, reseed

KEPT_BACKBONE_BYTES = 2**30
"""A worker keeps its most recently used backbones up to this size, since building one takes seconds."""

_backbones: dict[tuple[str, torch.device], FlatFeatures] = {}


class UnusableError(PluginError):
    """This worker lacks the plugin, or has another version of it."""


@dataclass(frozen=True)
class JobContext:
    """`files` maps the keys of the job's inputs to their paths on this machine."""

    files: dict[str, Path]
    device: torch.device
    monitor: Monitor
    micro_batch: int | None = None

    def path(self, file: Input) -> Path:
        return self.files[file.key]

    def stopwatch(self) -> Callable[[], float]:
        """Return a function that gives the seconds of one core, or of the GPU, that have been used since.

        Processor time does not depend on how many cores the job happened to borrow, or on other programs.
        """
        clock = time.process_time if self.device.type == "cpu" else time.perf_counter
        started = clock()
        return lambda: clock() - started

    def plugin(self, model: ModelSpec) -> ModelPlugin:
        try:
            plugin = load_model(self._local(model, model.plugin), model.options)
        except PluginError as error:
            raise UnusableError(str(error)) from None
        if source_hash(type(plugin)) != model.plugin_source:
            raise UnusableError(
                f"The model '{model.plugin}' is not the same here as when the command started. "
                "Install one version on every node, and run the command again."
            )
        return plugin

    def recipe(self, model: ModelSpec) -> Recipe:
        """Return the model's recipe, naming this machine's copies of a user's own optimiser and loss."""
        parts = {"optimiser": model.recipe.optimiser, "loss": model.recipe.loss}
        local = {
            key: part.model_copy(update={"name": self._local(model, part.name)})
            for key, part in parts.items()
        }
        return model.recipe.model_copy(update=local)

    def network(self, model: ModelSpec, seed: int) -> nn.Module:
        """Build the plugin's network on the device, with its pretrained weights if it has any."""
        plugin = self.plugin(model)
        reseed(seed, Stream.WEIGHTS)
        network = plugin.build(model.task, self.recipe(model))
        if model.weights:
            plugin.load(network, self.path(model.weights))
        return placed(network, self.device)

    def backbone(self, model: ModelSpec) -> FlatFeatures:
        """Return a probe's frozen network."""
        key = (model.backbone_key, self.device)
        if (backbone := _backbones.pop(key, None)) is None:
            backbone = FlatFeatures(self.network(model, seed=0)).eval().requires_grad_(False)
        _backbones[key] = backbone
        while len(_backbones) > 1 and sum(map(size_in_bytes, _backbones.values())) > KEPT_BACKBONE_BYTES:
            del _backbones[next(iter(_backbones))]
        return backbone

    def _local(self, model: ModelSpec, name: str) -> str:
        """Return `name`, pointing at this machine's copy of the user's file if it names one."""
        file = local_file(name)
        if file is None:
            return name
        main, *neighbours = sources = model.sources[str(file)]
        local = self.path(main)
        if neighbours and local != main.path:
            # Copies are named by content, and imports need the files under their own names.
            folder = cache.claim("inputs", key_of([source.key for source in sources]))
            for source in sources:
                with replacing(folder / source.path.relative_to(main.path.parent)) as copy:
                    shutil.copyfile(self.path(source), copy)
            local = folder / main.path.name
        return name.replace(str(file), str(local), 1)


def size_in_bytes(network: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in network.state_dict().values())


def release_backbones() -> None:
    _backbones.clear()
