"""Augmenting whole batches on the training device, with independent parameters for each image.

Images are N×3×H×W floats from 0 to 1. Random numbers come from PyTorch's global generators. A
policy's few numbers for each image are worked out on the CPU, which spares a GPU many tiny kernels.
"""

import math

import torch
from torch import Tensor

from benchmark.api import Phase, Policy
from benchmark.training.augment.geometry import LARGE_SIDE, shifted, warped
from benchmark.training.device import to_device
from benchmark.training.networks import as_floats

LUMINANCE = (0.299, 0.587, 0.114)


def augmented(pixels: Tensor, policy: Policy, augment: float, coins: Tensor | None = None) -> Tensor:
    """N×H×W×3 bytes as images that `policy` has changed, at the strength `augment`.

    An image is flipped if its coin (0 to 1, random unless given) is below the chance of a flip.
    """
    if not augment:
        return as_floats(pixels)
    count, strength = len(pixels), 2 * augment

    def uniform(limit: float, *shape: int, around: float = 0) -> Tensor:
        values = torch.empty(shape or (count,))
        return values.uniform_(around - limit * strength, around + limit * strength)

    def factors(limit: float, least: float) -> Tensor:
        return uniform(limit, count, 1, 1, 1, around=1).clamp_min_(least)

    if coins is None:
        coins = torch.rand(count)
    mirror = torch.where(coins < (0 if policy.flip == "none" else min(augment, 0.5)), -1.0, 1.0)
    if policy.rotate or policy.scale:
        x, y = uniform(2 * policy.shift, 2, count)
        angle, zoom = uniform(math.radians(policy.rotate)), factors(policy.scale, 0.2).flatten()
        cos, sin = angle.cos() / zoom, angle.sin() / zoom
        matrices = torch.stack([cos * mirror, -sin, x, sin * mirror, cos, y], 1).view(-1, 2, 3)
        images = warped(pixels, matrices, policy.edges)
    else:
        # Whole pixels, which blurs nothing. The extra half makes the largest shift as likely as any other.
        reach = policy.shift * pixels.shape[1] + (0.5 / strength if policy.shift else 0)
        images = shifted(pixels, mirror, uniform(reach, 2, count).round_(), policy.edges)

    if policy.saturation:
        images = desaturated(images, to_device(factors(policy.saturation, 0), images.device))
    if policy.brightness or policy.contrast:
        brightness, contrast = factors(policy.brightness, 0.1), factors(policy.contrast, 0.1)
        weights = torch.stack([brightness * contrast, brightness * (1 - contrast)])
        gain, of_mean = to_device(weights, images.device)
        offset = images.mean((1, 2, 3), keepdim=True) * of_mean
        images.mul_(gain).add_(offset)
    if policy.saturation or policy.brightness or policy.contrast:
        images.clamp_(0, 1)
    if policy.cutout:
        images.masked_fill_(_boxes(images, images.new_full((count,), min(1, policy.cutout * strength))), 0.5)
    return images


def luminance(images: Tensor) -> Tensor:
    """The N×1×H×W grey version of `images`."""
    weights = to_device(torch.tensor(LUMINANCE), images.device)
    return (images.permute(0, 2, 3, 1) @ weights)[:, None]


def desaturated(images: Tensor, kept: Tensor) -> Tensor:
    """`images` with their saturation multiplied by `kept`, which holds one number for each."""
    # One product with a 3×3 matrix is several times faster than blending with the grey image.
    grey = to_device(torch.tensor(LUMINANCE), images.device)[:, None].expand(3, 3)
    matrices = grey.lerp(torch.eye(3, device=images.device), kept.view(-1, 1, 1))
    values = images.permute(0, 2, 3, 1)
    if images.is_cpu and images.shape[-1] >= LARGE_SIDE:
        import cv2

        result = values.new_empty(values.shape)
        for source, matrix, destination in zip(values.numpy(), matrices.numpy(), result.numpy(), strict=True):
            cv2.transform(source, matrix.T, destination)
        return result.permute(0, 3, 1, 2)
    return (values.flatten(1, 2) @ matrices).view(values.shape).permute(0, 3, 1, 2)


def mixed(inputs: Tensor, phase: Phase) -> tuple[Tensor, list[Tensor]]:
    """Apply MixUp, and then CutMix to the result.

    Also returns shares: the kth says how much of each input came from the input k places before it.
    """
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


def _boxes(images: Tensor, sides: Tensor) -> Tensor:
    """An N×1×H×W mask of one square for each image, centred anywhere, with `sides` as shares."""
    places = (torch.arange(images.shape[-1], device=images.device) + 0.5) / images.shape[-1]
    x, y = ((places - torch.rand_like(sides)[:, None]).abs() < sides[:, None] / 2 for _ in "xy")
    return (y[:, :, None] & x[:, None, :])[:, None]
