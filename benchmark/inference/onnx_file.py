"""Writing a classifier as one ONNX file, and checking that file against the PyTorch original."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.data.decode import decode
from benchmark.errors import BenchError, describe
from benchmark.inference.classifier import Classifier
from benchmark.inference.precision import export_settings
from benchmark.metrics.thresholds import EVEN

TOLERANCE = 1e-3
"""The allowed difference, as a share of the largest logit. Saturated probabilities would hide a fault."""


class _Outputs(nn.Module):
    """Adds the probabilities to a classifier's logits, and its yes-or-no answers if it has thresholds."""

    thresholds: Tensor

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.module, self.target = classifier.module, classifier.target
        exact = np.array(classifier.thresholds or [EVEN])
        # Rounded up, so that a float32 probability falls on the same side as it does of the exact threshold.
        rounded = exact.astype(np.float32)
        rounded = np.where(rounded < exact, np.nextafter(rounded, np.float32(2)), rounded)
        self.register_buffer("thresholds", torch.from_numpy(rounded))
        decisions = {"positive": self.target.positive, "labels": self.target.multi_label}
        self.names = ["probabilities", "logits", *(name for name, wanted in decisions.items() if wanted)]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        logits, target = self.module(pixels), self.target
        probabilities = logits.sigmoid() if target.multi_label else logits.softmax(1)
        outputs = [probabilities, logits]
        if target.positive:
            outputs.append(probabilities[:, list(target.positive)].sum(1).clamp(max=1) >= self.thresholds)
        if target.multi_label:
            outputs.append(probabilities >= (EVEN if target.positive else self.thresholds))
        return outputs


def as_onnx(classifier: Classifier) -> tuple[bytes, float]:
    """Return the file, and how far onnxruntime's logits are from PyTorch's. The model must be on the CPU."""
    entry, pixels = classifier.entry, _pictures(classifier.preprocessing.stored_size)
    try:
        with _quiet(), export_settings():
            model = _convert(classifier, pixels[:2])
            content: bytes = model.SerializeToString()
            # Neither batch has the size that was traced, so a graph with a fixed one is caught.
            found = _run(content, [pixels[:1], pixels[1:]])
    except Exception as error:
        cause = describe(error.__cause__ or error).splitlines()[0]
        raise BenchError(f"{entry.model} cannot be converted to ONNX: {cause}") from error
    expected = classifier.logits(pixels).numpy()
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE * max(1.0, float(np.abs(expected).max())):
        raise BenchError(
            f"{entry.model} gives other logits in onnxruntime than in PyTorch (by up to {difference:.2g}), "
            "so nothing was written."
        )
    return content, difference


def _convert(classifier: Classifier, example: Any) -> Any:
    outputs = _Outputs(classifier).eval()
    program = torch.onnx.export(
        outputs,
        (torch.from_numpy(example),),
        input_names=["pixels"],
        output_names=outputs.names,
        dynamic_shapes=({0: "images"},),
        dynamo=True,
        verbose=False,
    )
    assert program
    model, entry, preprocessing = program.model_proto, classifier.entry, classifier.preprocessing
    for node in model.graph.node:
        del node.metadata_props[:]  # They are stack traces, which hold the user's paths.
    facts = {
        "classes": classifier.classes,
        "preprocessing": {
            "size": preprocessing.stored_size,
            "crop": preprocessing.crop,
            "resample": "bicubic",
            **({"pixel_format": preprocessing.pixel_format} if preprocessing.pixel_format else {}),
        },
        "entry": {"id": entry.id, "dataset": entry.dataset, "model": entry.model},
        "decision": entry.decision and entry.decision.model_dump(exclude={"fold_thresholds"}),
    }
    for key, value in facts.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model


def _run(content: bytes, batches: list[Any]) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(["logits"], {"pixels": batch})[0] for batch in batches])


def _pictures(size: int) -> Any:
    """Return random pictures, from smooth to grainy, since the entry's own data may be gone."""
    random = np.random.default_rng(0)
    grains = (random.integers(0, 256, (side, side, 3), np.uint8) for side in (2, 4, 8, 16, size))
    return np.stack([decode(grain, size, None) for grain in grains])


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's warnings, which are mostly about other models. The logits are checked instead."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
