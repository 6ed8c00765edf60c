"""What bench puts around a plugin's network: preprocessing, a probe's head, and ensembles."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark.api import Recipe
from benchmark.store.records import Preprocessing


def as_floats(pixels: Tensor) -> Tensor:
    """Convert N×H×W×3 bytes to N×3×H×W floats from 0 to 1, which stay channels-last in memory."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def resized(images: Tensor, size: int) -> Tensor:
    side = max(images.shape[-2:])
    if side > size:
        antialias = bool(side > 2 * size)
        return functional.interpolate(images, (size, size), mode="bilinear", antialias=antialias)
    if min(images.shape[-2:]) < size:
        return functional.interpolate(images, (size, size), mode="bicubic").clamp(0, 1)
    return images


class Normaliser(nn.Module):
    """Resizes and normalises images that range from 0 to 1."""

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


class FromPixels(nn.Module):
    """Runs a network on N × side × side × 3 bytes, preprocessed as the test images were."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing | Recipe) -> None:
        super().__init__()
        self.network, self.size, self.tta = network, preprocessing.size, preprocessing.tta
        self.normalise = Normaliser(preprocessing.mean, preprocessing.std)

    def forward(self, pixels: Tensor) -> Tensor:
        return outputs(self.network, self.normalise(as_floats(pixels), self.size), self.tta)


class FlatFeatures(nn.Module):
    """Turns a backbone's output, which is one tensor or a list of them, into one row for each image."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.widths: list[int] = []
        """The width of each group of features, known after the first pass."""

    def forward(self, inputs: Tensor) -> Tensor:
        found = self.backbone(inputs)
        groups = [group.flatten(1).float() for group in ([found] if isinstance(found, Tensor) else found)]
        self.widths = [group.shape[1] for group in groups]
        return torch.cat(groups, 1)


class ProbeHead(nn.Module):
    """A linear classifier on features that are centred and scaled to the training set."""

    centre: Tensor
    scale: Tensor

    def __init__(self, centre: Tensor, scale: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.linear = nn.Linear(len(centre), classes, device=centre.device)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear((features - self.centre) * self.scale)
        return logits


class ProbeModel(nn.Module):
    """Runs each backbone on the pixels, joins their features, and applies the head."""

    def __init__(self, backbones: Sequence[FromPixels], head: ProbeHead) -> None:
        super().__init__()
        self.backbones, self.head = nn.ModuleList(backbones), head

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(torch.cat([backbone(pixels) for backbone in self.backbones], 1))
        return logits


class WeightedSum(nn.Module):
    """Adds up the logits of several models. With one model, its weight is the inverse of a temperature."""

    def __init__(self, models: Sequence[nn.Module], weights: Sequence[float]) -> None:
        super().__init__()
        self.models, self.weights = nn.ModuleList(models), list(weights)

    def forward(self, pixels: Tensor) -> Tensor:
        parts = [model(pixels) * weight for model, weight in zip(self.models, self.weights, strict=True)]
        total: Tensor = sum(parts[1:], parts[0])
        return total


def outputs(network: nn.Module, inputs: Tensor, tta: bool) -> Tensor:
    """Return the network's outputs. With `tta`, they are the mean over an image and its mirror."""
    found: Tensor = network(inputs).float()
    return (found + network(inputs.flip(-1)).float()) / 2 if tta else found


def placed(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
