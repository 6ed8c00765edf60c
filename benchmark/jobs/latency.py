"""Timing a model on one image. On a CPU this times its ONNX export, if the extra is installed."""

import io
import os
import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.jobs.context import JobContext
from benchmark.jobs.job import Latency
from benchmark.jobs.work import ExportOnnx, TimeModel
from benchmark.training.device import synchronise
from benchmark.training.networks import FromPixels, ProbeHead, ProbeModel

SECONDS, FEWEST_CALLS, MOST_CALLS = 0.2, 3, 200


def export_onnx(work: ExportOnnx, context: JobContext) -> bytes:
    """Return the model as ONNX, or nothing if it cannot be converted, in which case PyTorch is timed."""
    model, pixels = _untrained_model(work, context)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing gives the same operators as `bench export` in a fraction of the time, where it works.
        with suppress(Exception):
            content = io.BytesIO()
            torch.onnx.export(model, (pixels,), content, input_names=["pixels"], dynamo=False)  # type: ignore[arg-type]
            return content.getvalue()
        with suppress(Exception):
            program: Any = torch.onnx.export(
                model, (pixels,), input_names=["pixels"], dynamo=True, verbose=False
            )
            return bytes(program.model_proto.SerializeToString())
    return b""


def time_model(work: TimeModel, context: JobContext) -> Latency:
    threads = torch.get_num_threads()
    if work.onnx and context.path(work.onnx).stat().st_size:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = onnxruntime.InferenceSession(context.path(work.onnx), options, ["CPUExecutionProvider"])
        inputs = {"pixels": _pixels(work.export).numpy()}
        return Latency(
            _median_milliseconds(partial(session.run, None, inputs), context), threads, "onnxruntime"
        )
    model, pixels = _untrained_model(work.export, context)
    with torch.inference_mode():
        return Latency(_median_milliseconds(partial(model, pixels), context), threads, "torch")


def _untrained_model(work: ExportOnnx, context: JobContext) -> tuple[nn.Module, Tensor]:
    """Return the whole model and an input for it. Training changes its weights, but not its speed."""
    first, pixels = work.models[0], _pixels(work).to(context.device)
    if first.recipe.probe is None:
        return FromPixels(context.network(first, seed=0), first.recipe).to(context.device).eval(), pixels
    backbones = [
        FromPixels(context.backbone(model), model.recipe).to(context.device) for model in work.models
    ]
    with torch.no_grad():
        centre = torch.cat([backbone(pixels) for backbone in backbones], 1)[0]
    return ProbeModel(backbones, ProbeHead(centre, centre + 1, first.task.classes)).eval(), pixels


def _pixels(work: ExportOnnx) -> Tensor:
    # Shrinking by more than half needs antialiasing, which tracing cannot export.
    side = min(work.side, 2 * min(model.recipe.size for model in work.models))
    return torch.randint(256, (1, side, side, 3), dtype=torch.uint8)


def _median_milliseconds(call: Callable[[], Any], context: JobContext) -> float:
    times: list[float] = []
    while len(times) <= FEWEST_CALLS or (sum(times[1:]) < SECONDS and len(times) < MOST_CALLS):
        started = time.perf_counter()
        call()
        synchronise(context.device)
        times.append(time.perf_counter() - started)
        context.monitor.heartbeat()
    return 1000 * statistics.median(times[1:])  # The first call only warms up.
