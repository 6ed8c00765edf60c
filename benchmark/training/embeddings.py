"""Reading the inputs of a network's last linear layer, which describe an image as the network sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import torch
from torch import Tensor, nn

MAX_WIDTH = 1024
"""Wider embeddings are reduced by a fixed random projection, which roughly keeps their distances."""


def last_linear(module: nn.Module) -> nn.Linear | None:
    """Return the last linear layer that `module` declares, which is taken to give its logits."""
    return next((each for each in reversed(list(module.modules())) if isinstance(each, nn.Linear)), None)


@contextmanager
def capture_embeddings(module: nn.Module, reduce: bool = True) -> Iterator[list[Tensor]]:
    """Yield a list that gains an images × width tensor for each pass through the last linear layer.

    Test-time augmentation makes two passes, and the first is the image as it is. For an ensemble, the
    layer is its last member's. The list stays empty if there is no linear layer.
    """
    found: list[Tensor] = []
    layer = last_linear(module)
    if layer is None:
        yield found
        return
    is_wide = reduce and layer.in_features > MAX_WIDTH
    projection = _projection(layer.in_features, layer.weight.device) if is_wide else None

    def keep(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].detach().float().reshape(len(inputs[0]), -1, layer.in_features).mean(1)
        found.append(rows if projection is None else (rows @ projection).float())

    with layer.register_forward_pre_hook(keep):
        yield found


@lru_cache(maxsize=1)
def _projection(width: int, device: torch.device) -> Tensor:
    random = torch.Generator().manual_seed(0)
    drawn: Tensor = torch.randn(width, MAX_WIDTH, generator=random, dtype=torch.float32, device="cpu")
    return drawn.div_(MAX_WIDTH**0.5).to(device)
