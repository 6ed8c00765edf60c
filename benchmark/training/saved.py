"""A final's weights as a file, with a check that the network loaded later is the one that was trained."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from benchmark.errors import PluginError, StoreError
from benchmark.training.networks import FromPixels, ProbeModel

WITNESS = "bench.witness"
"""The model's logits for a fixed pattern. Edited code can fit old weights and yet compute something else."""


def save_weights(model: FromPixels | ProbeModel) -> bytes:
    """Return the part of the model that was trained: the whole network, or a probe's head."""
    return safetensors.torch.save({**_state(_trained(model)), WITNESS: _witness(model)})


def save_backbone(backbone: nn.Module) -> bytes:
    return safetensors.torch.save(_state(backbone))


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except FileNotFoundError:
        raise StoreError(f"The weights are missing ({path}). Run the entry's command again.") from None
    except OSError, SafetensorError:
        raise StoreError(f"{path} is damaged. Delete it and run the entry's command again.") from None


def load_weights(state: dict[str, Tensor], model: FromPixels | ProbeModel) -> None:
    """Put saved weights into `model`, and refuse if it then gives other outputs than it did."""
    changed = PluginError("The model's code has changed since it was trained. Restore it, or train it again.")
    expected = state[WITNESS]
    try:
        _trained(model).load_state_dict({name: tensor for name, tensor in state.items() if name != WITNESS})
    except RuntimeError:
        raise changed from None
    if (_witness(model) - expected).abs().max() > 1e-3 + 0.01 * expected.abs().max():
        raise changed


def _trained(model: FromPixels | ProbeModel) -> nn.Module:
    return model.head if isinstance(model, ProbeModel) else model.network


def _state(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


@torch.no_grad()
def _witness(model: FromPixels | ProbeModel) -> Tensor:
    def on_pattern(part: Any) -> Tensor:
        pattern = (torch.arange(part.size**2 * 3) * 7 % 251 / 125 - 1).view(1, part.size, part.size, 3)
        found: Tensor = part.network(pattern.permute(0, 3, 1, 2).to(part.normalise.mean.device))
        return found

    model.eval()
    if isinstance(model, FromPixels):
        logits = on_pattern(model)
    else:
        logits = model.head(torch.cat([on_pattern(backbone) for backbone in model.backbones], 1))
    return logits.float().cpu().contiguous()
