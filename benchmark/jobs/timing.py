"""The short measurement from which a plan's time is estimated."""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from benchmark.jobs.context import JobContext
from benchmark.jobs.job import Speed
from benchmark.training.device import synchronise
from benchmark.training.loop import Loop
from benchmark.training.stepper import predict_logits

SECONDS = 0.08
"""How long each thing is timed for, unless one call takes longer."""


def measure(make_loop: Callable[[], Loop], context: JobContext) -> Speed:
    device = context.device
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    loops: list[Loop] = []
    setup = _seconds(lambda: loops.append(make_loop()), device, least=0)
    loop = loops[-1]
    recipe, timeline = loop.recipe, loop.timeline
    sizes = [phase.size or recipe.size for phase in recipe.phases]
    by_size = {size: _step_seconds(loop, size) for size in set(sizes)}
    lengths = [end - start for start, end in pairwise([0, *timeline.phase_ends])]
    step = sum(by_size[size] * steps for size, steps in zip(sizes, lengths, strict=True)) / timeline.steps
    rows = torch.arange(min(len(loop.train.labels), _enough_to_time(loop, recipe.size)))

    def scoring(exact: bool) -> float:
        heartbeat = context.monitor.heartbeat
        work = partial(predict_logits, loop.stepper, loop.train.loader, recipe.size, heartbeat, exact, rows)
        return _seconds(work, device, least=SECONDS / 4) / len(rows)

    score, test = scoring(exact=False), scoring(exact=True)
    memory = torch.cuda.max_memory_reserved() / torch.cuda.mem_get_info()[1] if device.type == "cuda" else 0
    return Speed(setup=setup, step=step, score=score, test=test, memory=memory)


def _enough_to_time(loop: Loop, size: int) -> int:
    """Return a number of images. A CPU's time grows in step with it, so few will do there."""
    return max(4, loop.train.loader.chunk_size(size) // (2 if loop.stepper.device.type == "cpu" else 1))


def _step_seconds(loop: Loop, size: int) -> float:
    stepper, batch, phase = loop.stepper, loop.timeline.batch, loop.recipe.phases[0]
    rows = torch.arange(min(batch, _enough_to_time(loop, size)) if stepper.device.type == "cpu" else batch)
    labels = loop.train.labels[rows].to(stepper.device)
    stepper.train()

    def gradient(count: int) -> None:
        stepper.accumulate(loop.train.loader.train_batch(rows[:count], size, 0), labels[:count], phase)
        loop.monitor.heartbeat()

    passes = _seconds(partial(gradient, len(rows)), stepper.device)
    if len(rows) < batch:
        # Casting weights and adding up their gradients costs the same for two images as for a whole batch.
        pair = _seconds(partial(gradient, 2), stepper.device, least=SECONDS / 4)
        # The floor keeps one slow timing of the pair from making the other images look free.
        passes += max(passes - pair, passes / 3) / (len(rows) - 2) * (batch - len(rows))
    gradients = [parameter.grad for parameter in stepper.parameters]

    def update() -> None:
        for parameter, kept in zip(stepper.parameters, gradients, strict=True):
            parameter.grad = kept
        stepper.scaler.scale(torch.ones((), device=stepper.device))
        stepper.update(0)

    return passes + _seconds(update, stepper.device, least=SECONDS / 4)


def _seconds(work: Callable[[], Any], device: torch.device, least: float = SECONDS) -> float:
    """Return the mean time of `work`, after one call to warm up."""
    work()
    synchronise(device)
    calls, started = 0, time.perf_counter()
    while calls == 0 or time.perf_counter() - started < least:
        work()
        synchronise(device)
        calls += 1
    return (time.perf_counter() - started) / calls
