"""Jobs that only misbehave as told, a worker that runs them without PyTorch, and a queue of them."""

import os
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

from benchmark.execution.actor import WorkerActor
from benchmark.jobs.job import JobResult, SearchTrial
from benchmark.store.records import Hardware, Point, Scores, Training


@dataclass(frozen=True)
class FakeJob:
    key: str
    action: str = "work"
    seconds: float = 0
    until: Path | None = None
    """The job goes on until this file exists."""
    inputs: dict = field(default_factory=dict)
    trial: SearchTrial | None = None
    exclusive: bool = False
    threads: int | None = None
    micro_batch: int | None = None
    batch_size: int = 64
    resumed: bool = False


def trial_job(number, **more):
    trial = SearchTrial("photos/tiny", number, 3, {"lr": number / 100, "policy.rotate": 5})
    return FakeJob(f"trial {number}", trial=trial, **more)


def training(accuracy):
    scores = Scores(**{name: accuracy for name, about in Scores.model_fields.items() if about.is_required()})
    curve = [
        Point(epoch=epoch, phase=0, size=8, dropout=0, train_loss=1 / epoch, train_accuracy=0.5)
        for epoch in (1, 2, 3)
    ]
    times = {"seconds": 1, "step_seconds": 1, "epochs": 3, "kept_epoch": 3}
    hardware = Hardware(device="cpu", name="none", threads=1)
    return Training(**times, seed=0, curve=curve, rates=[], size=8, validation=scores, hardware=hardware)


def perform(job, files, device, monitor):
    began = time.time()
    if job.action == "die" or (job.action == "die once" and not job.resumed):
        os._exit(1)
    if job.action == "hang":
        time.sleep(1000)
    while time.time() < began + job.seconds or (job.until and not job.until.exists()):
        monitor.heartbeat(0.5)
        if monitor.wants_snapshot():
            monitor.keep(b"snapshot")
        time.sleep(0.01)
    result = JobResult(
        error="no good" if job.action == "fail" else None,
        broke_device=job.action == "break",
        training=training(job.trial.number / 100 if job.trial else 0),
    )
    seen = {"pid": os.getpid(), "began": began, "ended": time.time(), "threads": sys.modules["torch"].threads}
    result.training = result.training.model_copy(
        update={"seen": SimpleNamespace(**seen, job=job, card=os.environ.get("CUDA_VISIBLE_DEVICES"))}
    )
    return result


class FakeActor(WorkerActor):
    def __init__(self, *arguments):
        torch = SimpleNamespace(threads=0, _dynamo=None)
        torch.set_num_threads = lambda threads: setattr(torch, "threads", threads)
        sys.modules["torch"] = sys.modules["torch._dynamo"] = torch
        sys.modules["benchmark.jobs.perform"] = SimpleNamespace(perform=perform)
        sys.modules["benchmark.training.device"] = SimpleNamespace(choose_device=lambda *_, **__: "cpu")
        super().__init__(*arguments)


class ListQueue:
    """Hands out jobs in order. `watch` is called at each progress report of a job that is half done."""

    def __init__(self, *jobs, watch=lambda queue, job: None):
        self.jobs, self.watch = list(reversed(jobs)), watch
        self.results, self.snapshots, self.cancelled = {}, {}, set()

    def take(self):
        return self.jobs.pop() if self.jobs else None

    def retry(self, job):
        return replace(job, resumed=True)

    def progress(self, job, done, snapshot):
        if snapshot:
            self.snapshots[job.key] = snapshot
        if done:
            self.watch(self, job)

    def finish(self, job, result):
        assert job.key not in self.results
        self.results[job.key] = result

    def poll(self):
        return self.cancelled

    def seen(self, key):
        """What the worker saw as it ran a job."""
        return self.results[key].training.seen
