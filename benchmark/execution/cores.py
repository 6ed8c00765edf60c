"""Sharing this machine's cores among the running jobs, so that a lone job gets them all."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmark.execution.allocation import Allocation

WINDOW_SECONDS = 1.0


class Cores:
    """Writes to `path` how many threads each job may use.

    Cores that other programs are using are not lent: threads that wait for a busy core at every
    operation make a job many times slower than one thread would be.
    """

    def __init__(self, allocation: Allocation, path: Path) -> None:
        self.allocation, self.path = allocation, path
        self.threads, self.free = 0, allocation.spare_cpus
        self.since, self.foreign = time.monotonic(), _foreign_seconds()

    def share(self, jobs: int) -> None:
        if (now := time.monotonic()) - self.since > WINDOW_SECONDS:
            foreign = _foreign_seconds()
            taken = round(max(0, foreign - self.foreign) / (now - self.since))
            self.free = min(self.allocation.spare_cpus, (psutil.cpu_count() or 1) - taken)
            self.since, self.foreign = now, foreign
        threads = max(self.allocation.cpus, self.free // max(1, jobs))
        if threads != self.threads:
            self.threads = threads
            self.path.write_text(str(threads))


def _foreign_seconds() -> float:
    """The processor time that other programs have used since the machine started."""
    system, me = psutil.cpu_times(), psutil.Process()
    seconds = float(system.user + system.system + getattr(system, "nice", 0))
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.Error):
            seconds -= sum(process.cpu_times()[:2])
    return seconds
