"""The optimiser and the loss that a recipe names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.api import Recipe
from benchmark.registry import local_class, local_file
from benchmark.training.device import low_precision

NEWTON_SCHULZ_STEPS = 3
NEWTON_SCHULZ_QUINTIC = (3.4445, -4.7750, 2.0315)
SGD_MOMENTUM_BESIDE_MUON = 0.85


def make_loss(recipe: Recipe) -> Callable[[Tensor, Tensor], Tensor]:
    if local_file(recipe.loss.name):
        return local_class(recipe.loss.name, nn.Module)(**recipe.loss.options)  # type: ignore[no-any-return]
    return partial(nn.functional.cross_entropy, label_smoothing=recipe.label_smoothing, **recipe.loss.options)


def make_optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """The optimisers that together update `network`. Each group's `peak_lr` is its unscheduled rate."""
    optimisers = _optimisers([p for p in network.parameters() if p.requires_grad], recipe)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
    return optimisers


def _optimisers(parameters: list[nn.Parameter], recipe: Recipe) -> list[torch.optim.Optimizer]:
    chosen, lr = recipe.optimiser, recipe.lr
    common: dict[str, Any] = {"lr": lr, "weight_decay": chosen.weight_decay, "fused": True, **chosen.options}
    match chosen.name:
        case "sgd":
            nesterov = chosen.nesterov and chosen.momentum > 0
            return [torch.optim.SGD(parameters, momentum=chosen.momentum, nesterov=nesterov, **common)]
        case "adam":
            return [torch.optim.Adam(parameters, **common)]
        case "adamw":
            return [torch.optim.AdamW(parameters, **common)]
        case "muon":
            matrices = [p for p in parameters if p.ndim > 1]
            filters, head = matrices[:-1], matrices[-1:]
            vectors = [p for p in parameters if p.ndim <= 1]
            # Decay is divided by the multiple, so that the head and the vectors shrink at one pace.
            groups = [
                {"params": params, "lr": lr * multiple, "weight_decay": chosen.weight_decay / multiple}
                for params, multiple in (
                    (head, chosen.head_rate),
                    (vectors, chosen.head_rate * chosen.bias_rate),
                )
                if params and multiple
            ]
            rest = torch.optim.SGD(groups, momentum=SGD_MOMENTUM_BESIDE_MUON, nesterov=True, fused=True)
            return [Muon(filters, lr, chosen.momentum, **chosen.options), rest] if filters else [rest]
    decay = {"weight_decay": chosen.weight_decay} if chosen.weight_decay else {}
    return [local_class(chosen.name, torch.optim.Optimizer)(parameters, lr=lr, **(decay | chosen.options))]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates, on filters that are held at a fixed norm.

    PyTorch's own Muon takes no convolutions, and works in bfloat16 even where that is emulated.
    """

    def __init__(self, filters: list[nn.Parameter], lr: float, momentum: float, renormalise: bool = True):
        super().__init__(filters, {"lr": lr, "momentum": momentum, "renormalise": renormalise})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["velocity"] = torch.zeros_like(weight)
                velocity = torch.add(
                    weight.grad, state["velocity"], alpha=group["momentum"], out=state["velocity"]
                )
                # Columns may come in any order, so take the one that channels-last stores.
                direction = weight.grad.add(velocity, alpha=group["momentum"]).movedim(1, -1)
                update = orthogonalised(direction.flatten(1)).reshape(direction.shape).movedim(-1, 1)
                if group["renormalise"]:
                    weight.mul_(len(weight) ** 0.5 / weight.norm().clamp_min(1e-12))
                weight.add_(update, alpha=-group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed towards 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    if low_precision(x.device) == torch.bfloat16:
        x = x.bfloat16()
    a, b, c = NEWTON_SCHULZ_QUINTIC
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
