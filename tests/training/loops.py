"""Loops on made-up images and features, built without the job machinery."""

import numpy as np
import torch

from benchmark.api import Recipe, Task
from benchmark.metrics.targets import Target
from benchmark.registry import load_model
from benchmark.training.loaders import FeatureLoader, IndexedArray, image_loader
from benchmark.training.loop import Examples, Loop
from benchmark.training.monitor import Unwatched
from benchmark.training.networks import placed
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper

torch.set_num_threads(1)
CPU = torch.device("cpu")


def save_images(folder, labels, side):
    """Each class is brighter in one channel, so any model can learn it."""
    pixels = np.random.default_rng(0).integers(0, 180, (len(labels), side, side, 3), dtype=np.uint8)
    pixels[np.arange(len(labels)), :, :, labels % 3] += 60
    path = folder / f"{side}-{len(labels)}.npy"
    if not path.exists():
        np.save(path, pixels)
    return path


def image_loop(folder, model, changes=None, device=CPU, images=96, side=16, options=None, task=None, **more):
    """A model plugin's loop, which validates on its training images."""
    labels = np.arange(images) % 3
    plugin, task = (
        load_model(model, options or {}),
        task or Task(classes=3, train_images=images, image_size=side),
    )
    recipe = plugin.recipe(task).updated(changes or {}, "test")
    reseed(0, Stream.SETUP)
    loader = image_loader(IndexedArray(save_images(folder, labels, side), None, device), recipe)
    network = placed(plugin.build(task, recipe), device)
    with torch.no_grad():
        plugin.initialise(network, loader.eval_batch(torch.arange(min(images, 32)), recipe.size))
    examples = Examples(loader, torch.from_numpy(labels))
    return make_loop(network, recipe, examples, examples, device, **more)


def head_loop(features, labels, changes=None, validation=None, multi_label=False, network=None):
    """A linear head's loop. `validation` is the true labels of the same features."""
    recipe = Recipe(lr=0.05, batch_size=32, epochs=10, mixed_precision=False).updated(changes or {}, "test")
    loader, classes = (
        FeatureLoader(features, recipe),
        labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1,
    )
    reseed(0, Stream.SETUP)
    network = network or torch.nn.Linear(features.shape[1], classes)
    held_out = Examples(loader, labels if validation is None else validation)
    return make_loop(network, recipe, Examples(loader, labels), held_out, target=Target(multi_label))


def make_loop(network, recipe, train, validation, device=CPU, micro_batch=None, monitor=None, target=None):
    stepper = Stepper(network, recipe, device, micro_batch)
    return Loop(
        stepper, train, validation, lambda _: None, monitor or Unwatched(), 0, False, target or Target()
    )
