"""Computing in plain float32, whatever the calling program has asked of PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_LOCK = threading.RLock()


@contextmanager
def plain_float32(device: torch.device) -> Iterator[None]:
    """Turn off TF32, autocast and any other default dtype, and put the caller's settings back afterwards.

    Close calls would otherwise differ from the recorded predictions. The settings belong to the whole
    process, so only one thread is inside at a time.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # Parents come first. A child that follows its parent is then never set, and goes on following it later.
    # The older `allow_tf32` flags show up here too, whereas reading them raises once both kinds were used.
    settings = [backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    settings += [mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    with _LOCK, torch.autocast(device.type, enabled=False):
        dtype, before = torch.get_default_dtype(), [setting.fp32_precision for setting in settings]
        try:
            _set_precisions(settings, ["ieee"] * len(settings))
            torch.set_default_dtype(torch.float32)
            yield
        finally:
            torch.set_default_dtype(dtype)
            _set_precisions(settings, before)


@contextmanager
def export_settings() -> Iterator[None]:
    """Keep to plain float32, and also turn off cuDNN's older flag, which the exporter reads."""
    with plain_float32(torch.device("cpu")):
        try:
            before = torch.backends.cudnn.allow_tf32
        except RuntimeError:  # Reading it raises if it is on while the newer settings are off.
            before = True
        torch.backends.cudnn.allow_tf32 = False
        try:
            yield
        finally:
            torch.backends.cudnn.allow_tf32 = before
            # The exporter leaves these two with settings of their own, where they had followed their parent.
            torch.backends.cudnn.fp32_precision = "none"
            torch.backends.mkldnn.set_flags(_fp32_precision="none")


def _set_precisions(settings: list[Any], precisions: list[str]) -> None:
    for setting, precision in zip(settings, precisions, strict=True):
        if setting.fp32_precision != precision:
            setting.fp32_precision = precision
