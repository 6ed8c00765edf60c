"""The checks that a model plugin must pass to be trained and to predict."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from benchmark.api import Recipe, Task
from benchmark.authoring.draft import draft, imagined
from benchmark.authoring.findings import Finding, attempt
from benchmark.errors import PluginError
from benchmark.planning.entry_spec import EntrySpec
from benchmark.training.networks import FromPixels, placed
from benchmark.training.optim.losses import TrainingLoss
from benchmark.training.saved import load_weights, save_weights
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper, check_outputs

TASKS = (
    Task(classes=7, train_images=5000, image_size=32),
    Task(classes=2, train_images=40, image_size=8),
    Task(classes=101, train_images=1000, image_size=500),
)
"""A model is checked on thumbnails, a tiny set and photographs. Only the first gets every check."""
CPU = torch.device("cpu")
IMAGES = 3
"""The number of images in a batch. No task has that many classes, so swapped axes are noticed."""
SAMPLE_IMAGES = 16


def model_findings(name: str, options: Mapping[str, Any], task: Task | None) -> Iterator[Finding]:
    subjects = [_Subject(draft(imagined(each), name, options, {})) for each in ([task] if task else TASKS)]
    first = subjects[0]
    for title, check in (
        ("recipe and search space", _Subject.resolves),
        ("output shapes", _Subject.has_shapes),
    ):
        yield (found := _on_each(title, check, subjects))
        if not found.passed:
            return  # The rest would only repeat the fault.
    yield attempt("scoring is repeatable", first.is_repeatable)
    if not first.recipe.probe:  # bench supplies a probe's head, and never saves or trains the rest.
        yield attempt("a step trains it", first.trains)
        yield attempt("dropout has an effect", first.drops_out)
        yield attempt("saved weights restore it", first.restores)


def _on_each(title: str, check: Callable[[_Subject], None], subjects: list[_Subject]) -> Finding:
    for subject in subjects:
        task, found = subject.spec.problem.task, attempt(title, partial(check, subject))
        if not found.passed:
            where = f"With {task.classes} classes of {task.image_size} px images"
            return Finding(title, False, f"{where}: {found.detail}")
    return Finding(title, True)


@dataclass
class _Subject:
    """The checks of one plugin on one task."""

    spec: EntrySpec

    @cached_property
    def recipe(self) -> Recipe:
        return self.spec.default.recipe

    @cached_property
    def sizes(self) -> list[int]:
        return sorted({phase.size or self.recipe.size for phase in self.recipe.phases})

    def resolves(self) -> None:
        self.spec.check()

    def has_shapes(self) -> None:
        network = self._network().eval()
        for size in self.sizes:
            inputs = _images(IMAGES, size)
            if not self.recipe.probe:
                check_outputs(network, inputs, self.spec.problem.task.classes)
                continue
            with torch.no_grad():
                features = network(inputs)
            if not (isinstance(features, Tensor) and features.ndim > 1 and len(features) == IMAGES):
                raise PluginError("A probe's network must return a tensor with a row for each image.")

    def is_repeatable(self) -> None:
        network, inputs = self._network().eval(), _images(IMAGES, self.sizes[0])
        with torch.no_grad():
            together, alone = network(inputs)[:1], network(inputs[:1])
        if not together.isfinite().all():
            raise PluginError("The outputs are not all finite.")
        if together.shape != alone.shape:
            raise PluginError(
                f"For one image the network returned {tuple(alone.shape)}. Is there a squeeze()?"
            )
        if (together - alone).abs().max() > 1e-3 * together.abs().max():
            raise PluginError(
                "In eval mode an image's outputs change between calls, or depend on the rest of its batch."
            )

    def trains(self) -> None:
        network = self._network()
        stepper = Stepper(network, self.recipe, CPU, None)
        labels = torch.arange(IMAGES) % self.spec.problem.task.classes
        images = _images(IMAGES, self.sizes[0])
        stepper.prepare(TrainingLoss(self.recipe, self.spec.problem.search_target, labels), images)
        stepper.train()
        before = [parameter.detach().clone() for parameter in network.parameters()]
        loss, _ = stepper.accumulate(images, labels, self.recipe.phases[0])
        stepper.update(1)
        if not (loss.isfinite() and all(parameter.isfinite().all() for parameter in network.parameters())):
            raise PluginError("After one step, the loss or the weights are not finite.")
        if all(map(torch.equal, before, network.parameters(), strict=True)):
            raise PluginError("A step of the optimiser changed no weight.")

    def drops_out(self) -> str | None:
        recipe, plugin = self.recipe, self.spec.default.plugin
        changes = recipe.adaptive_dropout or any(phase.dropout is not None for phase in recipe.phases)
        if not (changes or "dropout" in self.spec.space):
            return "Not checked, as it is not searched."
        low, high = (self._network({"dropout": rate}) for rate in (0.1, 0.5))
        if torch.equal(self._in_training(low), self._in_training(high)):
            raise PluginError(
                "recipe.dropout changes nothing, so searching it would waste trials. "
                "Use it in build(), or leave it out of space()."
            )
        if changes:
            before = self._in_training(low)
            plugin.set_dropout(low, 0.5)
            if torch.equal(before, self._in_training(low)):
                raise PluginError(
                    "The recipe changes dropout during training, but set_dropout() does nothing."
                )
        return None

    def restores(self) -> None:
        recipe = self.recipe.model_copy(update={"size": self.sizes[0]})
        state = safetensors.torch.load(save_weights(FromPixels(self._network(), recipe)))
        reseed(0, Stream.WEIGHTS)
        fresh = placed(self.spec.default.plugin.build(self.spec.problem.task, self.recipe), CPU)
        try:
            load_weights(state, FromPixels(fresh, recipe))
        except PluginError:
            raise PluginError(
                "A new network with the saved weights gives other outputs. "
                "Keep what load() and initialise() set in parameters or buffers."
            ) from None

    def _network(self, settings: dict[str, Any] | None = None) -> nn.Module:
        """Build the network as a training would, but randomise all-zero layers, which hide faults."""
        model = self.spec.model(settings or {})
        reseed(0, Stream.WEIGHTS)
        network = model.plugin.build(self.spec.problem.task, model.recipe)
        if not isinstance(network, nn.Module):
            raise PluginError(f"build() must return an nn.Module, not {type(network).__name__}.")
        if model.weights:
            model.plugin.load(network, model.weights.path)
        network = placed(network, CPU)
        with torch.no_grad():
            if not model.recipe.probe:
                model.plugin.initialise(network, _images(SAMPLE_IMAGES, model.recipe.size))
            for parameter in network.parameters():
                if parameter.ndim > 1 and not parameter.any():
                    parameter.normal_(std=0.01)
        return network

    @torch.no_grad()
    def _in_training(self, network: nn.Module) -> Tensor:
        reseed(0, Stream.STEPS)
        found: Tensor = network.train()(_images(IMAGES, self.sizes[0]))
        return found


def _images(count: int, size: int) -> Tensor:
    """Return random images that are channels-last in memory, as in training, so that a bad `view` fails."""
    return torch.randn(count, size, size, 3, generator=torch.Generator().manual_seed(0)).permute(0, 3, 1, 2)
