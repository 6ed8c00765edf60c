"""Snapshots of a training, as safetensors files that hold the tensors and, as JSON, all other state."""

import json
from typing import Any

import safetensors.torch
import torch


def pack(state: Any) -> bytes:
    tensors: dict[str, torch.Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            name = str(len(tensors))
            tensors[name] = value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            last = value.ndim == 4 and value.is_contiguous(memory_format=torch.channels_last)
            return {"tensor": name, "channels_last": last}
        if isinstance(value, dict):
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    layout = json.dumps(encode(state)).encode()
    return safetensors.torch.save(
        {**tensors, "layout": torch.frombuffer(bytearray(layout), dtype=torch.uint8)}
    )


def unpack(data: bytes) -> Any:
    tensors = safetensors.torch.load(data)

    def decode(value: Any) -> Any:
        if isinstance(value, dict) and "tensor" in value:
            # Fused optimisers walk memory in order, so their state must be laid out as the weights are.
            layout = torch.channels_last if value["channels_last"] else torch.contiguous_format
            return tensors[value["tensor"]].clone(memory_format=layout)
        if isinstance(value, dict):
            return {key: decode(item) for key, item in value["items"]}
        return [decode(item) for item in value] if isinstance(value, list) else value

    return decode(json.loads(tensors["layout"].numpy().tobytes()))
