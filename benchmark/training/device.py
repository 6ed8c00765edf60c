"""What each kind of device is good at."""

import platform
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch

from benchmark.errors import BenchError
from benchmark.store.records import Hardware


def allocated_device(gpus: float, asked: str | None = None) -> torch.device:
    """The device of a job that was given `gpus`. Ray counts Apple Silicon as a GPU too."""
    if not gpus:
        return torch.device("cpu")
    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    for kind in [asked] if asked else usable:
        if usable[kind]:
            return torch.device(kind)
    raise BenchError(
        f"A GPU was allocated, but PyTorch {torch.__version__} has no {asked or 'cuda or mps'} device. "
        "Install a build that supports it, or pass --device cpu."
    )


@cache
def low_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` has units for. Emulating one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


def autocast(device: torch.device, enabled: bool) -> AbstractContextManager[Any]:
    dtype = low_precision(device)
    return torch.autocast(device.type, dtype=dtype, enabled=enabled and dtype is not None)


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize()


def is_out_of_memory(error: BaseException) -> bool:
    phrases = ("out of memory", "can't allocate memory")  # The CPU and MPS raise plain RuntimeErrors.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )


def hardware(device: torch.device) -> Hardware:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return Hardware(device=device.type, name=name, threads=torch.get_num_threads())


@cache
def _processor() -> str:
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
