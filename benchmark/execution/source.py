"""What the pool asks of whoever has jobs for it."""

from typing import Protocol

from benchmark.jobs.job import Job, JobResult


class Ticket(Protocol):
    """One job, and where its news goes."""

    cancelled: bool
    """Set by the source to have the job stopped. It is still finished, with an empty outcome."""

    def job(self) -> Job:
        """Asked again for a retry, which may then start from a snapshot."""

    def progress(self, done: float, snapshot: bytes | None) -> None: ...

    def finish(self, outcome: JobResult) -> None: ...


class Source(Protocol):
    def take(self) -> Ticket | None:
        """A job that can start now, if there is one."""

    def proceeds(self) -> bool:
        """Asked several times a second. Once it is false, running jobs are dropped."""
