"""Counting a model's parameters and arithmetic."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmark.training.loop import Loop


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def forward_flops(model: nn.Module, size: int, device: torch.device) -> tuple[int, float]:
    """Return the FLOPs for one image's pixels, and rough milliseconds to show until it is timed alone."""
    pixels = torch.zeros(1, size, size, 3, dtype=torch.uint8, device=device)
    flops, started = _flops(lambda: model(pixels)), time.perf_counter()
    model(pixels).cpu()
    return flops, 1000 * (time.perf_counter() - started)


def training_flops(loop: Loop) -> int:
    """Return the FLOPs of all the steps that the loop took. Counting them spoils the network's weights."""
    return sum(steps * _step_flops(loop, index) for index, steps in loop.progress.phase_steps.items())


def _step_flops(loop: Loop, index: int) -> int:
    stepper, phase, pair = loop.stepper, loop.recipe.phases[index], torch.arange(2)
    inputs = loop.train.loader.eval_batch(pair, phase.size or loop.recipe.size)
    labels = loop.train.labels[pair].to(stepper.device)
    stepper.train()
    stepper.convolutions = nullcontext()  # The count is that of direct convolutions, as on any other device.
    passes = _flops(lambda: stepper.accumulate(inputs, labels, phase))
    return passes * loop.timeline.batch // 2 + _flops(lambda: stepper.update(0))


def _flops(work: Callable[[], Any]) -> int:
    # Fused attention kernels are invisible to the counter.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    return int(counter.get_total_flops())
