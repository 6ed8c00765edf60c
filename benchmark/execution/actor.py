"""The Ray actor that carries out jobs. It stays alive between them, with its imports and its data."""

import gc
import os
import platform
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import ray

from benchmark import cache
from benchmark.errors import BenchError, describe
from benchmark.execution.allocation import Allocation
from benchmark.execution.transfer import fetch, this_node
from benchmark.jobs.job import Job, JobResult
from benchmark.store.records import Training

REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Location:
    """Where a worker runs."""

    node: str
    gpus: tuple[str, ...]


@dataclass(frozen=True)
class JobStatus:
    """How a job stands. `result` is set once it has ended."""

    heartbeats: int
    done: float
    snapshot: bytes | None
    result: JobResult | None


class _Cancelled(BaseException):
    """Raised inside a job to stop it. It is no `Exception`, so that the job's own handlers let it pass."""


class JobMonitor:
    """The `Monitor` of one job. The job's thread writes it, and the thread that answers the pool reads it."""

    def __init__(self) -> None:
        self.heartbeats, self.done, self.cancelled = 0, 0.0, False
        self.threads = self._threads_set = 0
        self.snapshot_interval, self._snapshot_time = 0.0, time.monotonic()
        self.snapshots: list[bytes] = []
        self.result: JobResult | None = None
        self.ended = threading.Event()

    def heartbeat(self, done: float | None = None) -> None:
        if self.cancelled:
            raise _Cancelled
        self.heartbeats += 1
        if done is not None:
            self.done = done
        if self.threads != self._threads_set:
            import torch

            self._threads_set = self.threads
            torch.set_num_threads(self._threads_set)

    def wants_snapshot(self) -> bool:
        return 0 < self.snapshot_interval <= time.monotonic() - self._snapshot_time

    def keep(self, snapshot: bytes) -> None:
        self.snapshots.append(snapshot)
        self._snapshot_time = time.monotonic()


class WorkerActor:
    """Runs one job at a time, and reports on it meanwhile. The pool tells its jobs apart by `number`.

    `card` is the GPU that a private Ray's worker is to use. `file_server` is set on a cluster.
    """

    def __init__(self, allocation: Allocation, card: str | None, driver_node: str, file_server: Any) -> None:
        if card:
            os.environ["CUDA_VISIBLE_DEVICES"] = card
        self.device, self.file_server = allocation.device if allocation.gpus else "cpu", file_server
        self.place = Location(this_node(), (card,) if card else tuple(str(gpu) for gpu in ray.get_gpu_ids()))
        self.remote = self.place.node != driver_node
        self.monitors: dict[int, JobMonitor] = {}
        self.thread = ThreadPoolExecutor(1)  # PyTorch keeps its thread pool and settings for each thread.
        self.bound_cores = _bind_threads(allocation)
        _import_training_code()
        if self.bound_cores:  # OpenMP binds the thread that loads it, and each that first uses it.
            os.sched_setaffinity(0, self.bound_cores)
            self.thread.submit(_start_thread_pool, allocation.cpus).result()

    def location(self) -> Location:
        return self.place

    def perform(self, number: int, job: Job, threads: int, snapshot_interval: float) -> Training | str | None:
        """Carry out a job. Return its training record or its error for Tune; `status` has the full result."""
        monitor = self.monitors.setdefault(number, JobMonitor())
        monitor.threads, monitor.snapshot_interval = threads, snapshot_interval
        result = monitor.result = self.thread.submit(self._perform, job, monitor).result()
        monitor.ended.set()
        return result.error or result.training

    def status(self, number: int, threads: int, cancelled: bool) -> JobStatus:
        """Pass the pool's wishes to a job, wait briefly for it to end, and return how it stands."""
        monitor, snapshot = self.monitors.setdefault(number, JobMonitor()), None
        monitor.threads, monitor.cancelled = threads, cancelled
        result = self.monitors.pop(number).result if monitor.ended.wait(REPORT_SECONDS) else None
        while monitor.snapshots:
            snapshot = monitor.snapshots.pop(0)
        return JobStatus(monitor.heartbeats, monitor.done, snapshot, result)

    def _perform(self, job: Job, monitor: JobMonitor) -> JobResult:
        from benchmark.jobs.perform import perform
        from benchmark.training.device import choose_device

        if self.bound_cores:  # A job that takes timings may start threads that are not OpenMP's.
            os.sched_setaffinity(0, self.bound_cores if job.exclusive else {min(self.bound_cores)})
        try:
            monitor.heartbeat()
            with cache.in_use() if self.remote else nullcontext():
                files = {
                    role: fetch(wanted, self.file_server, monitor.heartbeat) if self.remote else wanted.path
                    for role, wanted in job.inputs.items()
                }
                device = choose_device(self.device, require_gpu=True)
                result = perform(job, files, device, monitor)
                if self.remote and "snapshot" in files:
                    files["snapshot"].unlink(missing_ok=True)
        except _Cancelled:
            return JobResult()
        except (BenchError, OSError) as error:
            result = JobResult(error=describe(error), unusable=True)
        except BaseException as error:  # The pool must hear of every end.
            result = JobResult(error=describe(error), traceback=traceback.format_exc())
        return self._with_location(result)

    def _with_location(self, result: JobResult) -> JobResult:
        node = f"{platform.node()} ({self.place.node[:8]})" if self.file_server else ""
        if result.error and node:
            result = replace(result, error=f"On the node {node}: {result.error}")
        if result.training:
            hardware = result.training.hardware.model_copy(update={"node": node, "gpus": [*self.place.gpus]})
            result = replace(result, training=result.training.model_copy(update={"hardware": hardware}))
        return result


def _bind_threads(allocation: Allocation) -> set[int]:
    """If one worker has all the cores, have OpenMP keep each thread on a core of its own. Return the cores.

    That worker keeps all its threads even when another program takes a core, so that its results repeat
    exactly. Linux would then put two of them on one core, where each spins while it waits for the other.
    """
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else set()
    if allocation.workers > 1 or allocation.gpus or not 1 < allocation.cpus == len(cores):
        return set()
    return cores if os.environ.setdefault("OMP_PROC_BIND", "close") == "close" else set()


def _start_thread_pool(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    torch.ones(2**20).exp()


def _import_training_code() -> None:
    # Imports make millions of objects that live for ever. Sweeping them, now and later, would cost seconds.
    gc.disable()
    try:
        import torch._dynamo  # noqa: F401  The first optimiser would import it.

        import benchmark.jobs.perform  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
