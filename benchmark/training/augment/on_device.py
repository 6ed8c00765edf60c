"""Common albumentations transforms, rewritten to change a whole batch on a GPU.

Each reads its settings from the albumentations object, and draws from the same distributions for each image.
Images are N×3×H×W floats from 0 to 1.
"""

from collections.abc import Callable
from typing import Any

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from benchmark.training.augment.batched import desaturated, luminance
from benchmark.training.augment.geometry import sampled
from benchmark.training.device import to_device

EDGES = {cv2.BORDER_REFLECT_101: "reflect", cv2.BORDER_REPLICATE: "replicate"}


def is_supported(transform: Any) -> bool:
    """Whether `transformed` can stand in for an albumentations transform with these settings."""
    match type(transform).__name__:
        case "HorizontalFlip" | "VerticalFlip" | "ColorJitter":
            return True
        case "Resize":
            linear = transform.interpolation == cv2.INTER_LINEAR and not transform.area_for_downscale
            return bool(transform.p == 1 and linear)
        case "RandomCrop" | "CenterCrop":
            return bool(transform.p == 1 and not transform.pad_if_needed)
        case "PadIfNeeded":
            centred = transform.position == "center" and transform.min_height and transform.min_width
            return bool(transform.p == 1 and centred and transform.border_mode in EDGES)
        case "Affine":
            sheared = any(any(limits) for limits in transform.shear.values())
            moved = transform.translate_px and any(any(limits) for limits in transform.translate_px.values())
            unusual = sheared or moved or transform.fit_output or transform.balanced_scale
            return (
                transform.interpolation == cv2.INTER_LINEAR and transform.border_mode in EDGES and not unusual
            )
        case "CoarseDropout":
            return bool(transform.hole_height_range[1] < 1 and not isinstance(transform.fill, str))
    return False


def transformed(images: Tensor, transform: Any) -> Tensor:
    """`images`, each changed by `transform` with that transform's chance."""
    if not transform.p:
        return images
    changed = TRANSFORMS[type(transform).__name__](images, transform)
    if transform.p == 1:
        return changed
    return torch.where(_uniform(images, (0, 1)) < transform.p, changed, images)


def _uniform(images: Tensor, limits: Any) -> Tensor:
    """An N×1×1×1 number for each image."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(*limits)


def _pad(images: Tensor, transform: Any) -> Tensor:
    rows, columns = (
        max(transform.min_height - images.shape[2], 0),
        max(transform.min_width - images.shape[3], 0),
    )
    sides = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
    return functional.pad(images, sides, EDGES[transform.border_mode])


def _crop(images: Tensor, transform: Any) -> Tensor:
    for axis, length in ((2, transform.height), (3, transform.width)):
        spare = images.shape[axis] - length
        if spare < 0:
            raise ValueError(f"A crop of {length} px is larger than the images, of {images.shape[axis]} px.")
        if type(transform).__name__ == "CenterCrop":
            images = images.narrow(axis, spare // 2, length)
        else:
            starts = torch.randint(spare + 1, (len(images), 1, 1, 1), device=images.device)
            places = (starts + torch.arange(length, device=images.device)).movedim(3, axis)
            images = images.gather(
                axis, places.expand(*images.shape[:axis], length, *images.shape[axis + 1 :])
            )
    return images


def _affine(images: Tensor, transform: Any) -> Tensor:
    height, width = images.shape[2:]
    angle = _uniform(images, transform.rotate).deg2rad()
    zoom_x = _uniform(images, transform.scale["x"])
    zoom_y = zoom_x if transform.keep_ratio else _uniform(images, transform.scale["y"])
    moves = transform.translate_percent or {"x": (0, 0), "y": (0, 0)}
    x = (_uniform(images, moves["x"]) * width).trunc() * 2 / (width - 1)
    y = (_uniform(images, moves["y"]) * height).trunc() * 2 / (height - 1)
    # The inverse of scaling, rotating and then moving.
    cos, sin, aspect = angle.cos(), angle.sin(), (height - 1) / (width - 1)
    a, b, c, d = cos / zoom_x, -sin * aspect / zoom_x, sin / aspect / zoom_y, cos / zoom_y
    matrices = torch.cat([a, b, -a * x - b * y, c, d, -c * x - d * y], 1).view(-1, 2, 3)
    return sampled(images, matrices, EDGES[transform.border_mode], align_corners=True)


def _holes(images: Tensor, transform: Any) -> Tensor:
    def span(side: int, limits: Any) -> Tensor:
        length = (_uniform(images, limits) * side).floor()
        start = (_uniform(images, (0, 1)) * (side - length + 1)).floor()
        places = torch.arange(side, device=images.device)
        return (places >= start) & (places < start + length)

    fewest, most = transform.num_holes_range
    count = _uniform(images, (fewest, most + 1)).floor()
    fill = to_device(torch.tensor(transform.fill).view(1, -1, 1, 1) / 255, images.device)
    for hole in range(most):
        rows = span(images.shape[2], transform.hole_height_range).mT
        inside = rows & span(images.shape[3], transform.hole_width_range) & (hole < count)
        images = torch.where(inside, fill, images)
    return images


def _jitter(images: Tensor, transform: Any) -> Tensor:
    """As in albumentations, the four changes come in a random order. Here the batch shares that order."""
    changes: list[Callable[[Tensor], Tensor]] = [
        lambda x: x * _uniform(x, transform.brightness),
        lambda x: luminance(x).mean((2, 3), keepdim=True).lerp(x, _uniform(x, transform.contrast)),
        lambda x: desaturated(x, _uniform(x, transform.saturation)),
        lambda x: _turned_hue(x, _uniform(x, transform.hue)) if any(transform.hue) else x,
    ]
    for index in torch.randperm(len(changes)).tolist():
        images = changes[index](images).clamp(0, 1)
    return images


def _turned_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    other = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, other) / chroma.clamp_min(1e-6) + 6 * turns
    sector = (sixths + torch.arange(5, 0, -2, device=images.device).view(1, 3, 1, 1)) % 6
    return value - chroma * torch.minimum(sector, 4 - sector).clamp(0, 1)


TRANSFORMS: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "HorizontalFlip": lambda images, _: images.flip(3),
    "VerticalFlip": lambda images, _: images.flip(2),
    "Resize": lambda images, to: functional.interpolate(images, (to.height, to.width), mode="bilinear"),
    "PadIfNeeded": _pad,
    "RandomCrop": _crop,
    "CenterCrop": _crop,
    "Affine": _affine,
    "CoarseDropout": _holes,
    "ColorJitter": _jitter,
}
