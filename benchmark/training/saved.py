"""A final's weights as a file, with a check that the network loaded later is the one that was trained."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from benchmark.errors import PluginError, StoreError

WITNESS = "bench.witness"
"""The whole model's logits for a fixed pattern: edited code can fit old weights yet compute otherwise."""


def save_weights(trained: nn.Module, whole: nn.Module, size: int) -> bytes:
    """`trained` is the part of `whole` that learnt: all of it, or a probe's head."""
    return safetensors.torch.save({**_state(trained), WITNESS: _witness(whole, size)})


def save_backbone(backbone: nn.Module) -> bytes:
    return safetensors.torch.save(_state(backbone))


def _state(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except FileNotFoundError:
        raise StoreError(f"The weights are missing ({path}). Run the entry's command again.") from None
    except (OSError, SafetensorError):
        raise StoreError(f"{path} is damaged. Delete it and run the entry's command again.") from None


def load_weights(state: dict[str, Tensor], trained: nn.Module, whole: nn.Module, size: int) -> None:
    changed = PluginError("The model's code has changed since it was trained. Restore it, or train it again.")
    expected = state[WITNESS]
    try:
        trained.load_state_dict({name: tensor for name, tensor in state.items() if name != WITNESS})
    except RuntimeError:
        raise changed from None
    if (_witness(whole, size) - expected).abs().max() > 1e-3 + 0.01 * expected.abs().max():
        raise changed


@torch.no_grad()
def _witness(whole: nn.Module, size: int) -> Tensor:
    pattern = (torch.arange(size * size * 3) * 7 % 251 / 125 - 1).view(1, size, size, 3).permute(0, 3, 1, 2)
    logits: Tensor = whole.eval()(pattern.to(next(whole.parameters()).device))
    return logits.float().cpu().contiguous()
