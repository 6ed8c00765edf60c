"""Putting pretrained weights into a network whose head is new."""

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from benchmark.errors import WeightsError

State = dict[str, Tensor]


def cached_path(url: str) -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])


def url_weights(url: str) -> Path:
    """The file at `url` in PyTorch's cache, which is downloaded and checked if it is not there yet."""
    path = cached_path(url)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        named = torch.hub.HASH_REGEX.search(path.name)
        torch.hub.download_url_to_file(url, str(path), named[1] if named else None, progress=False)
    return path


def read_checkpoint(path: Path) -> State:
    """The tensors of a .safetensors file, a state dict, or a training checkpoint that holds one."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError:
        saved = None
    if not isinstance(saved, dict):
        raise WeightsError(f"{path} is neither a .safetensors file nor a PyTorch state dict.")
    state = next((saved[key] for key in ("state_dict", "model") if isinstance(saved.get(key), dict)), saved)
    return dict(state)


def timm_converted(state: State, network: nn.Module) -> State:
    """`state` with the renaming and resampling of position embeddings that timm would apply."""
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    return convert(state, network) if convert else state


def load_body(network: nn.Module, state: State, heads: Sequence[str]) -> None:
    """Load all but the modules named in `heads`, and refuse if anything else would stay random."""
    prefixes = tuple(f"{head}." for head in heads)
    try:
        found = network.load_state_dict(
            {k: v for k, v in state.items() if not k.startswith(prefixes)}, strict=False
        )
    except RuntimeError as error:
        raise WeightsError(
            f"The weights do not fit the network: {str(error).splitlines()[1].strip()}"
        ) from None
    if missing := [name for name in found.missing_keys if not name.startswith(prefixes)]:
        raise WeightsError(
            f"The weights are for another network: they lack {missing[0]} and {len(missing) - 1} more."
        )
