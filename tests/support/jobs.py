"""Carrying out jobs in this process, on arrays made up for the test."""

import numpy as np
import torch

from benchmark.api import Task
from benchmark.jobs.job import Job
from benchmark.jobs.perform import perform
from benchmark.jobs.setup import Setup
from benchmark.registry import load_model, local_file, source_hash
from benchmark.training.monitor import Unwatched
from tests.support.command import TINY

torch.set_num_threads(1)


def make_job(folder, plugin=TINY, options=None, recipe=None, side=8, labels=None, kind="trial", **more):
    """A job and its files. Each class is brighter in one channel, so any model can learn it."""
    labels = np.arange(96) % 3 if labels is None else np.asarray(labels)
    random, files = np.random.default_rng(0), {"labels": folder / "labels.npz"}
    np.savez(files["labels"], train=labels, validation=labels)
    for split in ("train", "validation", "test"):
        pixels = random.integers(0, 180, (len(labels), side, side, 3), dtype=np.uint8)
        pixels[np.arange(len(labels)), :, :, labels % 3] += 60
        files[split] = folder / f"{split}-{side}-{len(labels)}.npy"
        if not files[split].exists():
            np.save(files[split], pixels)
    if file := local_file(plugin):
        files[f"source:{file}"] = file
    model = load_model(plugin, options or {})
    task = Task(classes=int(labels.max()) + 1, train_images=len(labels), image_size=side)
    resolved = model.recipe(task).updated(recipe or {}, "test")
    source = source_hash(type(model))
    job = Job(
        kind=kind,
        plugin=plugin,
        plugin_source=source,
        options=options or {},
        task=task,
        recipe=resolved,
        inputs={},
        **more,
    )
    return job, files


def carry_out(job, files, device="cpu", monitor=None):
    outcome = perform(job, files, torch.device(device), monitor or Unwatched())
    assert outcome.error is None
    return outcome


def make_setup(job, files, device="cpu"):
    return Setup(job, files, torch.device(device), Unwatched())
