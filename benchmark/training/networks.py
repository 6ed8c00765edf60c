"""What bench puts around a plugin's network: preprocessing before it, and a probe's head after it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def as_floats(pixels: Tensor) -> Tensor:
    """N×H×W×3 bytes as N×3×H×W floats from 0 to 1, still channels-last in memory."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def resized(images: Tensor, size: int) -> Tensor:
    side = max(images.shape[-2:])
    if side > size:
        return functional.interpolate(images, (size, size), mode="bilinear", antialias=side > 2 * size)
    if min(images.shape[-2:]) < size:
        return functional.interpolate(images, (size, size), mode="bicubic").clamp(0, 1)
    return images


class Normaliser(nn.Module):
    """From floats of the stored size to a network's input."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("scale", 1 / torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor, size: int) -> Tensor:
        # Broadcasting over three channels is not vectorised, and over whole images it is.
        mean, scale = (
            each.expand(1, 3, size, size).contiguous(memory_format=torch.channels_last)
            for each in (self.mean, self.scale)
        )
        return (resized(images, size) - mean) * scale


class ProbeHead(nn.Module):
    """A linear classifier on features that are centred and scaled to the training set."""

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(()))
        self.dropout = nn.Dropout(dropout)
        self.linear = nn.Linear(features, classes)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def initialise(self, features: Tensor) -> None:
        self.centre.copy_(features.mean(0))
        # The width is in the scale so that one range of learning rates suits every backbone.
        spread = (features - self.centre).square().sum(1).mean().sqrt()
        self.scale.copy_(20 / spread.clamp_min(1e-6))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.dropout((features - self.centre) * self.scale))
        return logits


def outputs(network: nn.Module, inputs: Tensor, tta: bool) -> Tensor:
    """The network's outputs; with test-time augmentation, their mean over an image and its mirror."""
    found: Tensor = network(inputs).float()
    return (found + network(inputs.flip(-1)).float()) / 2 if tta else found


def placed(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
