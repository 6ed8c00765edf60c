"""One optimisation step, and one pass of scoring."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmark.api import Phase, Recipe
from benchmark.errors import PluginError
from benchmark.training.augment.batched import mixed
from benchmark.training.device import autocast, low_precision
from benchmark.training.loaders import Loader
from benchmark.training.networks import outputs
from benchmark.training.optim.optimisers import make_loss, make_optimisers


def pass_size(size: int, device: torch.device) -> int:
    """Images in one pass with no gradient: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return max(8, 2**17 // max(size, 32) ** 2) * (1 if device.type == "cpu" else 16)


class Stepper:
    """Never waits for the device, so a GPU's queue stays full."""

    def __init__(self, network: nn.Module, recipe: Recipe, device: torch.device, micro_batch: int | None):
        self.network, self.recipe, self.device, self.micro_batch = network, recipe, device, micro_batch
        self.optimisers = make_optimisers(network, recipe)
        self.loss = make_loss(recipe)
        if isinstance(self.loss, nn.Module):
            self.loss.to(device)
        scaled = recipe.mixed_precision and low_precision(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=scaled)
        self.parameters = list(network.parameters())

    def accumulate(self, inputs: Tensor, labels: Tensor, phase: Phase) -> Tensor:
        """Take the gradient of one batch, and return its loss and accuracy."""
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
        with autocast(self.device, self.recipe.mixed_precision):
            logits = self.network(inputs[rows]).float()
        target = labels
        if shares:
            hot = nn.functional.one_hot(labels, logits.shape[1])
            target = torch.stack([hot.roll(k, 0) * share[:, None] for k, share in enumerate(shares)]).sum(0)
        loss = self.loss(logits, target[rows]) * weight
        self.scaler.scale(loss).backward()
        hits = (logits.argmax(1) == labels[rows]).sum()
        return torch.stack([loss.detach(), hits / len(inputs)])

    def update(self, rate: float) -> None:
        """Apply the gradient at `rate` times the recipe's learning rate."""
        if self.recipe.clip:
            for optimiser in self.optimisers:
                self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip, foreach=True)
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
        self.scaler.load_state_dict(state["scaler"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)


@torch.inference_mode()
def infer(
    network: nn.Module,
    inputs: Callable[[Tensor], Tensor],
    indices: Tensor,
    batch: int,
    heartbeat: Callable[[], None],
    tta: bool = False,
) -> Tensor:
    """The network's outputs for the inputs at `indices`, on the CPU."""
    network.eval()
    found = []
    for chunk in indices.split(batch):
        found.append(outputs(network, inputs(chunk), tta))
        heartbeat()
    return torch.cat(found).cpu()


def probabilities(
    stepper: Stepper,
    loader: Loader,
    size: int,
    heartbeat: Callable[[], None],
    exact: bool,
    indices: Tensor | None = None,
) -> NDArray[np.float32]:
    """`exact` keeps to float32, so that any device reproduces the predictions."""
    recipe, device = stepper.recipe, stepper.device
    batch = 4096 if recipe.probe else stepper.micro_batch or pass_size(size, device)
    indices = torch.arange(len(loader)) if indices is None else indices
    with autocast(device, recipe.mixed_precision and not exact):
        tta = recipe.tta and not recipe.probe
        logits = infer(
            stepper.network, lambda rows: loader.eval_batch(rows, size), indices, batch, heartbeat, tta
        )
    return logits.softmax(1).numpy()


def check_outputs(network: nn.Module, inputs: Tensor, classes: int) -> None:
    network.eval()
    with torch.no_grad():
        found = network(inputs)
    shape = tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__
    if shape != (len(inputs), classes):
        raise PluginError(f"For {len(inputs)} images and {classes} classes, the network returned {shape}.")
