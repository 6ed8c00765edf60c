"""Planning a real entry and carrying out its jobs in this process, with no Ray."""

import torch

from benchmark.runner.inputs import JobMaker, save_features
from benchmark.runner.observer import Observer
from benchmark.runner.planning import Planner
from benchmark.runner.requests import dataset_request
from benchmark.training.jobs import Unwatched
from benchmark.training.work import perform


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
    for made, job in maker.features(maker.blueprint.default, test=True).values():
        if not made.path.exists():
            save_features(made.path, carry_out(job, device).features)
