"""What this machine offers to a private Ray: its cores, its memory and the GPUs that PyTorch can use."""

import os
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from joblib import cpu_count

from benchmark.execution.allocation import Node

WINDOW_SECONDS = 1.0
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
"""On Linux: NVIDIA's, AMD's and WSL's. With none of them, the driver need not import PyTorch."""


class Machine:
    """The machine that the command runs on. `device` is the kind that the user asked for, if any."""

    def __init__(self, device: str | None) -> None:
        self.device = device
        self.cores = self._free_cores = int(cpu_count())  # This heeds a container's quota.
        self._checked, self._foreign = time.monotonic(), _foreign_seconds()

    def node(self) -> Node:
        return Node(self.cores, len(self.cards), psutil.virtual_memory().available, self.cards == ["mps"])

    @cached_property
    def cards(self) -> list[str]:
        """The usable GPUs, as `CUDA_VISIBLE_DEVICES` names them, or `mps` for Apple Silicon."""
        no_driver = sys.platform == "linux" and not any(Path(path).exists() for path in GPU_DRIVERS)
        if self.device == "cpu" or no_driver:
            return []
        import torch

        from benchmark.training.device import choose_device

        count = torch.cuda.device_count()
        if not (count or self.device or torch.backends.mps.is_available()):
            return []
        # A card that PyTorch lists but cannot drive is refused here, with the cause.
        if choose_device(self.device, require_gpu=True).type == "mps":
            return ["mps"]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return (
            visible.replace(" ", "").split(",")[:count] if visible else [str(card) for card in range(count)]
        )

    def free_cores(self) -> int:
        """Return how many cores other programs have left free in the last second or so."""
        if (now := time.monotonic()) - self._checked > WINDOW_SECONDS:
            foreign = _foreign_seconds()
            taken = round(max(0, foreign - self._foreign) / (now - self._checked))
            self._free_cores = min(self.cores, (psutil.cpu_count() or 1) - taken)
            self._checked, self._foreign = now, foreign
        return self._free_cores


def has_home() -> bool:
    """Tell whether the user has a home folder, which a container's user may lack."""
    return os.path.expanduser("~") != "~"  # noqa: PTH111


def _foreign_seconds() -> float:
    """Return the processor time that other programs have used since the machine started."""
    system, me = psutil.cpu_times(), psutil.Process()
    seconds = float(system.user + system.system + getattr(system, "nice", 0))
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.Error):
            seconds -= sum(process.cpu_times()[:2])
    return seconds
