"""The pool: it takes jobs from a queue, gives each to a worker, and watches it until it ends."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import ray

from benchmark.errors import BenchError
from benchmark.execution.actor import JobStatus
from benchmark.execution.workers import Worker, Workers
from benchmark.jobs.job import Job, JobResult
from benchmark.jobs.queue import JobQueue

ATTEMPTS = 3
"""How often a job is started if its worker keeps dying."""
STARVED_SECONDS = 120
"""How long a job may wait with no worker alive before the cluster counts as full or gone."""
CANCEL_SECONDS = 5
"""How long a cancelled job may take to stop before its worker is killed."""
LONGEST_STEP_SECONDS = 1.0
"""A longer gap between two steps is a pause, such as `docker pause`, and counts as only this much."""
_numbers = count()


@dataclass(eq=False)
class JobHandle:
    """One attempt at a job, from when the pool takes it until it ends."""

    job: Job
    attempt: int = 1
    number: int = field(default_factory=lambda: next(_numbers))
    worker: Worker | None = None
    status: Any = None
    """Ray's reference to the worker's next `JobStatus`. It is set once the job has started."""
    heartbeats: int = 0
    silent_seconds: float = 0
    cancelled: bool = False


class Pool:
    """Call `step` until it returns false. Search trials are put in `new_trials`, for Tune to start."""

    def __init__(self, queue: JobQueue, workers: Workers, stall_timeout: float, snapshot_interval: float):
        self.queue, self.workers = queue, workers
        self.stall_timeout, self.snapshot_interval = stall_timeout, snapshot_interval
        self.handles: list[JobHandle] = []
        self.new_trials: list[JobHandle] = []
        self._stepped, self._starved_seconds = time.monotonic(), 0.0

    def step(self, timeout: float = 0.1) -> bool:
        """Wait up to `timeout` for news, act on it and start what can start. Return whether work remains."""
        self._receive(timeout if self.handles and not self.new_trials else 0)
        self._cancel()
        self._check_times()
        self._assign()
        self._start()
        if not all(handle.cancelled for handle in self.handles):
            return True
        for handle in list(self.handles):
            self._drop(handle, kill=True)
        return False

    def arguments(self, handle: JobHandle) -> tuple[int, Job, int, float]:
        """Return the arguments of the worker's `perform` for this job."""
        return handle.number, handle.job, self._threads(handle), self.snapshot_interval

    def _receive(self, timeout: float) -> None:
        answers = [handle.status for handle in self.handles if handle.status]
        answers += [worker.starting for worker in self.workers.all if not worker.location]
        if not answers or not ray.wait(answers, timeout=timeout)[0]:
            return
        arrived = ray.wait(answers, num_returns=len(answers), timeout=0)[0]
        self.workers.note_started(arrived)
        for handle in [handle for handle in self.handles if handle.status and handle.status in arrived]:
            try:
                status = ray.get(handle.status)
            except ray.exceptions.RayError as error:
                self._retry(handle, error)
            else:
                self._update(handle, status)

    def _update(self, handle: JobHandle, status: JobStatus) -> None:
        if status.result:
            self._drop(handle, kill=status.result.broke_device)
            if not handle.cancelled:
                self.queue.finish(handle.job, status.result)
            return
        self._ask(handle)
        if not handle.cancelled:
            if status.heartbeats != handle.heartbeats:
                handle.heartbeats, handle.silent_seconds = status.heartbeats, 0
            self.queue.progress(handle.job, status.done, status.snapshot)

    def _retry(self, handle: JobHandle, error: Exception) -> None:
        """Start a job again after its worker died, in smaller batches if Ray killed it to free memory."""
        self._drop(handle, kill=True)
        for worker in self._free_workers():  # If a node died, its idle workers would use up the attempts.
            self.workers.check(worker)
        if handle.cancelled:
            return
        no_memory = isinstance(error, ray.exceptions.OutOfMemoryError) or "low on memory" in str(error)
        if handle.attempt == ATTEMPTS:
            cause = f"Its worker died {ATTEMPTS} times{', for lack of memory' * no_memory}."
            self.queue.finish(handle.job, JobResult(error=cause, transient=True))
            return
        job, micro_batch = self.queue.retry(handle.job), handle.job.micro_batch
        if no_memory:
            micro_batch = max(2, (micro_batch or job.batch_size) // 4)
        self.handles.append(JobHandle(replace(job, micro_batch=micro_batch), handle.attempt + 1))

    def _cancel(self) -> None:
        keys = self.queue.poll()
        for handle in [handle for handle in self.handles if handle.job.key in keys and not handle.cancelled]:
            handle.cancelled, handle.silent_seconds = True, 0
            if not handle.status or handle in self.new_trials:
                self._drop(handle, kill=False)

    def _check_times(self) -> None:
        """Stop the jobs that have been silent for too long, and the run if no worker can start."""
        now = time.monotonic()
        seconds, self._stepped = min(now - self._stepped, LONGEST_STEP_SECONDS), now
        for handle in [handle for handle in self.handles if handle.status]:
            handle.silent_seconds += seconds
            # A search trial has no heartbeat until Tune has an actor for it.
            limit = self.stall_timeout if handle.heartbeats else max(self.stall_timeout, STARVED_SECONDS)
            if handle.cancelled and handle.silent_seconds > CANCEL_SECONDS:
                self._drop(handle, kill=True)
            elif not handle.cancelled and self.stall_timeout and handle.silent_seconds > limit:
                self._drop(handle, kill=True)
                cause = f"It made no progress for {self.stall_timeout:g} s, and was stopped."
                self.queue.finish(handle.job, JobResult(error=cause, transient=True))
        starved = not self.workers.machine and not any(worker.location for worker in self.workers.all)
        self._starved_seconds = self._starved_seconds + seconds if starved else 0
        if self._starved_seconds > STARVED_SECONDS:
            raise BenchError(
                f"No worker could start for {STARVED_SECONDS} s: {self.workers.allocation} were asked for, "
                f"and Ray has {ray.available_resources().get('CPU', 0):g} CPUs free. Finished work is kept."
            )

    def _assign(self) -> None:
        """Give a job to each free worker. With no job in hand, take one even if no worker is ready yet."""
        while True:
            free = self._free_workers()
            handle = next((handle for handle in self.handles if not handle.worker), None)
            if not handle and (free or all(handle.cancelled for handle in self.handles)):
                if not (job := self.queue.take()):
                    return
                self.handles.append(handle := JobHandle(job))
            if not (handle and free):
                return
            busy = [other.worker.location for other in self.handles if other.worker and other.worker.location]
            on_card, on_node = Counter(busy), Counter(location.node for location in busy)
            loads = [(on_card[w.location], on_node[w.location.node]) for w in free if w.location]
            handle.worker = free[loads.index(min(loads))]

    def _free_workers(self) -> list[Worker]:
        """Return the ready workers that have no job, on the nodes that no exclusive job holds or awaits."""
        busy = [handle.worker for handle in self.handles]
        held = {_node(handle) for handle in self.handles if handle.job.exclusive}
        return [w for w in self.workers.all if w.location and w not in busy and w.location.node not in held]

    def _start(self) -> None:
        for handle in self.handles:
            if not handle.worker or handle.status or (handle.job.exclusive and not self._is_alone(handle)):
                continue
            if handle.job.trial:
                self.new_trials.append(handle)
            else:
                handle.worker.actor.perform.remote(*self.arguments(handle))
            self._ask(handle)

    def _is_alone(self, handle: JobHandle) -> bool:
        if self.workers.machine and not all(worker.location for worker in self.workers.all):
            return False  # A worker that is still importing would disturb the timings too.
        return [_node(other) for other in self.handles].count(_node(handle)) == 1

    def _ask(self, handle: JobHandle) -> None:
        assert handle.worker
        status = handle.worker.actor.status
        handle.status = status.remote(handle.number, self._threads(handle), handle.cancelled)

    def _threads(self, handle: JobHandle) -> int:
        """Return a job's threads: its worker's own cores, and on a private Ray its share of the idle ones."""
        own, machine = self.workers.allocation.cpus, self.workers.machine
        if handle.job.threads or not machine or self.workers.allocation.workers == 1:
            return handle.job.threads or own
        return max(own, machine.free_cores() // sum(bool(other.worker) for other in self.handles))

    def _drop(self, handle: JobHandle, kill: bool) -> None:
        self.handles.remove(handle)
        if handle in self.new_trials:
            self.new_trials.remove(handle)
        if kill and handle.worker:
            self.workers.replace(handle.worker)


def _node(handle: JobHandle) -> str | None:
    return handle.worker.location.node if handle.worker and handle.worker.location else None
