"""Running a frozen backbone over images."""

from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from benchmark.errors import PluginError
from benchmark.jobs.context import JobContext
from benchmark.jobs.feature_files import ChunkInfo, pack_features
from benchmark.jobs.work import Extract
from benchmark.training.device import autocast, low_precision
from benchmark.training.fast_inference import FastInference
from benchmark.training.loaders import IndexedArray, image_loader
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import infer

_fast_paths: WeakKeyDictionary[nn.Module, FastInference] = WeakKeyDictionary()
"""Each backbone's prepared weights, which are kept from chunk to chunk for as long as the backbone is."""


def extract_features(work: Extract, context: JobContext) -> bytes:
    """Return the content of a file of features."""
    recipe, device, total = work.model.recipe, context.device, len(work.rows)
    backbone, augmented = context.backbone(work.model), work.view_seed is not None
    stopwatch = context.stopwatch()
    reseed(work.view_seed or 0, Stream.VIEWS)
    pixels = IndexedArray(context.path(work.pixels), work.rows, device)
    loader = image_loader(pixels, recipe.model_copy(update={"augment": 0.5}))

    def inputs(positions: Tensor) -> Tensor:
        context.monitor.heartbeat(int(positions[0]) / total)
        if augmented:
            return loader.train_batch(positions, recipe.size, epoch=0)
        return loader.eval_batch(positions, recipe.size)

    batch = min(loader.chunk_size(recipe.size), context.micro_batch or total)
    tta = recipe.tta and not augmented
    # Some networks overflow in float16, and are then run again in float32.
    for dtype in dict.fromkeys([(not work.exact and low_precision(device)) or torch.float32, torch.float32]):
        if is_new := backbone not in _fast_paths or _fast_paths[backbone].dtype != dtype:
            example = loader.eval_batch(torch.arange(1), recipe.size)
            _fast_paths[backbone] = FastInference(backbone, example, dtype)
        with autocast(device, reduced := dtype != torch.float32), _fast_paths[backbone]:
            if is_new and device.type != "cpu":
                # A GPU's first pass loads and tunes its kernels, and says nothing about the backbone's speed.
                plain = partial(loader.eval_batch, size=recipe.size)
                infer(backbone, plain, torch.arange(min(batch, total)), batch, context.monitor.heartbeat)
                stopwatch = context.stopwatch()
            features = infer(backbone, inputs, torch.arange(total), batch, context.monitor.heartbeat, tta)
        if features.isfinite().all():
            return pack_features(
                features.numpy(), ChunkInfo(work.rows, backbone.widths, stopwatch(), reduced)
            )
    raise PluginError(f"The features of {work.model.plugin} are not finite.")
