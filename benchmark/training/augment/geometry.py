"""Moving the pixels of a batch, with a different transform for each image.

Each function takes N×H×W×3 bytes on any device with the transforms on the CPU, and returns N×3×H×W floats.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmark.training.device import to_device
from benchmark.training.networks import as_floats

LARGE_SIDE = 64
"""From this side on, OpenCV on one image at a time is faster than PyTorch on a whole batch on the CPU."""


def warped(pixels: Tensor, matrices: Tensor, edges: str) -> Tensor:
    """Resample the images through N×2×3 `matrices`.

    A matrix takes a place in the result to one in the source, where places run from -1 to 1 along a side.
    """
    if not pixels.is_cpu:
        return sampled(as_floats(pixels), to_device(matrices, pixels.device), edges)
    centre = (pixels.shape[1] - 1) / 2
    linear = matrices[:, :, :2]
    offsets = centre * (1 - linear.sum(2)) + matrices[:, :, 2] * pixels.shape[1] / 2
    in_pixels = torch.cat([linear, offsets[:, :, None]], 2)
    return as_floats(
        _warp_each(pixels, in_pixels, "LINEAR", "REFLECT" if edges == "reflect" else "REPLICATE")
    )


def sampled(
    images: Tensor, matrices: Tensor, edges: str, align_corners: bool = False, mode: str = "bilinear"
) -> Tensor:
    """`warped`, for floats and matrices that are on one device."""
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=align_corners)
    padding = "reflection" if edges == "reflect" else "border"
    return functional.grid_sample(images, grid, mode, padding, align_corners=align_corners)


def shifted(pixels: Tensor, mirror: Tensor, shifts: Tensor, edges: str) -> Tensor:
    """Move the images by 2×N whole pixels, and flip those whose `mirror` is -1."""
    count, side, _, channels = pixels.shape
    last, zero = side - 1, torch.zeros(count)
    matrices = torch.stack([mirror, zero, mirror * shifts[0], zero, zero + 1, shifts[1]], 1).view(-1, 2, 3)
    if not pixels.is_cpu:
        matrices[:, :, 2] *= 2 / last
        return sampled(as_floats(pixels), to_device(matrices, pixels.device), edges, True, "nearest")
    if side >= LARGE_SIDE:
        matrices[:, 0, 2] += last * (mirror < 0)
        border = "REFLECT_101" if edges == "reflect" else "REPLICATE"
        return as_floats(_warp_each(pixels, matrices, "NEAREST", border))
    places = torch.arange(side) + shifts.long()[:, :, None]
    if edges == "reflect":
        places = last - (last - places.abs()).abs()
    x, y = places.clamp(0, last)
    x = torch.where(mirror[:, None] < 0, last - x, x)
    rows = (y + side * torch.arange(count)[:, None]) * side
    # Rows of three floats are gathered faster than rows of three bytes.
    values = as_floats(pixels).permute(0, 2, 3, 1).reshape(-1, channels)
    moved = values.index_select(0, (rows[:, :, None] + x[:, None, :]).flatten())
    return moved.view(pixels.shape).permute(0, 3, 1, 2)


def _warp_each(pixels: Tensor, matrices: Tensor, interpolation: str, border: str) -> Tensor:
    """OpenCV warps bytes on a CPU about four times as fast as PyTorch warps floats."""
    import cv2

    cv2.setNumThreads(0)
    flags = getattr(cv2, f"INTER_{interpolation}") | cv2.WARP_INVERSE_MAP
    mode, sides = getattr(cv2, f"BORDER_{border}"), (pixels.shape[2], pixels.shape[1])
    result = torch.empty(pixels.shape, dtype=torch.uint8)
    arrays: list[Any] = [each.numpy() for each in (pixels.contiguous(), matrices.double(), result)]
    for source, matrix, destination in zip(*arrays, strict=True):
        cv2.warpAffine(source, matrix, sides, destination, flags, mode)
    return result
