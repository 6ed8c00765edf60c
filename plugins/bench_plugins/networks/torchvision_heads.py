"""Giving a torchvision classifier a new head."""

from torch import nn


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
