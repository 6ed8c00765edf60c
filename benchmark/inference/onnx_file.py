"""A classifier as one ONNX file, checked against the PyTorch original."""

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

TOLERANCE = 1e-3
"""Of the largest logit. Logits are compared, since saturated probabilities would hide a fault."""


class _WithProbabilities(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.module(pixels)
        return logits.softmax(1), logits


def as_onnx(classifier: Classifier) -> tuple[bytes, float]:
    """The file, and how far onnxruntime's logits are from PyTorch's. `classifier` must be on the CPU."""
    entry, pixels = classifier.entry, _pictures(classifier.preprocessing.stored_size)
    try:
        with _quiet():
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
    program = torch.onnx.export(
        _WithProbabilities(classifier.module).eval(),
        (torch.from_numpy(example),),
        input_names=["pixels"],
        output_names=["probabilities", "logits"],
        dynamic_shapes=({0: "images"},),
        dynamo=True,
        verbose=False,
    )
    assert program
    model, entry, preprocessing = program.model_proto, classifier.entry, classifier.preprocessing
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    facts = {
        "classes": classifier.classes,
        "preprocessing": {
            "size": preprocessing.stored_size,
            "crop": preprocessing.crop,
            "resample": "bicubic",
        },
        "entry": {"id": entry.id, "dataset": entry.dataset, "model": entry.model},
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
    """Random pictures, from smooth to grainy, since the entry's own data may be gone."""
    random = np.random.default_rng(0)
    grains = (random.integers(0, 256, (side, side, 3), np.uint8) for side in (2, 4, 8, 16, size))
    return np.stack([decode(grain, size, None) for grain in grains])


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of much that does not concern this model. The comparison is what counts."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
