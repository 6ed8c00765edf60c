"""Heat maps: the parts of a picture that speak for a class.

The method needs no knowledge of the architecture. During one forward pass it records the input of every
convolution, linear layer and attention layer that is laid out as a grid. One backward pass then gives each
grid cell's contribution to the class's logit: the gradient times the cell's difference from the mean cell.
The positive contributions are added up over the layers, and over all the networks of a joined probe or an
ensemble.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from benchmark.errors import PluginError

PIXELS_PER_BATCH = 2 * 224**2
"""A backward pass holds all of a network's activations, so batches are small."""
MOST_EXTRA_TOKENS = 8
"""Class and register tokens, which come before a transformer's patches."""
COLOURS = np.array([(0, 0, 60), (120, 30, 130), (230, 70, 40), (255, 190, 0), (255, 255, 160)])
_LAYERS = (torch.conv2d, functional.linear, functional.multi_head_attention_forward)


def heat_maps(
    module: nn.Module, pixels: NDArray[np.uint8], classes: Sequence[int], *, multi_label: bool = False
) -> NDArray[np.float32]:
    """Return N × height × width maps from 0 to 1 of where each picture shows its class in `classes`.

    `module` takes the N × height × width × 3 `pixels` to logits, as `Classifier.module` does.
    """
    device = next(module.parameters()).device
    step = max(1, PIXELS_PER_BATCH // (pixels.shape[1] * pixels.shape[2]))
    maps = np.zeros(pixels.shape[:3], np.float32)
    with torch.inference_mode(False), torch.enable_grad():
        for start in range(0, len(pixels), step):
            batch = torch.tensor(pixels[start : start + step], dtype=torch.float32, device=device)
            batch.clamp_(0.01, 254.99)  # Enlarging clips pure white and black, which would stop gradients.
            wanted = torch.tensor(classes[start : start + step], device=device)
            maps[start : start + step] = _explain(module, batch.requires_grad_(), wanted, multi_label).cpu()
    return maps


def overlay(pixels: NDArray[np.uint8], heat: NDArray[np.float32], side: int = 224) -> Image.Image:
    """Draw a heat map over its picture in grey, enlarged to at least `side` pixels. Yellow is hottest."""
    picture = Image.fromarray(pixels).convert("L")
    scale = max(1, side / max(picture.size))
    size = round(picture.width * scale), round(picture.height * scale)
    grey = np.asarray(picture.resize(size, Image.Resampling.BICUBIC))[..., None]
    level = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR))
    stops = np.linspace(0, 1, len(COLOURS))
    colour = np.stack([np.interp(level, stops, channel) for channel in COLOURS.T], axis=-1)
    return Image.fromarray((0.45 * grey + 0.55 * colour).round().astype(np.uint8))


@dataclass
class NetworkPass:
    """One run of one network: the image that it was given, and the inputs of its later layers."""

    image: Tensor
    activations: list[tuple[Tensor, bool]] = field(default_factory=list)
    """Each with whether its channels come first, as a convolution has them."""


class ActivationRecorder(TorchFunctionMode):
    """Records the layers' inputs. Unlike hooks, it changes nothing in a module that other threads may use."""

    def __init__(self) -> None:
        super().__init__()
        self.passes: list[NetworkPass] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _LAYERS and args and args[0].requires_grad:
            inputs, convolution = args[0], func is torch.conv2d
            if convolution and inputs.shape[1] == 3:
                self.passes.append(NetworkPass(inputs))
            elif self.passes and inputs.dim() > 2:
                # The gradient of a new view covers this layer alone, without the residual path beside it.
                attention = func is functional.multi_head_attention_forward
                view = inputs.transpose(0, 1) if attention else inputs.view_as(inputs)
                self.passes[-1].activations.append((view, convolution))
                used = view.transpose(0, 1) if attention else view
                args = [used if each is inputs else each for each in args]
        return func(*args, **(kwargs or {}))


def _explain(module: nn.Module, pixels: Tensor, classes: Tensor, multi_label: bool) -> Tensor:
    with ActivationRecorder() as recorder:
        logits = module(pixels)
    if not logits.requires_grad:
        raise PluginError("A heat map needs gradients, and this network stops them with no_grad or detach.")
    if not multi_label:
        # What raises every class alike speaks for none.
        logits = logits - logits.mean(1, keepdim=True)
    evidence = logits.gather(1, classes[:, None]).sum()
    recorded = [activation for each in recorder.passes for activation, _ in each.activations]
    at_pixels, *found = torch.autograd.grad(
        evidence, [pixels, *recorded], retain_graph=True, materialize_grads=True
    )
    gradients, heat = iter(found), torch.zeros_like(pixels[..., 0])
    for each in recorder.passes:
        grids = (_contributions(a, first, next(gradients), len(pixels)) for a, first in each.activations)
        size = each.image.shape[-2:]
        total = sum(functional.interpolate(grid, size, mode="bilinear") for grid in grids if grid is not None)
        if isinstance(total, Tensor):
            heat += _onto_pixels(total, each.image, pixels)
    if not heat.any():
        # A network with no grids, such as a perceptron, is explained by its pixels' own contributions.
        centred = pixels.detach() - pixels.detach().mean((1, 2), keepdim=True)
        heat = _smoothed((at_pixels * centred).sum(-1))
    heat = heat.nan_to_num(0, 0, 0).clamp_min(0)
    heat = (heat - heat.flatten(1).median(1).values[:, None, None]).clamp_min(0)
    return heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-30)


def _contributions(activation: Tensor, channels_first: bool, gradient: Tensor, images: int) -> Tensor | None:
    """Return N × 1 × rows × columns contributions, or `None` if the layer's input is no grid of the image."""
    if len(activation) != images:  # The windows of a Swin transformer, for example.
        return None
    if channels_first:
        activation, gradient = activation.movedim(1, -1), gradient.movedim(1, -1)
    if activation.dim() == 3:
        side = isqrt(activation.shape[1])
        if activation.shape[1] - side**2 > MOST_EXTRA_TOKENS:
            return None
        activation, gradient = (t[:, -(side**2) :].unflatten(1, (side, side)) for t in (activation, gradient))
    if activation.dim() != 4 or min(activation.shape[1:3]) < 2:
        return None
    centred = activation.detach().float() - activation.detach().float().mean((1, 2), keepdim=True)
    return (centred * gradient).sum(-1).relu()[:, None]


def _onto_pixels(heat: Tensor, image: Tensor, pixels: Tensor) -> Tensor:
    """Carry a map of a network's input back to the stored pixels, through any resizing, crop or mirroring."""

    def carried(values: Tensor) -> Tensor:
        (gradient,) = torch.autograd.grad(image, pixels, values.expand_as(image).to(image), retain_graph=True)
        return _smoothed(gradient.abs().sum(-1))

    return carried(heat) / carried(torch.ones_like(heat)).clamp_min(1e-12)


def _smoothed(maps: Tensor) -> Tensor:
    reach = max(1, maps.shape[-1] // 32)
    for kernel in [(1, 2 * reach + 1), (2 * reach + 1, 1)] * 2:
        maps = functional.avg_pool2d(maps, kernel, 1, [k // 2 for k in kernel], count_include_pad=False)
    return maps
