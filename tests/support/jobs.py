"""Carrying out jobs in this process, on arrays made up for the test."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmark.api import Task
from benchmark.jobs import job as jobs
from benchmark.jobs.context import JobContext
from benchmark.jobs.perform import make_fitter, perform
from benchmark.jobs.work import BackboneFeatures, Extract, FitHead, FitNetwork, Input, LabelledRows
from benchmark.metrics.targets import Target
from benchmark.planning.model import resolve_model
from benchmark.store.keys import key_of
from benchmark.training.monitor import Unwatched
from tests.support.command import TINY

torch.set_num_threads(1)


def make_job(folder, plugin=TINY, options=None, recipe=None, side=8, labels=None, kind="trial", **more):
    """Return a job that fits a model, and its files. Each class is brighter in one channel, so it is easy.

    The pixels hold as many validation images, and as many test images, as there are `labels`. A probe's
    features are extracted here and now. `kind` is trial or final, and `more` are fields of the `Train`.
    """
    labels = np.arange(96) % 3 if labels is None else np.asarray(labels)
    count, multi_label = len(labels), labels.ndim == 2
    pixels = np.random.default_rng(0).integers(0, 180, (3, count, side, side, 3), dtype=np.uint8)
    pixels[:, np.arange(count), :, :, (labels.argmax(1) if multi_label else labels) % 3] += 60
    path = folder / f"{key_of(side, labels.tolist())}.npy"
    if not path.exists():
        np.save(path, pixels.reshape(-1, side, side, 3))
    classes = labels.shape[1] if multi_label else int(labels.max()) + 1
    task = Task(classes=classes, train_images=count, image_size=side, multi_label=multi_label)
    model = resolve_model(plugin, options or {}, [(recipe or {}, "test")], task, Path())
    train, validation, test = np.arange(3 * count).reshape(3, count)
    fields = {
        "model": model.spec,
        "target": Target(multi_label),
        "train": LabelledRows(train, labels),
        "validation": LabelledRows(validation, labels),
        "test": test if kind == "final" else None,
        **more,
    }
    if model.recipe.probe:
        backbones = tuple(_features(each, Input(path.name, path), count) for each in model.backbones)
        return job_for(FitHead(backbones=backbones, **fields))
    return job_for(FitNetwork(pixels=Input(path.name, path), **fields))


def job_for(work):
    """Return a job that holds any kind of work, and its files."""
    job = jobs.make_job("test", work, "test")
    return job, {key: file.path for key, file in job.inputs.items()}


def carry_out(job, files, device="cpu", monitor=None):
    result = perform(job, files, torch.device(device), monitor or Unwatched())
    assert result.error is None, result.traceback
    return result


def fitter_for(job, files, device="cpu", micro_batch=None):
    """Return the job's `Fitter`, which has `make_loop()`, `test_loader()` and `context.network(…)`."""
    return make_fitter(job.work, JobContext(files, torch.device(device), Unwatched(), micro_batch))


def _features(model, pixels, count):
    plain = Extract(model=model.spec, pixels=pixels, rows=np.arange(2 * count))
    works = {
        "train": plain,
        "views": replace(plain, rows=np.arange(count), view_seed=0),
        "test": replace(plain, rows=np.arange(2 * count, 3 * count), exact=True),
    }
    files = {}
    for role, work in works.items():
        path = pixels.path.with_name(f"{key_of(model.spec.backbone_key, pixels.key, role)}.safetensors")
        path.write_bytes(carry_out(*job_for(work)).output)
        files[role] = (Input(str(path), path),)
    return BackboneFeatures(model=model.spec, **files)
