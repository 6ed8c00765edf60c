"""Planning a real entry and carrying out its jobs in this process, with no Ray."""

import torch

from benchmark.jobs.perform import perform
from benchmark.observer import Observer
from benchmark.planning.planner import Planner
from benchmark.planning.request import dataset_request
from benchmark.runner.inputs import JobMaker, save_features
from benchmark.training.monitor import Unwatched


def plan(dataset, model, recipe=None):
    planner = Planner(dataset_request(str(dataset), "", [model], recipe=recipe), False, Observer())
    planner.plan()
    assert not planner.failures, planner.failures[0].cause
    return JobMaker(planner.entries[0][0], Observer().preparing)


def carry_out(job, device="cpu"):
    outcome = perform(
        job, {role: file.path for role, file in job.inputs.items()}, torch.device(device), Unwatched()
    )
    assert not outcome.error or outcome.diverged, outcome.error
    return outcome


def extract_features(maker, device="cpu"):
    for made, job in maker.features(maker.spec.default, test=True).values():
        if not made.path.exists():
            save_features(made.path, carry_out(job, device).features)
