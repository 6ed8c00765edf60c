"""The interface between the scheduler, which decides what to run, and the pool, which runs it."""

from collections.abc import Collection
from typing import Protocol

from benchmark.jobs.job import Job, JobResult


class JobQueue(Protocol):
    """Hands out jobs and receives their results. The pool calls it from one thread."""

    def take(self) -> Job | None:
        """Return a job that can start now. The run ends when there is none and no job is running."""

    def retry(self, job: Job) -> Job:
        """Return `job` as it should start again after its worker died, with its latest snapshot."""

    def progress(self, job: Job, done: float, snapshot: bytes | None) -> None:
        """Note what share of a running job is done, and keep its snapshot if it sent one."""

    def finish(self, job: Job, result: JobResult) -> None:
        """Receive the result of a job that was not cancelled."""

    def poll(self) -> Collection[str]:
        """Return the keys of running jobs to cancel. The pool asks several times a second.

        A cancelled job is stopped, and the queue hears no more of it.
        """
