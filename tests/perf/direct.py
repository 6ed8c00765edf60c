"""Planning a real entry and carrying out its jobs in this process, with no Ray."""

from types import SimpleNamespace

import torch

from benchmark.jobs.job import make_job
from benchmark.jobs.perform import perform
from benchmark.observer import Observer
from benchmark.planning.features import FeaturePlan
from benchmark.planning.planner import Planner
from benchmark.planning.request import make_request
from benchmark.runner.methods import method_for
from benchmark.training.monitor import Unwatched


class DirectEntry:
    """One model on one dataset."""

    def __init__(self, dataset, model, recipe=None):
        request = make_request("tune", dataset, {"models": [model], "recipe": recipe})
        planner = Planner(request, False, Observer())
        (problem,) = planner.problems()
        self.spec, self.dataset = planner.spec(problem, planner.models[0]), problem.dataset
        self.features = FeaturePlan(self.dataset, Observer().preparing)
        stored = SimpleNamespace(has_backbone=lambda _: True)
        context = SimpleNamespace(features=lambda _: self.features, results=stored)
        self.method = method_for(problem, self.spec.default, context)

    def training(self, model=None, final=False, **fields):
        """The job that fits `model`, or else the entry's own recipe. A probe's features are made first."""
        fields |= self.method.fit_fields() | {"test": self.dataset.test.indices if final else None}
        work, needs = self.method.work(model or self.spec.default, **fields)
        for job in needs:
            if not job.output.path.exists():
                job.output.path.parent.mkdir(parents=True, exist_ok=True)
                job.output.path.write_bytes(carry_out(job).output)
        return make_job("direct", work, "direct")


def files_of(job):
    return {key: file.path for key, file in job.inputs.items()}


def carry_out(job, device="cpu"):
    outcome = perform(job, files_of(job), torch.device(device), Unwatched())
    assert not outcome.error or outcome.diverged, outcome.traceback
    return outcome
