"""The short measurement from which a plan's time is estimated."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from benchmark.jobs.features import extract
from benchmark.jobs.job import Speed
from benchmark.jobs.setup import Setup
from benchmark.training.device import synchronise
from benchmark.training.loaders import FeatureLoader
from benchmark.training.loop import Examples, Loop
from benchmark.training.stepper import pass_size, probabilities

SECONDS = 0.08
"""For each thing measured, unless one call takes longer."""


def measure(setup: Setup, micro_batch: int | None) -> Speed:
    recipe, device = setup.recipe, setup.device
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    feature, test, train = _stand_in_features(setup) if recipe.probe else (0.0, 0.0, None)
    loops: list[Loop] = []
    startup = _seconds(lambda: loops.append(setup.loop(micro_batch, train)), device, least=0)
    loop = loops[-1]
    timeline = loop.timeline
    sizes = [phase.size or recipe.size for phase in recipe.phases]
    by_size = {size: _step_seconds(loop, size) for size in set(sizes)}
    lengths = [end - start for start, end in pairwise([0, *timeline.phase_ends])]
    step = sum(by_size[size] * steps for size, steps in zip(sizes, lengths, strict=True)) / timeline.steps
    rows = torch.arange(min(len(loop.train.labels), 1024 if recipe.probe else _few(recipe.size, device)))

    def scoring(exact: bool) -> float:
        work = partial(
            probabilities, loop.stepper, loop.train.loader, recipe.size, setup.monitor.heartbeat, exact, rows
        )
        return _seconds(work, device, least=SECONDS / 4) / len(rows)

    score, test = scoring(exact=False), test or scoring(exact=True)
    memory = torch.cuda.max_memory_reserved() / torch.cuda.mem_get_info()[1] if device.type == "cuda" else 0
    return Speed(setup=startup, step=step, score=score, test=test, feature=feature, memory=memory)


def _few(size: int, device: torch.device) -> int:
    """Enough images to time. A CPU's time grows in step with their number."""
    return pass_size(size, device) // (2 if device.type == "cpu" else 1)


def _step_seconds(loop: Loop, size: int) -> float:
    stepper, batch, phase = loop.stepper, loop.timeline.batch, loop.recipe.phases[0]
    part = min(batch, _few(size, stepper.device)) if stepper.device.type == "cpu" else batch
    rows = torch.arange(batch if loop.recipe.probe else part)
    labels = loop.train.labels[rows].to(stepper.device)
    stepper.network.train()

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


def _stand_in_features(setup: Setup) -> tuple[float, float, Examples]:
    """The seconds to extract a training and a test image's features, and a training set to time a head on."""
    found = []

    def extracting(exact: bool) -> float:
        count = _few(setup.recipe.size, setup.device)
        seconds = _seconds(lambda: found.append(extract(setup, "train", exact, limit=count)), setup.device)
        return seconds / len(found[-1])

    quick, exact = extracting(False), extracting(True)
    real = setup.examples(["train"])
    rows = real.loader.rows
    rows.parts = [torch.from_numpy(found[-1])[torch.arange(len(real.labels)) % len(found[-1])]]
    return quick, exact, replace(real, loader=FeatureLoader(rows, setup.recipe, None))


def _seconds(work: Callable[[], Any], device: torch.device, least: float = SECONDS) -> float:
    """The mean time of `work`, after one call to warm up."""
    work()
    synchronise(device)
    calls, started = 0, time.perf_counter()
    while calls == 0 or time.perf_counter() - started < least:
        work()
        synchronise(device)
        calls += 1
    return (time.perf_counter() - started) / calls
