"""A piece of work while the pool has it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmark.jobs.job import Job, JobResult
from benchmark.runner.contender import Contender, Work

PACE_SECONDS = 5
"""How long a job is watched before its pace counts as known."""


@dataclass
class Running:
    """A job that the pool has taken."""

    contender: Contender
    work: Work
    ended: Callable[["Running", JobResult], None]
    done: float = 0
    cancelled: bool = False
    head_start: float | None = None
    """The share that a snapshot from an earlier command had done."""
    whole_seconds: float | None = None
    """How long all of the job would take at the pace seen so far."""
    first_seen: tuple[float, float] | None = None

    def job(self) -> Job:
        self.first_seen = None
        job = self.work.resumed()
        if "snapshot" not in job.inputs:
            self.head_start = 0
        return replace(job, key=self.work.key, threads=1 if job.kind == "measure" else None)

    def progress(self, done: float, snapshot: bytes | None) -> None:
        now = time.monotonic()
        if done > self.done:
            self.head_start = done if self.head_start is None else self.head_start
            since, done_then = self.first_seen = self.first_seen or (now, done)
            if now - since > PACE_SECONDS:
                self.whole_seconds = (now - since) / (done - done_then)
        self.done = done
        if snapshot and self.work.snapshot:
            self.work.before_snapshot()
            self.contender.results.write(self.work.snapshot, snapshot)

    def finish(self, outcome: JobResult) -> None:
        if not self.cancelled:
            self.work.record(outcome)
        if self.work.snapshot and not outcome.unusable:
            self.work.snapshot.unlink(missing_ok=True)
        self.ended(self, outcome)
