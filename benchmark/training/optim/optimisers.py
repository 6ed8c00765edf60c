"""The optimiser that a recipe names."""

from typing import Any

import torch
from torch import Tensor

from benchmark.api import Recipe
from benchmark.registry import local_class
from benchmark.training.device import low_precision
from benchmark.training.layers import Layer
from benchmark.training.optim.muon import Muon

SGD_MOMENTUM_BESIDE_MUON = 0.85

Rates = dict[Tensor, float]
"""Each parameter's learning rate, before the schedule."""


def make_optimisers(layers: list[Layer], recipe: Recipe) -> list[torch.optim.Optimizer]:
    """The optimisers that together update `layers`. Each group's `peak_lr` is its unscheduled rate."""
    last = len(layers) - 1
    rates = {
        parameter: recipe.lr * recipe.optimiser.layer_decay ** ((last - depth) / max(last, 1))
        for depth, layer in enumerate(layers)
        for parameter in layer
        if parameter.requires_grad
    }
    optimisers = _optimisers(rates, recipe)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
    return optimisers


def _optimisers(rates: Rates, recipe: Recipe) -> list[torch.optim.Optimizer]:
    chosen, groups = recipe.optimiser, _groups(rates)
    common: dict[str, Any] = {"weight_decay": chosen.weight_decay, "fused": True, **chosen.options}
    match chosen.name:
        case "sgd":
            nesterov = chosen.nesterov and chosen.momentum > 0
            return [_sgd(groups, momentum=chosen.momentum, nesterov=nesterov, **common)]
        case "adam":
            return [torch.optim.Adam(groups, **common)]
        case "adamw":
            return [torch.optim.AdamW(groups, **common)]
        case "muon":
            return _muon_and_sgd(rates, recipe)
    options = ({"weight_decay": chosen.weight_decay} if chosen.weight_decay else {}) | chosen.options
    parameters = groups if len(groups) > 1 else list(rates)
    return [local_class(chosen.name, torch.optim.Optimizer)(parameters, lr=recipe.lr, **options)]


def _groups(rates: Rates, **settings: float) -> list[dict[str, Any]]:
    """One parameter group for each distinct rate."""
    by_rate: dict[float, list[Tensor]] = {}
    for parameter, rate in rates.items():
        by_rate.setdefault(rate, []).append(parameter)
    return [{"params": parameters, "lr": rate, **settings} for rate, parameters in by_rate.items()]


def _sgd(groups: list[dict[str, Any]], **settings: Any) -> torch.optim.SGD:
    optimiser = torch.optim.SGD(groups, **settings)
    # Fused SGD would leave its momentum uninitialised if the first step overflowed in float16.
    for group in optimiser.param_groups:
        for parameter in group["params"] if group["momentum"] else ():
            optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def _muon_and_sgd(rates: Rates, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Muon for the filters, and SGD for the last layer and the vectors."""
    chosen = recipe.optimiser
    matrices = [parameter for parameter in rates if parameter.ndim > 1]
    vectors = [parameter for parameter in rates if parameter.ndim <= 1]
    groups = []
    for parameters, multiple in (
        (matrices[-1:], chosen.head_rate),
        (vectors, chosen.head_rate * chosen.bias_rate),
    ):
        if multiple:
            # Decay is divided by the multiple, so that the head and the vectors shrink at one pace.
            scaled = {parameter: rates[parameter] * multiple for parameter in parameters}
            groups += _groups(scaled, weight_decay=chosen.weight_decay / multiple)
    optimisers: list[torch.optim.Optimizer] = []
    if filters := _groups({parameter: rates[parameter] for parameter in matrices[:-1]}):
        dtype = (recipe.mixed_precision and low_precision(matrices[0].device)) or torch.float32
        optimisers.append(Muon(filters, recipe.lr, chosen.momentum, dtype, **chosen.options))
    if groups:
        optimisers.append(_sgd(groups, momentum=SGD_MOMENTUM_BESIDE_MUON, nesterov=True, fused=True))
    return optimisers
