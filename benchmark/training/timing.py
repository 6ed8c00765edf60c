"""The short measurement from which a plan's time is estimated."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch

from benchmark.training.device import synchronise
from benchmark.training.features import extract
from benchmark.training.feeds import FeatureFeed
from benchmark.training.jobs import Speed
from benchmark.training.loop import Examples, Loop
from benchmark.training.setup import Setup
from benchmark.training.stepper import pass_size, probabilities

SECONDS = 0.1
"""For each thing measured, unless one call takes longer."""


def measure(setup: Setup, micro_batch: int | None) -> Speed:
    recipe, device = setup.recipe, setup.device
    feature, train = 0.0, None
    if recipe.probe:
        feature, train = _stand_in_features(setup)
        setup.files.pop("validation", None)
    loops: list[Loop] = []
    startup = _seconds(lambda: loops.append(setup.loop(micro_batch, train)), device, least=0)
    loop = loops[-1]
    timeline = loop.timeline
    step = 0.0
    by_size: dict[int, float] = {}
    for phase, (start, end) in zip(recipe.phases, pairwise([0, *timeline.phase_ends]), strict=True):
        size = phase.size or recipe.size
        if size not in by_size:
            by_size[size] = _step_seconds(loop, size)
        step += by_size[size] * (end - start) / timeline.steps
    rows = torch.arange(min(len(loop.train.labels), pass_size(recipe.size, device)))
    score = _seconds(
        lambda: probabilities(loop.stepper, loop.train.feed, recipe.size, setup.monitor.beat, False, rows),
        device,
    )
    memory = 0.0
    if device.type == "cuda":
        memory = torch.cuda.max_memory_reserved() / torch.cuda.mem_get_info()[1]
    return Speed(setup=startup, step=step, score=score / len(rows), feature=feature, memory=memory)


def _step_seconds(loop: Loop, size: int) -> float:
    stepper, batch, phase = loop.stepper, loop.timeline.batch, loop.recipe.phases[0]
    # A CPU's time grows in step with the batch, so a part of a large one is enough.
    part = min(batch, pass_size(size, stepper.device)) if stepper.device.type == "cpu" else batch
    rows = torch.arange(batch if loop.recipe.probe else part)
    labels = loop.train.labels[rows].to(stepper.device)
    stepper.network.train()

    def gradient() -> None:
        stepper.accumulate(loop.train.feed.varied(rows, size, 0), labels, phase)
        loop.monitor.beat()

    passes = _seconds(gradient, stepper.device)
    gradients = [parameter.grad for parameter in stepper.parameters]

    def update() -> None:
        for parameter, kept in zip(stepper.parameters, gradients, strict=True):
            parameter.grad = kept
        stepper.scaler.scale(torch.ones((), device=stepper.device))
        stepper.update(0)

    return passes * batch / len(rows) + _seconds(update, stepper.device, least=SECONDS / 4)


def _stand_in_features(setup: Setup) -> tuple[float, Examples]:
    """The time to extract one image's features, and a training set of the right shape to time the head on."""
    count = pass_size(setup.recipe.size, setup.device)
    found = []
    seconds = _seconds(lambda: found.append(extract(setup, "train", None, limit=count)), setup.device)
    real = setup.examples(["train"])
    rows = real.feed.rows
    rows.parts = [torch.from_numpy(found[-1])[torch.arange(len(real.labels)) % len(found[-1])]]
    return seconds / len(found[-1]), replace(real, feed=FeatureFeed(rows, setup.recipe, None))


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
