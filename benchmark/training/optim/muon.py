"""The Muon optimiser, for convolutions and on any device."""

from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ_STEPS = 3
NEWTON_SCHULZ_QUINTIC = (3.4445, -4.7750, 2.0315)
GPU_PADDING = 2**31
"""The multiplications that padding a matrix may waste in one product, to spare a GPU a kernel launch."""


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates, on filters that are held at a fixed norm.

    PyTorch's own Muon takes no convolutions, and works in bfloat16 even where that is emulated. This one
    orthogonalises in `dtype`, and does so for a whole stack of matrices at once.
    """

    _step_supports_amp_scaling = True
    """Makes GradScaler hand over `found_inf` and `grad_scale`, in place of waiting for the device."""

    def __init__(self, groups: Any, lr: float, momentum: float, dtype: torch.dtype, renormalise: bool = True):
        super().__init__(groups, {"lr": lr})
        self.momentum, self.dtype, self.renormalise = momentum, dtype, renormalise
        self.stacks = [_stacks(group["params"]) for group in self.param_groups]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = [p for group in self.param_groups for p in group["params"] if p.grad is not None]
        if not weights:
            return
        gradients = [weight.grad for weight in weights]
        self._unscale(gradients)
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocities = [self.state[weight]["velocity"] for weight in weights]
        torch._foreach_mul_(velocities, self.momentum)
        torch._foreach_add_(velocities, gradients)
        norms = dict(zip(weights, torch._foreach_clamp_min(torch._foreach_norm(weights), 1e-12), strict=True))
        for group, stacks in zip(self.param_groups, self.stacks, strict=True):
            for members, stack in stacks:
                present = [(index, weight) for index, weight in enumerate(members) if weight in norms]
                for index, weight in present:
                    direction = _shaped_like(weight, stack[index])
                    torch.add(weight.grad, self.state[weight]["velocity"], alpha=self.momentum, out=direction)
                updates = orthogonalised(stack, self.dtype, -group["lr"])
                for index, weight in present:
                    update = _shaped_like(weight, updates[index])
                    if self.renormalise:
                        torch.addcdiv(update, weight, norms[weight], value=len(weight) ** 0.5, out=weight)
                    else:
                        weight.add_(update)

    def _unscale(self, gradients: list[Tensor]) -> None:
        """Undo float16's loss scaling. Gradients that overflowed count as zero."""
        overflowed, scale = getattr(self, "found_inf", None), getattr(self, "grad_scale", None)
        if overflowed is not None:
            for gradient in gradients:
                gradient.nan_to_num_(0, 0, 0)
            torch._foreach_mul_(gradients, (overflowed == 0) / (1 if scale is None else scale))


def _stacks(weights: list[Any]) -> list[tuple[list[Any], Tensor]]:
    """The weights in groups of similar size, each with a stack that has room for them as matrices.

    Smaller matrices are padded with zeros, which stay zero through the iteration and change no result.
    """
    allowed = 0 if weights[0].is_cpu else GPU_PADDING
    groups: list[list[Any]] = []
    for weight in sorted(weights, key=lambda weight: _work([weight])):
        for group in groups:
            if _work([*group, weight]) - _work(group) - _work([weight]) <= allowed:
                group.append(weight)
                break
        else:
            groups.append([weight])
    return [(group, group[0].new_zeros(_stack_shape(group))) for group in groups]


def _sides(weight: Tensor) -> list[int]:
    """The shorter and the longer side of a weight that is flattened to a matrix."""
    return sorted((len(weight), weight.numel() // len(weight)))


def _stack_shape(weights: list[Tensor]) -> tuple[int, int, int]:
    rows, columns = (max(lengths) for lengths in zip(*map(_sides, weights), strict=True))
    return len(weights), rows, columns


def _work(weights: list[Tensor]) -> int:
    """The multiplications in the product of a stack of `weights` with its transpose."""
    count, rows, columns = _stack_shape(weights)
    return count * rows * rows * columns


def _shaped_like(weight: Tensor, padded: Tensor) -> Tensor:
    """A view of the corner of `padded` that holds `weight`, with columns in channels-last order."""
    rows, columns = _sides(weight)
    corner = padded[:rows, :columns]
    matrix = corner if rows == len(weight) else corner.T
    return matrix.view(len(weight), *weight.shape[2:], weight.shape[1]).movedim(-1, 1)


def orthogonalised(stack: Tensor, dtype: torch.dtype, length: float = 1) -> Tensor:
    """A stack of wide matrices with their singular values pushed towards `length` by Newton-Schulz steps."""
    norms = torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True).clamp_min_(1e-7)
    x = torch.div(stack, norms, out=torch.empty_like(stack, dtype=dtype))
    a, b, c = NEWTON_SCHULZ_QUINTIC
    for scale in [1] * (NEWTON_SCHULZ_STEPS - 1) + [length]:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a * scale, alpha=scale)
    return x
