"""Choosing a device, using it well, and recognising its errors."""

import platform
import warnings
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from benchmark.errors import BenchError
from benchmark.store.records import Hardware

OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "invalid buffer size",
    "_status_alloc_failed",
    "allocation_failed",
    "cublas_status_not_initialized",
    "cudnn_status_not_initialized",
    "unable to find an engine to execute",
    "unable to find a valid cudnn algorithm",
)
"""Only CUDA's allocator has its own exception. cuBLAS and cuDNN also fail to start, or to find an algorithm,
when there is no room for their workspace."""

BROKEN_DEVICE = (
    "device-side assert",
    "illegal memory access",
    "illegal instruction",
    "misaligned address",
    "unspecified launch failure",
    "launch timed out",
    "uncorrectable ecc",
    "cublas_status_execution_failed",
    "cudnn_status_execution_failed",
)


def choose_device(asked: str | None = None, require_gpu: bool = False) -> torch.device:
    """The device named `asked` (cpu, cuda or mps), or else the first GPU that works, or else the CPU.

    If the device that was asked for does not work, or no GPU does under `require_gpu`, the error says why.
    """
    if asked == "cpu":
        return torch.device("cpu")
    kinds = [asked] if asked else ["cuda", "mps"]
    for kind in kinds:
        if device_problem(kind) is None:
            return torch.device(kind)
    if not (asked or require_gpu):
        return torch.device("cpu")
    kind = asked or ("mps" if platform.system() == "Darwin" else "cuda")
    raise BenchError(
        f"PyTorch {torch.__version__} cannot use the {kind} device: {device_problem(kind)}. "
        "Install a build and a driver that support it, or pass --device cpu."
    )


@cache
def device_problem(kind: str) -> str | None:
    """Why this PyTorch cannot compute on a `cuda` or `mps` device, or None if it can."""
    backend: Any = torch.cuda if kind == "cuda" else torch.backends.mps
    if not getattr(torch.backends, kind).is_built():
        return f"this build has no support for {kind}"
    # PyTorch gives the cause, such as an old driver or an old architecture, only as a warning.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if backend.is_available():
                torch.ones(1, device=kind).add(1).item()  # A card can be listed and yet have no kernels.
                return None
            failure = "none was found"
        except RuntimeError as error:
            if is_out_of_memory(error):  # The card works, and is full for now.
                return None
            failure = str(error).partition("\n")[0]
    causes = [failure, *(str(warning.message) for warning in caught)]
    return "; ".join(" ".join(cause.split()).rstrip(".") for cause in causes)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for a CUDA device to finish its queued work.

    Apple Silicon may read the source of a non-blocking copy after it is freed, so there the copy blocks.
    """
    return tensor.to(device, non_blocking=device.type == "cuda")


@cache
def low_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` has units for. Emulating one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


def has_only_avx2(device: torch.device) -> bool:
    """Whether `device` is an x86 CPU without AVX-512. There MKL's matrix products are as fast as any.

    With AVX-512, those of oneDNN can be twice as fast, because MKL does not use it on AMD processors.
    """
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"


def autocast(device: torch.device, enabled: bool) -> AbstractContextManager[Any]:
    """Mixed precision in the device's 16-bit type, if it has one."""
    dtype = low_precision(device)
    return torch.autocast(device.type, dtype=dtype, enabled=enabled and dtype is not None)


def synchronise(device: torch.device) -> None:
    """Wait until `device` has finished its queued work."""
    if device.type != "cpu":
        torch.accelerator.synchronize()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the same work might succeed in smaller pieces."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or _mentions(error, OUT_OF_MEMORY)


def is_device_broken(error: BaseException | None) -> bool:
    """Whether `error`, or one that led to it, makes every later CUDA call in this process fail."""
    return error is not None and (
        _mentions(error, BROKEN_DEVICE) or is_device_broken(error.__cause__ or error.__context__)
    )


def _mentions(error: BaseException, phrases: tuple[str, ...]) -> bool:
    # Only the first line counts: PyTorch's advice under every CUDA error mentions device-side assertions.
    first_line = str(error).partition("\n")[0].lower()
    return isinstance(error, RuntimeError) and any(phrase in first_line for phrase in phrases)


def hardware(device: torch.device) -> Hardware:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return Hardware(device=device.type, name=name, threads=torch.get_num_threads())


@cache
def _processor() -> str:
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
