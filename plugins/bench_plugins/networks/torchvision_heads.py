"""Fitting a torchvision classifier to a new task."""

from torch import nn
from torchvision.models import MNASNet

NORM_MOMENTUM = 0.1


class UnversionedMnasNet(MNASNet):  # type: ignore[misc]
    """MNASNet itself refuses weights that lack PyTorch's version metadata, as every safetensors file does."""

    _load_from_state_dict = nn.Module._load_from_state_dict


def adapt_for_training(network: nn.Module) -> None:
    """Let the network load its own saved weights, and its BatchNorm statistics follow a short training.

    Some networks keep the momentum of an ImageNet run, which averages over hundreds or thousands of steps.
    """
    if isinstance(network, MNASNet):
        network.__class__ = UnversionedMnasNet
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = NORM_MOMENTUM


class Head(nn.Sequential):
    """Dropout before the last layer, which torchvision gives only some of its networks."""


def replace_head(network: nn.Module, classes: int | None, dropout: float) -> None:
    """With no `classes`, the network returns the features that its last layer took."""
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # The recipe's dropout is the only one.
    name, last = [(n, m) for n, m in network.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1]
    head = Head()
    if classes and isinstance(last, nn.Linear):
        head = Head(nn.Dropout(dropout), nn.Linear(last.in_features, classes))
    elif classes and isinstance(last, nn.Conv2d):
        head = Head(nn.Dropout(dropout), nn.Conv2d(last.in_channels, classes, 1))
    network.set_submodule(name, head)


def find_head(network: nn.Module) -> tuple[str, Head]:
    return next((name, module) for name, module in network.named_modules() if isinstance(module, Head))
