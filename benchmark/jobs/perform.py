"""Carrying out a job, whatever goes wrong in it."""

import gc
import platform
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import nn

from benchmark.errors import describe
from benchmark.jobs.features import backbone, extract
from benchmark.jobs.job import TRAIN_SAMPLE, Job, JobResult
from benchmark.jobs.setup import Setup, UnusableError
from benchmark.jobs.timing import measure
from benchmark.metrics.scores import score
from benchmark.training.cost import count_parameters, measure_cost
from benchmark.training.device import is_out_of_memory
from benchmark.training.loop import DivergedError, Loop
from benchmark.training.monitor import Monitor
from benchmark.training.networks import FlatFeatures, FromPixels, ProbeModel
from benchmark.training.saved import save_backbone, save_weights
from benchmark.training.stepper import probabilities

LIBRARIES = ("bench", "torch", "torchvision", "timm", "albumentations", "numpy", "pillow")


def perform(job: Job, files: dict[str, Path], device: torch.device, monitor: Monitor) -> JobResult:
    started = time.perf_counter()
    torch.set_flush_denormal(True)  # A dying training otherwise slows a CPU many times over.
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # What is left in float32 is left there to be reproducible.
    try:
        outcome = _within_memory(job, files, device, monitor)
    except DivergedError as error:
        outcome = JobResult(error=str(error), diverged=True)
    except (Exception, SystemExit) as error:
        outcome = JobResult(error=describe(error), unusable=isinstance(error, UnusableError))
    outcome.seconds = time.perf_counter() - started
    return outcome


def _within_memory(job: Job, files: dict[str, Path], device: torch.device, monitor: Monitor) -> JobResult:
    """Try the job in ever smaller micro-batches until it fits."""
    micro_batch = job.micro_batch
    while True:
        try:
            return _attempt(Setup(job, dict(files), device, monitor), micro_batch)
        except (RuntimeError, MemoryError) as error:
            tried = micro_batch or min(job.recipe.batch_size, job.task.train_images)
            if not is_out_of_memory(error) or tried <= 2:
                raise
            micro_batch = max(2, tried // 2)
        gc.collect()
        torch.cuda.empty_cache()


def _attempt(setup: Setup, micro_batch: int | None) -> JobResult:
    job = setup.job
    if job.kind == "measure":
        return JobResult(speed=measure(setup, micro_batch))
    if job.kind == "features":
        split = next(name for name in ("train", "validation", "test") if name in setup.files)
        return JobResult(features=extract(setup, split, split == "test", micro_batch))
    loop = setup.loop(micro_batch)
    if "snapshot" in setup.files:
        with suppress(SafetensorError):  # A damaged snapshot costs only its time.
            loop.restore(setup.files["snapshot"].read_bytes())
    outcome = JobResult(training=loop.run())
    if job.kind == "final":
        _finish(setup, loop, outcome)
    elif not job.recipe.probe:
        outcome.parameters = count_parameters(loop.stepper.network)
    return outcome


def _finish(setup: Setup, loop: Loop, outcome: JobResult) -> None:
    assert outcome.training
    size, stepper, heartbeat = outcome.training.size, loop.stepper, setup.monitor.heartbeat
    outcome.test = probabilities(stepper, setup.loader("test"), size, heartbeat, exact=True)
    if not np.isfinite(outcome.test).all():
        raise DivergedError("The network's outputs stopped being finite.")
    sample = torch.randperm(len(loop.train.labels))[:TRAIN_SAMPLE]
    seen = probabilities(stepper, loop.train.loader, size, heartbeat, exact=False, indices=sample)
    outcome.train = score(seen, loop.train.labels[sample].numpy())
    whole = stepper.network
    if setup.recipe.probe:
        whole = nn.Sequential(backbone(setup), nn.Flatten(), stepper.network)
    if setup.job.deploy:
        outcome.weights = save_weights(
            ProbeModel([FromPixels(FlatFeatures(backbone(setup)), setup.recipe)], stepper.network)
            if setup.recipe.probe
            else FromPixels(whole, setup.recipe.model_copy(update={"size": size})).to(setup.device)
        )
        outcome.backbone = save_backbone(backbone(setup)) if setup.recipe.probe else None
    outcome.cost = measure_cost(loop, whole, size)
    outcome.parameters, outcome.versions = outcome.cost.parameters, _versions()


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}
