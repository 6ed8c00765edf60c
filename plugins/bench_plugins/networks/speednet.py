"""A wide, shallow network on whitened patches, after Jordan's airbench (arXiv 2404.00498)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 2
STEM_WIDTH = 2 * 3 * PATCH**2
LOGIT_SCALE = 0.14


def _convolution(inputs: int, outputs: int, kernel: int, padding: int) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False)
    nn.init.dirac_(convolution.weight.data[:inputs])
    return convolution


class ShiftNorm(nn.BatchNorm2d):
    """BatchNorm whose scale stays at 1. It does not count batches, which spares a GPU one kernel launch."""

    def __init__(self, width: int, momentum: float) -> None:
        super().__init__(width, momentum=momentum)
        self.weight.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(
            x, *statistics, self.weight, self.bias, self.training, self.momentum or 0
        )


class LeanPool(torch.autograd.Function):
    """2×2 max pooling that keeps only narrow indices for its gradient.

    PyTorch's keeps its input and 64-bit indices, which are over a third of this network's activations.
    """

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        pooled, places = functional.max_pool2d_with_indices(x, (2, 2))
        context.sides = x.shape[-2:]
        context.save_for_backward(places.short() if context.sides.numel() <= 2**15 else places)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return functional.max_unpool2d(
            gradient, context.saved_tensors[0].long(), (2, 2), output_size=context.sides
        )


class Group(nn.Module):
    """Convolution, max pool, BN and SiLU, then a residual pair through `inner` channels."""

    def __init__(
        self, inputs: int, width: int, inner: int, kernels: tuple[int, int], momentum: float
    ) -> None:
        super().__init__()
        self.widen = _convolution(inputs, width, 3, padding=0)
        self.norm = ShiftNorm(width, momentum)
        self.pair = nn.Sequential(
            _convolution(width, inner, kernels[0], kernels[0] // 2),
            ShiftNorm(inner, momentum),
            nn.SiLU(),
            _convolution(inner, width, kernels[1], kernels[1] // 2),
            ShiftNorm(width, momentum),
        )

    def forward(self, x: Tensor) -> Tensor:
        # Pooling an odd side drops its last row and column, so they are not computed.
        after = 1 - int(x.shape[-1]) % 2
        x = self.widen(functional.pad(x, (1, after, 1, after)))
        x = LeanPool.apply(x) if x.requires_grad and x.is_cpu else functional.max_pool2d(x, 2)
        x = functional.silu(self.norm(x))
        return functional.silu(x + self.pair(x))


class Branches(nn.ModuleList):
    """Modules that all take the same images. Their outputs follow one another along the batch."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self])


class Network(nn.Module):
    """With several `branches`, each has its own second and third group, and all share the head.

    Each branch is trained on its own loss, so that they make different mistakes. Scoring averages them.
    """

    def __init__(
        self, widths: tuple[int, int, int], classes: int, dropout: float, momentum: float, branches: int
    ) -> None:
        super().__init__()
        first, second, third = widths

        def later_groups() -> nn.Sequential:
            return nn.Sequential(
                Group(first, second, _narrowed(second, 3 / 4), (3, 1), momentum),
                Group(second, third, _narrowed(third, 2 / 3), (3, 3), momentum),
            )

        self.branches = branches
        self.whiten = nn.Conv2d(3, STEM_WIDTH, PATCH, bias=False).requires_grad_(False)
        self.groups = nn.Sequential(Group(STEM_WIDTH, first, first, (1, 1), momentum))
        self.groups.extend(
            later_groups() if branches == 1 else [Branches(later_groups() for _ in range(branches))]
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(third, classes, bias=False)

    def fit_whitening(self, images: Tensor) -> None:
        """Make the stem project patches on their principal axes, at unit variance and in both signs."""
        patches = functional.unfold(images, PATCH, stride=PATCH).transpose(1, 2).flatten(0, 1)
        variances, axes = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu().double())
        filters = axes.T / (variances[:, None].clamp_min(0) + 5e-4).sqrt()
        # Grey images leave axes with no variance. A dead channel would pass through the identity
        # convolutions and have its gradient multiplied by every BN, so it becomes a mix of live ones.
        dead = variances < 1e-6
        mixes = functional.normalize(torch.randn(int(dead.sum()), int((~dead).sum()), dtype=torch.double))
        filters[dead] = mixes @ filters[~dead]
        self.whiten.weight.copy_(torch.cat([filters, -filters]).view(-1, 3, PATCH, PATCH).float())

    def forward(self, images: Tensor) -> Tensor:
        maps = self.groups(functional.silu(self.whiten(images)))
        features = functional.max_pool2d(maps, int(maps.shape[-1])).flatten(1) + maps.mean((2, 3))
        if self.branches > 1:
            features = features.view(self.branches, -1, self.head.in_features)
            features = features if self.training else features.mean(0)
        logits: Tensor = self.head(self.dropout(features)) * LOGIT_SCALE
        return logits


def _narrowed(width: int, share: float) -> int:
    return max(16, round(width * share / 16) * 16)
