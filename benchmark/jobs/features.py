"""Running a frozen backbone over images."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchmark.jobs.setup import Setup
from benchmark.training.device import autocast
from benchmark.training.loaders import image_loader
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import infer, pass_size

_backbones: dict[str, nn.Module] = {}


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


def backbone(setup: Setup) -> nn.Module:
    """The job's frozen network. A worker keeps the last one, since all of an entry's jobs need it."""
    job = setup.job
    weights = job.inputs["weights"].key if "weights" in job.inputs else None
    key = repr((job.plugin, job.plugin_source, job.options, job.task, job.recipe.size, weights))
    if key not in _backbones:
        _backbones.clear()
        _backbones[key] = setup.network(seed=0).eval().requires_grad_(False)
    return _backbones[key]


def extract(
    setup: Setup, split: str, exact: bool, micro_batch: int | None = None, limit: int | None = None
) -> NDArray[np.float32]:
    """The features of a split, or of `job.views` augmented views of it.

    `exact` keeps to float32, so that `bench predict` reproduces the predictions on any device.
    """
    job, recipe, network = setup.job, setup.recipe, backbone(setup)
    reseed(job.seed, Stream.VIEWS)
    loader = image_loader(setup.rows(split), recipe.model_copy(update={"augment": 0.5}))
    total = job.views or min(len(loader), limit or len(loader))

    def inputs(rows: Tensor) -> Tensor:
        first = int(rows[0])
        setup.monitor.heartbeat(first / total)
        if job.views:
            return loader.train_batch(rows % len(loader), recipe.size, epoch=first // len(loader))
        return loader.eval_batch(rows, recipe.size)

    batch = min(pass_size(recipe.size, setup.device), micro_batch or total)
    with autocast(setup.device, not exact), LinearAsConvolution():
        tta = recipe.tta and not job.views
        return (
            infer(network, inputs, torch.arange(total), batch, setup.monitor.heartbeat, tta)
            .flatten(1)
            .numpy()
        )
