"""What a trained model costs."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmark.store.records import Cost
from benchmark.training.device import synchronise
from benchmark.training.loop import Loop

LATENCY_SECONDS = 0.15


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def measure_cost(loop: Loop, whole: nn.Module, size: int) -> Cost:
    """`whole` goes from images to logits. Counting spoils the loop's weights, so this comes last."""
    device = loop.stepper.device
    image = torch.zeros(1, size, size, 3, device=device).permute(0, 3, 1, 2)
    whole.eval()
    times: list[float] = []
    with torch.no_grad():
        flops = _flops(lambda: whole(image))
        while len(times) < 3 or (sum(times) < LATENCY_SECONDS and len(times) < 50):
            started = time.perf_counter()
            whole(image)
            synchronise(device)
            times.append(time.perf_counter() - started)
    return Cost(
        parameters=count_parameters(whole),
        flops=flops,
        latency_ms=statistics.median(times) * 1000,
        train_flops=sum(
            steps * _step_flops(loop, index) for index, steps in loop.progress.phase_steps.items()
        ),
    )


def _step_flops(loop: Loop, index: int) -> int:
    stepper, phase, pair = loop.stepper, loop.recipe.phases[index], torch.arange(2)
    inputs = loop.train.loader.eval_batch(pair, phase.size or loop.recipe.size)
    labels = loop.train.labels[pair].to(stepper.device)
    stepper.network.train()
    passes = _flops(lambda: stepper.accumulate(inputs, labels, phase))
    return passes * loop.timeline.batch // 2 + _flops(lambda: stepper.update(0))


def _flops(work: Callable[[], Any]) -> int:
    # Fused attention kernels are invisible to the counter.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    return int(counter.get_total_flops())
