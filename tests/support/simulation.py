"""Running requests in this process, on a pretend pool with a pretend clock.

Jobs are really carried out, so records and models are real. Only the time that they take is made up.
"""

import contextlib
from dataclasses import replace
from functools import partial

import torch
import yaml

from benchmark.execution.allocation import Node
from benchmark.jobs.job import JobResult, Speed
from benchmark.jobs.perform import perform
from benchmark.jobs.work import Extract, Measure, Train
from benchmark.leaderboard.board import load_board
from benchmark.observer import Observer
from benchmark.planning.request import make_request
from benchmark.runner import methods, run
from benchmark.runner.deadline import Deadline
from benchmark.store.results import Results
from benchmark.training.monitor import Unwatched
from benchmark.training.optim.schedule import Timeline
from tests.support.command import BLOBS, TINY

torch.set_num_threads(1)


class Simulation(Observer, contextlib.AbstractContextManager):
    """Stands in for `Runtime`, and hears what a run says. `jobs` are those that the last run finished."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.results = folder, Results(folder / "results")
        self.now, self.step_seconds, self.startup_seconds, self.memory = 1.0, 0.001, 0, 0
        self.feature_seconds = lambda work: 0
        self.node = Node(cpus=2, gpus=0, memory=2**40)
        self.slowdown = lambda elapsed: 1
        self.interrupts = lambda job: False
        self.replaces = lambda job: None
        monkeypatch.setenv("BENCH_CACHE_DIR", str(folder / "cache"))
        monkeypatch.setattr(run, "Runtime", lambda placement: self)
        monkeypatch.setattr(run, "Deadline", partial(Deadline, clock=lambda: self.now))
        monkeypatch.setattr(methods, "find_spec", lambda name: None)  # Exporting to ONNX would take longer.

    def suite(self, *models, **more):
        """Run a suite of `Tiny` models on `Blobs`. Keys that a suite lacks are taken as options."""
        options = {
            key: more.pop(key)
            for key in ("trials", "seeds", "epochs", "time", "workers", "refit")
            if key in more
        }
        listed = [{"plugin": TINY, "name": "tiny", **model} for model in models or [{}]]
        (path := self.folder / "suite.yaml").write_text(
            yaml.safe_dump({"datasets": [BLOBS], "models": listed, **more})
        )
        return self("run", path, **options)

    def __call__(self, verb, what, **options):
        self.jobs, self.said, self.allocations, self.started = [], [], [], self.now
        request = make_request(verb, what, {"results": self.results.root, **options})
        return run.run_request(request, self, started=self.now)

    def entry(self, model="tiny"):
        return next(entry for entry in self.results.current_entries() if entry.model == model)

    def trials(self, model="tiny"):
        return self.results.trials(self.entry(model).study)

    def finals(self, model="tiny"):
        return [self.results.final(self.entry(model).study, key) for key in self.entry(model).finals]

    def rows(self):
        return {row["model"]: row for row in load_board([self.results.root]).rows()}

    @property
    def elapsed(self):
        return self.now - self.started

    def say(self, message):
        self.said.append(message)

    def __exit__(self, *error):
        pass

    def nodes(self):
        return [self.node]

    def start(self, allocation):
        pass

    def run(self, queue, allocation, *unused):
        self.allocations.append(allocation)
        self.now += self.startup_seconds
        running = {}
        while True:
            while (
                len(running) < allocation.workers
                and not any(job.exclusive for job in running)
                and (job := queue.take())
            ):
                running[job] = 0.0
            if not running:
                return
            slowdown = self.slowdown(self.elapsed) / (allocation.lone_speed if len(running) == 1 else 1)
            step = min(0.5, *((1 - done) * self._seconds(job) * slowdown for job, done in running.items()))
            self.now += step
            for job in list(running):
                running[job] += step / slowdown / self._seconds(job)
                if running[job] < 1 - 1e-9:
                    queue.progress(job, running[job], None)
                else:
                    del running[job]
                    self._finish(queue, job)
            cancelled = queue.poll()
            running = {job: done for job, done in running.items() if job.key not in cancelled}

    def _seconds(self, job):
        if isinstance(job.work, Extract):
            return 0.02 + self.feature_seconds(job.work)
        steps = (
            Timeline(job.work.model.recipe, len(job.work.train)).steps if isinstance(job.work, Train) else 0
        )
        return 0.02 + steps * self.step_seconds

    def _finish(self, queue, job):
        if self.interrupts(job):
            raise KeyboardInterrupt
        if isinstance(job.work, Measure):
            result = JobResult(
                speed=Speed(setup=0, step=self.step_seconds, score=0, test=0, memory=self.memory)
            )
        else:
            files = {key: file.path for key, file in job.inputs.items()}
            result = self.replaces(job) or perform(job, files, torch.device("cpu"), Unwatched())
        self.jobs.append(job)
        seconds = self._seconds(job)
        queue.finish(job, replace(result, seconds=seconds, processor_seconds=seconds))
