"""Training a whole network on images, from scratch or from pretrained weights."""

from functools import partial

import torch
from torch import nn

from benchmark.api import ModelPlugin
from benchmark.errors import PluginError
from benchmark.jobs.fit_loop import LoopFitter
from benchmark.jobs.job import JobResult
from benchmark.jobs.work import FitNetwork, Indices, LabelledRows
from benchmark.training.cost import count_parameters
from benchmark.training.device import autocast
from benchmark.training.embeddings import capture_embeddings, last_linear
from benchmark.training.loaders import IndexedArray, Loader, image_loader
from benchmark.training.loop import Examples, Loop
from benchmark.training.networks import FromPixels
from benchmark.training.ridge import MOST_ROWS, feature_scaling, ridge_layer
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper, check_outputs, infer

SAMPLE_PIXELS = 2**20
"""How much of the training set a plugin's `initialise` gets to see."""
PROBE_PENALTY = 0.5


class NetworkFitter(LoopFitter[FitNetwork]):
    def make_loop(self) -> Loop:
        work, context, recipe = self.work, self.context, self.recipe
        reseed(work.seed, Stream.SETUP)
        train = self._examples(work.train)
        chosen = torch.randperm(len(work.train))[: max(16, SAMPLE_PIXELS // max(recipe.size, 32) ** 2)]
        plugin, network = context.plugin(work.model), context.network(work.model, work.seed)
        if type(plugin).initialise is not ModelPlugin.initialise:
            with torch.no_grad():
                plugin.initialise(network, train.loader.eval_batch(chosen, recipe.size))
        check_outputs(network, train.loader.eval_batch(chosen[:2], recipe.size), work.model.task.classes)
        if recipe.start_from_probe:
            self._fit_last_layer(network, train)
        stepper = Stepper(network, recipe, context.device, context.micro_batch)
        validation = self._examples(work.validation) if work.validation else None
        set_dropout = partial(plugin.set_dropout, network)
        return Loop(
            stepper, train, validation, set_dropout, context.monitor, work.seed, work.curve, work.target
        )

    def test_loader(self) -> Loader:
        assert self.work.test is not None
        return self._loader(self.work.test)

    def whole_model(self, loop: Loop, size: int) -> FromPixels:
        preprocessing = self.recipe.model_copy(update={"size": size})
        return FromPixels(loop.stepper.network, preprocessing).to(self.context.device)

    def finish(self, loop: Loop, result: JobResult) -> None:
        result.parameters = count_parameters(loop.stepper.network)

    def _loader(self, indices: Indices) -> Loader:
        pixels = IndexedArray(self.context.path(self.work.pixels), indices, self.context.device)
        return image_loader(pixels, self.recipe)

    def _examples(self, rows: LabelledRows) -> Examples:
        return Examples(self._loader(rows.indices), torch.tensor(rows.labels))

    @torch.no_grad()
    def _fit_last_layer(self, network: nn.Module, train: Examples) -> None:
        """Start from a linear probe, so that the first gradients do not wreck the pretrained features."""
        recipe, layer, classes = self.recipe, last_linear(network), self.work.model.task.classes
        if layer is None or layer.out_features != classes or layer.bias is None:
            raise PluginError(
                "start_from_probe needs a network whose last layer is an nn.Linear with a bias."
            )
        rows, inputs = (
            torch.arange(min(len(train.labels), MOST_ROWS)),
            partial(train.loader.eval_batch, size=recipe.size),
        )
        with (
            capture_embeddings(network, reduce=False) as found,
            autocast(self.context.device, recipe.mixed_precision),
        ):
            infer(network, inputs, rows, train.loader.chunk_size(recipe.size), self.context.monitor.heartbeat)
        features = torch.cat(found)
        centre, scale = feature_scaling(features, [], None)
        weight, bias = ridge_layer(
            (features - centre) * scale, train.labels, classes, PROBE_PENALTY, recipe.balanced_loss
        )
        layer.weight.copy_(weight * scale)
        layer.bias.copy_(bias - layer.weight @ centre)
