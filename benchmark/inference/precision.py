"""Computing in plain float32, whatever the calling program has asked of PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
    with _LOCK, ExitStack() as restore, torch.autocast(device.type, enabled=False):
        for setting in settings:
            if setting.fp32_precision != "ieee":
                restore.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield
