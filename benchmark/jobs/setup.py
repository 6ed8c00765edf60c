"""From a job to a loop that is ready to run."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmark.api import ModelPlugin
from benchmark.errors import PluginError
from benchmark.jobs.job import Job
from benchmark.registry import load_model, local_file, source_hash
from benchmark.training.loaders import FeatureLoader, Loader, Rows, image_loader
from benchmark.training.loop import Examples, Loop
from benchmark.training.monitor import Monitor
from benchmark.training.networks import ProbeHead, placed
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper, check_outputs

SAMPLE_PIXELS = 2**20
"""How much of the training set `initialise` gets to see."""

_verified: set[tuple[type, str]] = set()


class UnusableError(PluginError):
    """This worker lacks the plugin, or has another version of it."""


class Setup:
    """A job on one worker, where `files` are the local copies of its inputs."""

    def __init__(self, job: Job, files: dict[str, Path], device: torch.device, monitor: Monitor) -> None:
        self.job, self.files, self.device, self.monitor = job, files, device, monitor
        parts = {"optimiser": job.recipe.optimiser, "loss": job.recipe.loss}
        self.recipe = job.recipe.model_copy(
            update={
                key: part.model_copy(update={"name": self._local(part.name)}) for key, part in parts.items()
            }
        )

    @cached_property
    def plugin(self) -> ModelPlugin:
        job = self.job
        try:
            plugin = load_model(self._local(job.plugin), job.options)
        except PluginError as error:
            raise UnusableError(str(error)) from None
        if (type(plugin), job.plugin_source) not in _verified:
            if source_hash(type(plugin)) != job.plugin_source:
                raise UnusableError(
                    f"The model '{job.plugin}' is not the same here as when the command started. "
                    "Install one version on every node, and run the command again."
                )
            _verified.add((type(plugin), job.plugin_source))
        return plugin

    def network(self, seed: int) -> nn.Module:
        """The plugin's network, with its pretrained weights if it has any."""
        reseed(seed, Stream.WEIGHTS)
        network = self.plugin.build(self.job.task, self.recipe)
        if "weights" in self.files:
            self.plugin.load(network, self.files["weights"])
        return placed(network, self.device)

    def rows(self, *splits: str) -> Rows:
        return Rows([self.files[split] for split in splits], self.device)

    def loader(self, *splits: str) -> Loader:
        if self.recipe.probe:
            return FeatureLoader(
                self.rows(*splits), self.recipe, self.rows("views") if "views" in self.files else None
            )
        return image_loader(self.rows(*splits), self.recipe)

    def examples(self, splits: Sequence[str]) -> Examples:
        with np.load(self.files["labels"]) as labels:
            return Examples(
                self.loader(*splits), torch.from_numpy(np.concatenate([labels[s] for s in splits]))
            )

    def loop(self, micro_batch: int | None, train: Examples | None = None) -> Loop:
        job, recipe = self.job, self.recipe
        reseed(job.seed, Stream.SETUP)
        train = train or self.examples(["train", "validation"] if job.merge_validation else ["train"])
        held_out = "validation" in self.files and not job.merge_validation
        count = 4096 if recipe.probe else max(16, SAMPLE_PIXELS // max(recipe.size, 32) ** 2)
        sample = partial(train.loader.eval_batch, size=recipe.size)
        chosen = torch.randperm(len(train.labels))[:count]
        network: nn.Module
        if recipe.probe:
            features = sample(chosen)
            centre = features.mean(0)
            scale = 20 / (features - centre).square().sum(1).mean().sqrt().clamp_min(1e-6)
            network = ProbeHead(centre, scale, job.task.classes)
            set_dropout = partial(setattr, network, "p")
        else:
            network = self.network(job.seed)
            if type(self.plugin).initialise is not ModelPlugin.initialise:
                with torch.no_grad():
                    self.plugin.initialise(network, sample(chosen))
            check_outputs(network, sample(chosen[:2]), job.task.classes)
            set_dropout = partial(self.plugin.set_dropout, network)
        stepper = Stepper(network, recipe, self.device, micro_batch)
        validation = self.examples(["validation"]) if held_out else None
        return Loop(stepper, train, validation, set_dropout, self.monitor, job.seed, job.curve)

    def _local(self, name: str) -> str:
        """`name`, pointing at this node's copy of the user's file that it names."""
        file = local_file(name)
        return name.replace(str(file), str(self.files[f"source:{file}"]), 1) if file else name
