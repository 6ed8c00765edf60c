"""One optimisation step: the gradient of a batch, and the update. Also one pass of scoring."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmark.api import Phase, Recipe
from benchmark.errors import PluginError
from benchmark.training.augment.batched import mixed, mixed_labels
from benchmark.training.device import autocast, is_out_of_memory, low_precision
from benchmark.training.layers import Layer, freeze, trace_layers
from benchmark.training.loaders import Loader
from benchmark.training.networks import outputs
from benchmark.training.optim.losses import TrainingLoss
from benchmark.training.optim.optimisers import make_optimisers
from benchmark.training.winograd import convolutions_for

LOSS_SCALING: dict[str, Any] = {"init_scale": 256.0, "growth_interval": 100, "backoff_factor": 0.25}
"""For float16. PyTorch starts at 65,536 and skips steps until the scale fits, which a short trial cannot
afford, so the scale starts low and grows sooner."""


class Stepper:
    """A network with its loss and optimisers. No step waits for the device, so a GPU's queue stays full.

    `micro_batch` is the most images in one pass, where a whole batch does not fit in memory.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, device: torch.device, micro_batch: int | None):
        self.network, self.recipe, self.device, self.micro_batch = network, recipe, device, micro_batch
        self.scaled = recipe.mixed_precision and low_precision(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.scaled, **LOSS_SCALING)
        self.convolutions = convolutions_for(device)

    def prepare(self, loss: TrainingLoss, example: Tensor) -> None:
        """Freeze layers and make the optimisers. `Loop` calls this, with a small batch of inputs."""
        recipe = self.recipe
        layers: list[Layer] = [list(self.network.parameters())]
        if recipe.frozen or recipe.optimiser.layer_decay < 1 or recipe.optimiser.name == "muon":
            layers = trace_layers(self.network, example)
        self.frozen_norms = freeze(self.network, layers[: int(recipe.frozen * len(layers))])
        self.loss, self.optimisers = loss.to(self.device), make_optimisers(layers, recipe)
        self.parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]

    def train(self) -> None:
        """Put the network in training mode, except for the statistics of its frozen layers."""
        self.network.train()
        for module in self.frozen_norms:
            module.eval()

    def accumulate(self, inputs: Tensor, labels: Tensor, phase: Phase) -> Tensor:
        """Take the gradient of one batch, and return its mean loss and how many images were right."""
        shares: list[Tensor] = []
        if phase.mixup or phase.cutmix:
            inputs, shares = mixed(inputs, phase)
        pieces = -(-len(inputs) // (self.micro_batch or len(inputs)))
        pieces = min(pieces, max(1, len(inputs) // 2))  # BatchNorm needs two images.
        if pieces == 1:
            return self._backward(inputs, labels, slice(None), shares, 1)
        edges = [len(inputs) * piece // pieces for piece in range(pieces + 1)]
        return torch.stack(
            [
                self._backward(inputs, labels, slice(start, end), shares, (end - start) / len(inputs))
                for start, end in pairwise(edges)
            ]
        ).sum(0)

    def _backward(
        self, inputs: Tensor, labels: Tensor, rows: slice, shares: list[Tensor], weight: float
    ) -> Tensor:
        with autocast(self.device, self.recipe.mixed_precision), self.convolutions:
            logits = self.network(inputs[rows]).float()
        target = (mixed_labels(labels, shares, logits.shape[-1]) if shares else labels)[rows]
        if logits.ndim == 3:  # The network has branches, and each is to be right on its own.
            loss = self.loss(logits.flatten(0, 1), torch.cat([target] * len(logits)))
            logits = logits.detach().mean(0)
        else:
            loss = self.loss(logits, target)
        loss = _times(loss, weight)
        self.scaler.scale(_times(loss, self.loss.gradient_scale)).backward()
        hits = self.loss.correct(logits, labels[rows]).sum(dtype=loss.dtype)
        return torch.stack([loss.detach(), hits])

    def update(self, rate: float) -> None:
        """Apply the gradient at `rate` times the recipe's learning rate."""
        if self.recipe.clip:
            for optimiser in self.optimisers:
                self.scaler.unscale_(optimiser)
            norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
            # One optimiser skips a step that overflowed, and its NaN must not reach another's gradients.
            nn.utils.clip_grads_with_norm_(self.parameters, self.recipe.clip, norm.nan_to_num(torch.inf))
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate
            self.scaler.step(optimiser)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "scaler": self.scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        if state["scaler"]:  # It is empty if the training began on a device that does not use float16.
            self.scaler.load_state_dict(state["scaler"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)


def _times(value: Tensor, factor: float) -> Tensor:
    return value if factor == 1 else value * factor


@torch.inference_mode()
def infer(
    network: nn.Module,
    inputs: Callable[[Tensor], Tensor],
    indices: Tensor,
    batch: int,
    heartbeat: Callable[[], None],
    tta: bool = False,
) -> Tensor:
    """The network's outputs for the inputs at `indices`, on the CPU.

    If the device runs out of memory, `batch` is halved until it fits.
    """
    network.eval()
    found: list[Tensor] = []
    done = 0
    while done < len(indices) or not found:
        chunk = indices[done : done + batch]
        try:
            found.append(outputs(network, inputs(chunk), tta))
            done += len(chunk)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error) or len(chunk) <= 1:
                raise
            batch = len(chunk) // 2
        heartbeat()
    return torch.cat(found).cpu()


def predict_logits(
    stepper: Stepper,
    loader: Loader,
    size: int,
    heartbeat: Callable[[], None],
    exact: bool,
    indices: Tensor | None = None,
) -> NDArray[np.float32]:
    """The logits of the loader's rows, or of those at `indices`.

    `exact` keeps to float32, so that any device reproduces the predictions.
    """
    recipe = stepper.recipe
    batch = stepper.micro_batch or loader.chunk_size(size)
    indices = torch.arange(len(loader)) if indices is None else indices
    with autocast(stepper.device, recipe.mixed_precision and not exact):
        tta = recipe.tta and loader.mirrors
        return infer(
            stepper.network, lambda rows: loader.eval_batch(rows, size), indices, batch, heartbeat, tta
        ).numpy()


def check_outputs(network: nn.Module, inputs: Tensor, classes: int) -> None:
    """Refuse a network that does not return one logit for each image and class."""
    network.eval()
    with torch.no_grad():
        found = network(inputs)
    shape = tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__
    if shape != (len(inputs), classes):
        raise PluginError(f"For {len(inputs)} images and {classes} classes, the network returned {shape}.")
