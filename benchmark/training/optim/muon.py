"""The Muon optimiser, for convolutions and on any device."""

import torch
from torch import Tensor, nn

from benchmark.training.device import low_precision

NEWTON_SCHULZ_STEPS = 3
NEWTON_SCHULZ_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates, on filters that are held at a fixed norm.

    PyTorch's own Muon takes no convolutions, and works in bfloat16 even where that is emulated.
    """

    def __init__(self, filters: list[dict], lr: float, momentum: float, renormalise: bool = True):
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
