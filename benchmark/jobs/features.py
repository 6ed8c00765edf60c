"""Running a frozen backbone over images."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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


class LinearAsConvolution(TorchFunctionMode):
    """Sends float32 linear layers to oneDNN, which on AMD processors is twice as fast as the default, MKL."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = torch.backends.mkldnn.is_available() and not torch.is_autocast_enabled("cpu")
        if func is nn.functional.linear and plain and not kwargs and args[0].device.type == "cpu":
            inputs, weight, *bias = args
            maps = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
            filters, offsets = weight[:, :, None, None], bias[0] if bias else None
            found = torch.mkldnn_convolution(maps, filters, offsets, (0, 0), (1, 1), (1, 1), 1)
            return found.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
        return func(*args, **(kwargs or {}))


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
        if backbone not in _fast_paths or _fast_paths[backbone].dtype != dtype:
            example = loader.eval_batch(torch.arange(1), recipe.size)
            _fast_paths[backbone] = FastInference(backbone, example, dtype)
        with autocast(device, reduced := dtype != torch.float32), _fast_paths[backbone]:
            features = infer(backbone, inputs, torch.arange(total), batch, context.monitor.heartbeat, tta)
        if features.isfinite().all():
            return pack_features(
                features.numpy(), ChunkInfo(work.rows, backbone.widths, stopwatch(), reduced)
            )
    raise PluginError(f"The features of {work.model.plugin} are not finite.")
