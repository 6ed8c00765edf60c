"""The Tune trainable. It stays alive between jobs, with its imports and its data."""

import platform
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from benchmark import cache
from benchmark.errors import BenchError, describe
from benchmark.execution.transfer import fetch, this_node
from benchmark.jobs.job import Job, JobResult

REPORT_SECONDS = 1.0
THREAD_CHECK_SECONDS = 0.2


@dataclass
class Parcel:
    """Content that passes through Tune unopened. Emptied after use, as Tune keeps all that it sees."""

    content: Any

    def __deepcopy__(self, memo: Any) -> "Parcel":
        return self

    def __repr__(self) -> str:
        return "parcel"


@dataclass(frozen=True)
class Order:
    job: Job | None
    """With none, the worker only does its imports."""
    gpus: float
    device: str | None
    threads: int
    threads_file: Path | None
    """On a private Ray, where the driver says how many threads each job may use just now."""
    snapshot_interval: float
    driver_node: str
    depot: Any


@dataclass(frozen=True)
class Report:
    beats: int
    done: float
    snapshot: bytes | None
    outcome: JobResult | None


class Watch:
    """The `Monitor` of one job: written by the job's thread, and read by Tune's."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.beats, self.done, self.threads = 0, 0.0, 0
        self.snapshots: list[bytes] = []
        self.snapshot_time = time.monotonic()
        self.check_time = 0.0

    def heartbeat(self, done: float | None = None) -> None:
        self.beats += 1
        if done is not None:
            self.done = done
        if time.monotonic() - self.check_time > THREAD_CHECK_SECONDS:
            self.check_time = time.monotonic()
            self._set_threads()

    def wants_snapshot(self) -> bool:
        return 0 < self.order.snapshot_interval <= time.monotonic() - self.snapshot_time

    def keep(self, snapshot: bytes) -> None:
        self.snapshots.append(snapshot)
        self.snapshot_time = time.monotonic()

    def _set_threads(self) -> None:
        import torch

        threads = self.threads or self.order.threads
        if self.order.threads_file:
            with suppress(ValueError):  # It was read while being written.
                threads = int(self.order.threads_file.read_text())
        if threads != self.threads:
            self.threads = threads
            torch.set_num_threads(threads)


class Worker(tune.Trainable):  # type: ignore[misc]
    """Runs a job in a thread, so that `step` can report on it however long it takes."""

    def setup(self, config: dict[str, Any]) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.watch = Watch(new_config["order"].content)
        self.future = self.thread.submit(_carry_out, self.watch)
        return True

    def step(self) -> dict[str, Any]:
        watch, snapshot = self.watch, None
        finished = bool(wait([self.future], REPORT_SECONDS).done)
        while watch.snapshots:
            snapshot = watch.snapshots.pop(0)
        report = Report(watch.beats, watch.done, snapshot, self.future.result() if finished else None)
        return {"done": finished, "report": Parcel(report)}


def _carry_out(watch: Watch) -> JobResult:
    import benchmark.execution.warm  # noqa: F401
    from benchmark.jobs.perform import perform
    from benchmark.training.device import allocated_device

    order, away = watch.order, this_node() != watch.order.driver_node
    node = f"{platform.node()} ({this_node()[:8]})" if order.depot else ""
    watch.heartbeat()
    if order.job is None:
        return JobResult()
    try:
        with cache.in_use() if away else nullcontext():
            files = {
                role: fetch(wanted, order.depot, watch.heartbeat) if away else wanted.path
                for role, wanted in order.job.inputs.items()
            }
            outcome = perform(order.job, files, allocated_device(order.gpus, order.device), watch)
            if away and "snapshot" in files:
                files["snapshot"].unlink()
    except (BenchError, OSError) as error:
        outcome = JobResult(error=describe(error), unusable=True)
    if outcome.error and node:
        outcome.error = f"On the node {node}: {outcome.error}"
    if outcome.training:
        where = {"node": node, "gpus": [str(gpu) for gpu in ray.get_gpu_ids()]}
        hardware = outcome.training.hardware.model_copy(update=where)
        outcome.training = outcome.training.model_copy(update={"hardware": hardware})
    return outcome
