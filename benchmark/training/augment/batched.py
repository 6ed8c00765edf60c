"""Augmenting whole batches on the training device, with independent parameters for each image.

Images here are N×3×H×W floats from 0 to 1. Random numbers come from PyTorch's global generators.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from benchmark.api import Phase, Policy
from benchmark.training.device import to_device

LUMINANCE = (0.299, 0.587, 0.114)
GRID_EDGES = {"reflect": "reflection", "nearest": "border"}


def augmented(images: Tensor, policy: Policy, augment: float, coins: Tensor | None = None) -> Tensor:
    """An image is flipped if its coin (0 to 1, random unless given) is below the chance of a flip."""
    if not augment:
        return images
    count, strength = len(images), 2 * augment

    def uniform(limit: float) -> Tensor:
        return (torch.rand(count, device=images.device) * 2 - 1) * (limit * strength)

    if coins is None:
        coins = torch.rand(count, device=images.device)
    mirror = 1 - 2.0 * (coins < (0 if policy.flip == "none" else min(augment, 0.5)))
    side = images.shape[-1]
    if policy.rotate or policy.scale:
        shifts = [uniform(policy.shift) * 2 for _ in "xy"]
        zoom = (1 + uniform(policy.scale)).clamp_min(0.2)
        images = _warped(images, uniform(math.radians(policy.rotate)), zoom, mirror, shifts, policy.edges)
    else:
        # Whole pixels, which blurs nothing. The extra half makes the largest shift as likely as any other.
        reach = policy.shift * side + (0.5 / strength if policy.shift else 0)
        images = _shifted(images, mirror, [uniform(reach).round().long() for _ in "xy"], policy.edges)

    if policy.saturation:
        grey = (images * images.new_tensor(LUMINANCE).view(1, 3, 1, 1)).sum(1, keepdim=True)
        images.sub_(grey).mul_(_each(1 + uniform(policy.saturation)).clamp_min(0)).add_(grey)
    if policy.brightness or policy.contrast:
        brightness = _each(1 + uniform(policy.brightness)).clamp_min(0.1)
        contrast = _each(1 + uniform(policy.contrast)).clamp_min(0.1)
        offset = images.mean((1, 2, 3), keepdim=True) * (1 - contrast) * brightness
        images.mul_(contrast * brightness).add_(offset)
    if policy.saturation or policy.brightness or policy.contrast:
        images.clamp_(0, 1)
    if policy.cutout:
        images.masked_fill_(_boxes(images, torch.full_like(mirror, min(1, policy.cutout * strength))), 0.5)
    return images


def mixed(inputs: Tensor, phase: Phase) -> tuple[Tensor, list[Tensor]]:
    """MixUp, then CutMix on the result. Share k is how much of each input came from the one k before it."""
    shares = [torch.ones(len(inputs), device=inputs.device)]
    for alpha, cut in ((phase.mixup, False), (phase.cutmix, True)):
        if not alpha:
            continue
        concentration = torch.tensor(alpha)
        taken = torch.distributions.Beta(concentration, concentration).sample(shares[0].shape)
        taken = to_device(taken, inputs.device)
        if cut:
            boxes = _boxes(inputs, taken.sqrt())
            inputs, taken = torch.where(boxes, inputs.roll(1, 0), inputs), boxes.float().mean((1, 2, 3))
        else:
            inputs = inputs.lerp(inputs.roll(1, 0), taken.view(-1, *[1] * (inputs.ndim - 1)))
        none = torch.zeros_like(taken)
        shares = [
            own * (1 - taken) + other.roll(1, 0) * taken
            for own, other in zip([*shares, none], [none, *shares], strict=True)
        ]
    return inputs, shares


def mixed_labels(labels: Tensor, shares: list[Tensor], classes: int) -> Tensor:
    """The N×classes probabilities that go with the inputs from `mixed`."""
    if labels.ndim == 1:
        labels = labels[:, None] == torch.arange(classes, device=labels.device)
    return torch.stack([labels.roll(k, 0) * share[:, None] for k, share in enumerate(shares)]).sum(0)


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


def _warped(
    images: Tensor, angle: Tensor, zoom: Tensor, mirror: Tensor, shifts: list[Tensor], edges: str
) -> Tensor:
    cos, sin = angle.cos() / zoom, angle.sin() / zoom
    theta = torch.stack([cos * mirror, -sin, shifts[0], sin * mirror, cos, shifts[1]], 1).view(-1, 2, 3)
    grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode=GRID_EDGES[edges], align_corners=False)


def _shifted(images: Tensor, mirror: Tensor, shifts: list[Tensor], edges: str) -> Tensor:
    count, channels, side, _ = images.shape
    last = side - 1
    x, y = (torch.arange(side, device=images.device) + shift[:, None] for shift in shifts)
    if edges == "reflect":
        x, y = (last - (last - place.abs()).abs() for place in (x, y))
    x, y = x.clamp(0, last), y.clamp(0, last)
    x = torch.where(mirror[:, None] < 0, last - x, x)
    rows = (y + side * torch.arange(count, device=images.device)[:, None]) * side
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels)
    moved = pixels.index_select(0, (rows[:, :, None] + x[:, None, :]).flatten())
    return moved.view(count, side, side, channels).permute(0, 3, 1, 2)


def _boxes(images: Tensor, sides: Tensor) -> Tensor:
    """An N×1×H×W mask of one square for each image, centred anywhere, with `sides` as shares."""
    places = (torch.arange(images.shape[-1], device=images.device) + 0.5) / images.shape[-1]
    x, y = ((places - torch.rand_like(sides)[:, None]).abs() < sides[:, None] / 2 for _ in "xy")
    return (y[:, :, None] & x[:, None, :])[:, None]
