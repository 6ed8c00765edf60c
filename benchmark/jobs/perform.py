"""Carrying out a job on a worker. Whatever goes wrong in it becomes part of its result."""

import gc
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmark.errors import describe_with_location
from benchmark.jobs.context import JobContext, UnusableError, release_backbones
from benchmark.jobs.features import extract_features
from benchmark.jobs.fit_head import HeadFitter, release_features
from benchmark.jobs.fit_loop import LoopFitter
from benchmark.jobs.fit_network import NetworkFitter
from benchmark.jobs.job import Job, JobResult
from benchmark.jobs.latency import export_onnx, time_model
from benchmark.jobs.screen import screen
from benchmark.jobs.timing import measure
from benchmark.jobs.work import (
    ExportOnnx,
    Extract,
    FitHead,
    FitNetwork,
    Measure,
    Screen,
    TimeModel,
    Train,
    Work,
)
from benchmark.training.device import is_device_broken, is_out_of_memory
from benchmark.training.loaders import release_arrays
from benchmark.training.loop import DivergedError
from benchmark.training.monitor import Monitor

FITTERS: dict[type[Train], type[LoopFitter[Any]]] = {FitNetwork: NetworkFitter, FitHead: HeadFitter}


def perform(job: Job, files: dict[str, Path], device: torch.device, monitor: Monitor) -> JobResult:
    """`files` holds this machine's path for each of the job's inputs."""
    started, used = time.perf_counter(), time.process_time()
    torch.set_flush_denormal(True)  # Otherwise a training whose weights die out slows a CPU many times over.
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # What is left in float32 is left there to be reproducible.
    try:
        result = _within_memory(job, JobContext(files, device, monitor, job.micro_batch))
    except DivergedError as error:
        result = JobResult(error=str(error), diverged=True)
    except (Exception, SystemExit) as error:
        result = JobResult(
            error=describe_with_location(error),
            traceback=traceback.format_exc(),
            unusable=isinstance(error, UnusableError),
            broke_device=is_device_broken(error),
        )
    finally:
        torch.set_flush_denormal(False)
    result.seconds, result.processor_seconds = time.perf_counter() - started, time.process_time() - used
    return result


def make_fitter(work: Train, context: JobContext) -> LoopFitter[Any]:
    return FITTERS[type(work)](work, context)


def _within_memory(job: Job, context: JobContext) -> JobResult:
    """Try the job in ever smaller micro-batches until it fits."""
    while True:
        try:
            result = _carry_out(job.work, context)
        except (RuntimeError, MemoryError) as error:
            tried = context.micro_batch or job.batch_size
            if not is_out_of_memory(error) or tried <= 2:
                raise
            context = replace(context, micro_batch=max(2, tried // 2))
        else:
            if result.speed and context.micro_batch:  # It did not fit whole, so it must not share a card.
                result.speed = replace(result.speed, memory=1.0)
            return result
        release_backbones()
        release_features()
        gc.collect()
        release_arrays()


def _carry_out(work: Work, context: JobContext) -> JobResult:
    match work:
        case Train():
            return make_fitter(work, context).run()
        case Measure():
            return JobResult(speed=measure(lambda: make_fitter(work.fit, context).make_loop(), context))
        case Extract():
            return JobResult(output=extract_features(work, context))
        case Screen():
            return JobResult(ridge_scores=screen(work, context))
        case ExportOnnx():
            return JobResult(output=export_onnx(work, context))
        case TimeModel():
            return JobResult(latency=time_model(work, context))
