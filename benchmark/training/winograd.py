"""Training 3×3 convolutions with a quarter of the multiplications, by Winograd's F(4×4, 3×3).

The method is Lavin and Gray's (arXiv 1509.09308). A map is cut into overlapping tiles of 6×6 pixels, and a
change of basis turns their convolution into 36 matrix products. PyTorch has no such kernel for a CPU.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from benchmark.training.device import has_only_avx2

TILE, STRIDE = 6, 4
INPUT_BASIS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
FILTER_BASIS = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
OUTPUT_BASIS = ((1, 0, 0, 0), (1, 1, 1, 1), (1, -1, 1, -1), (1, 2, 4, 8), (1, -2, 4, -8), (0, 0, 0, 1))
TILES_AT_ONCE = 512
"""A batch is taken in pieces of about this many tiles, which keeps the transformed maps in the cache."""
FEWEST_TILES = 64
"""With fewer tiles in a batch, transforming the filters costs more than the products save."""


def convolutions_for(device: torch.device) -> AbstractContextManager[Any]:
    """Return the context to train in, which changes nothing unless MKL's matrix products are fast there."""
    return WinogradConvolutions() if has_only_avx2(device) else nullcontext()


class WinogradConvolutions(TorchFunctionMode):
    """A context in which each float32 convolution that gains from Winograd's method uses it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.conv2d and len(args) == 7 and _gains(*args):
            inputs, weight, bias, _, padding, *_ = args
            return _Convolution.apply(inputs, weight, bias, padding[0])
        return func(*args, **(kwargs or {}))


def _gains(inputs: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, *rest: Any) -> bool:
    is_plain = weight.shape[2:] == (3, 3) and (stride, *rest) == ((1, 1), (1, 1), 1)
    is_float32 = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (is_plain and is_float32 and padding in ((0, 0), (1, 1)) and inputs.ndim == 4):
        return False
    count, channels, height, width = inputs.shape
    side = width + 2 * padding[0] - 2
    tiles = -(-side // STRIDE)
    # These are the multiplications for one image. The change of basis grows with the side of the map.
    direct = 9 * side**2 * channels * len(weight)
    products = (TILE * tiles) ** 2 * channels * len(weight)
    transforms = TILE * tiles * width * (width + TILE * tiles) * (channels + len(weight))
    return height == width and count * tiles**2 >= FEWEST_TILES and products + 2 * transforms < direct


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
        from_inputs, from_outputs = context.bases = _bases(inputs.shape[-1], padding)
        side = from_outputs.shape[1]
        filters = (_filter_basis() @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])
        outputs = torch.empty(len(inputs), len(weight), side, side, memory_format=torch.channels_last)
        context.save_for_backward(inputs, filters)
        for source, destination in _pieces(from_inputs, inputs, outputs):
            maps = _to_maps(_to_tiles(source, from_inputs) @ filters.mT, from_outputs)
            if bias is None:
                destination.copy_(maps)
            else:
                torch.add(maps, bias[:, None, None], out=destination)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, filters), (from_inputs, from_outputs) = context.saved_tensors, context.bases
        needs_inputs, needs_weight, needs_bias, _ = context.needs_input_grad
        for_inputs, for_filters = torch.empty_like(inputs), torch.zeros_like(filters)
        for source, incoming, destination in _pieces(from_inputs, inputs, gradient, for_inputs):
            tiles = _to_tiles(incoming, from_outputs)
            if needs_weight:
                for_filters.baddbmm_(tiles.mT, _to_tiles(source, from_inputs))
            if needs_inputs:
                destination.copy_(_to_maps(tiles @ filters, from_inputs))
        for_weight = (_filter_basis().T @ for_filters.flatten(1)).view(3, 3, *filters.shape[1:])
        return (
            for_inputs if needs_inputs else None,
            for_weight.permute(2, 3, 0, 1) if needs_weight else None,
            gradient.sum((0, 2, 3)) if needs_bias else None,
            None,
        )


def _pieces(basis: Tensor, *batches: Tensor) -> Any:
    images = -(-TILES_AT_ONCE // (len(basis) // TILE) ** 2)
    return zip(*(batch.split(images) for batch in batches), strict=True)


def _to_tiles(maps: Tensor, basis: Tensor) -> Tensor:
    """Transform N × channels × side × side maps to 36 × tiles × channels: first rows, and then columns."""
    _, channels, side, _ = maps.shape
    rows = torch.bmm(basis.expand(side, -1, -1), maps.permute(2, 3, 0, 1).flatten(2))
    tiles = torch.bmm(basis.expand(TILE, -1, -1), rows.view(side, TILE, -1).transpose(0, 1))
    return tiles.view(TILE**2, -1, channels)


def _to_maps(tiles: Tensor, basis: Tensor) -> Tensor:
    """Apply the transpose of `_to_tiles`."""
    side, channels = basis.shape[1], tiles.shape[-1]
    tiles = tiles.view(TILE, len(basis), -1)
    rows = tiles.new_empty(side, TILE, tiles.shape[-1])
    for index, part in enumerate(tiles):
        torch.mm(basis.T, part, out=rows[:, index])
    maps = torch.bmm(basis.T.expand(side, -1, -1), rows.view(side, len(basis), -1))
    return maps.view(side, side, -1, channels).permute(2, 3, 0, 1)


@cache
def _bases(side: int, padding: int) -> tuple[Tensor, Tensor]:
    """Return the matrices that transform a whole line of the input, and one of the output, tile by tile."""
    output_side = side + 2 * padding - 2
    tiles = -(-output_side // STRIDE)
    inputs, outputs = torch.zeros(2, TILE, tiles, STRIDE * tiles + 2)
    for tile, start in enumerate(range(0, output_side, STRIDE)):
        inputs[:, tile, start : start + TILE] = torch.tensor(INPUT_BASIS)
        outputs[:, tile, start : start + STRIDE] = torch.tensor(OUTPUT_BASIS)
    lines = inputs[..., padding : padding + side], outputs[..., :output_side]
    return lines[0].flatten(0, 1).contiguous(), lines[1].flatten(0, 1).contiguous()


@cache
def _filter_basis() -> Tensor:
    """Return the matrix from a filter's 9 weights to its 36, in the order that `_to_tiles` gives."""
    basis = torch.tensor(FILTER_BASIS)
    return torch.einsum("ah,bw->bahw", basis, basis).reshape(TILE**2, 9)
