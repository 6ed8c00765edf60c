"""A network's layers in the order in which they run, for freezing the first ones and for layer-wise rates."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Layer = list[Tensor]
"""The parameters and buffers that one operation is the first to use, such as a weight and its bias."""


class _FirstUses(TorchFunctionMode):
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.unused = {id(tensor): tensor for tensor in tensors}
        self.layers: list[Layer] = [[]]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if tensors_in([result]):  # Reading a shape is not a use.
            given = tensors_in([*args, *(kwargs or {}).values()])
            used = [self.unused.pop(id(item)) for item in given if id(item) in self.unused]
            if _has_parameters(used) and _has_parameters(self.layers[-1]):
                self.layers.append([])
            self.layers[-1] += used
        return result


def tensors_in(values: list[Any]) -> list[Tensor]:
    """The tensors among an operation's arguments or results, which may be in lists."""
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    return [item for item in items if isinstance(item, Tensor)]


def _has_parameters(tensors: Layer) -> bool:
    return any(isinstance(tensor, nn.Parameter) for tensor in tensors)


def trace_layers(network: nn.Module, inputs: Tensor) -> list[Layer]:
    """Find the layers by running `network` on `inputs`, since it may declare its parameters in any order.

    What scoring never uses, such as an auxiliary head, joins the last layer.
    """
    network.eval()
    uses = _FirstUses([*network.parameters(), *network.buffers()])
    with torch.no_grad(), uses:
        network(inputs)
    return [*uses.layers[:-1], [*uses.unused.values(), *uses.layers[-1]]]


def freeze(network: nn.Module, layers: list[Layer]) -> list[nn.Module]:
    """Stop `layers` from learning, and return their normalisation modules, which must stay in eval mode."""
    frozen = {id(tensor.requires_grad_(False)) for layer in layers for tensor in layer}
    return [module for module in network.modules() if id(getattr(module, "running_mean", None)) in frozen]
