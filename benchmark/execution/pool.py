"""One Tuner and one pool of reused workers, fed with jobs for as long as there are any."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.search import Searcher

from benchmark.errors import BenchError
from benchmark.execution.allocation import Allocation
from benchmark.execution.cores import Cores
from benchmark.execution.reuse import keeping_workers
from benchmark.execution.source import Source, Ticket
from benchmark.execution.transfer import open_depot, this_node
from benchmark.execution.worker import Order, Parcel, Report, Worker
from benchmark.jobs.job import JobResult

ATTEMPTS = 3
"""For a job whose worker dies."""
STARVED_SECONDS = 120
"""How long jobs may wait with no worker running before the cluster counts as full or gone."""


@dataclass
class Attempt:
    ticket: "Ticket | _WarmUp"
    number: int = 1
    micro_batch: int | None = None
    order: Parcel | None = None
    trial: Any = None
    """Tune's trial, once it has a worker."""
    beats: int = -1
    heard: float = 0
    killed: bool = False


class _WarmUp:
    """A ticket with no job, so that a worker does its imports before it is needed."""

    cancelled = False

    def job(self) -> None:
        pass

    def progress(self, done: float, snapshot: bytes | None) -> None:
        pass

    def finish(self, outcome: JobResult) -> None:
        pass


class _Done(BaseException):
    """Leaves Tune at once, without the state files and summaries that nothing reads."""


@contextmanager
def _unwrapped() -> Iterator[None]:
    """Carries an error of ours past Tune, which would wrap it in one of its own."""
    try:
        yield
    except Exception as error:
        raise _Done from error


class Pool(tune.Callback):  # type: ignore[misc]
    def __init__(
        self,
        source: Source,
        allocation: Allocation,
        folder: Path,
        stall_timeout: float,
        snapshot_interval: float,
    ) -> None:
        self.source, self.allocation, self.folder = source, allocation, folder
        self.stall_timeout, self.snapshot_interval = stall_timeout, snapshot_interval
        self.running: dict[str, Attempt] = {}
        self.retries: list[Attempt] = []
        self.most_running = 0
        self.depot = None if allocation.spare_cpus else open_depot()
        self.cores = Cores(allocation, folder / "threads")
        self.active = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that never comes.

    def run(self) -> None:
        allocation = self.allocation
        tuner = tune.Tuner(
            tune.with_resources(Worker, {"cpu": allocation.cpus, "gpu": allocation.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Feeder(self),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: "job",
            ),
            run_config=tune.RunConfig(
                name="bench",
                storage_path=str(self.folder / "tune"),
                verbose=0,
                callbacks=[self],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with (
            keeping_workers(),
            patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(allocation.workers)),
            redirect_stdout(StringIO()),
        ):
            try:
                tuner.fit()
            except _Done as done:
                if done.__cause__:
                    raise done.__cause__ from None

    @_unwrapped()
    def next_order(self, trial_id: str) -> dict[str, Any] | None:
        if len(self.running) >= self.allocation.workers:
            return None
        ticket: Ticket | _WarmUp | None = None if self.retries else self.source.take()
        if not (ticket or self.retries):
            if all(isinstance(attempt.ticket, _WarmUp) for attempt in self.running.values()):
                raise _Done
            if self.most_running == self.allocation.workers:
                return None
            ticket = _WarmUp()
        attempt = self.running[trial_id] = Attempt(ticket) if ticket else self.retries.pop(0)
        self.most_running = max(self.most_running, len(self.running))
        self.cores.share(len(self.running))
        allocation, job = self.allocation, attempt.ticket.job()
        job = job and replace(job, micro_batch=attempt.micro_batch)
        # A measurement stands for a worker among others, so it never borrows their cores.
        borrows = allocation.spare_cpus and job and job.kind != "measure"
        attempt.order = Parcel(
            Order(
                job=job,
                gpus=allocation.gpus,
                device=allocation.device,
                threads=allocation.cpus,
                threads_file=self.cores.path if borrows else None,
                snapshot_interval=self.snapshot_interval,
                driver_node=this_node(),
                depot=self.depot,
            )
        )
        return {"order": attempt.order}

    def on_trial_start(self, trial: Any, **info: Any) -> None:
        attempt = self.running[trial.trial_id]
        attempt.trial, attempt.heard = trial, time.monotonic()

    @_unwrapped()
    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        attempt = self.running[trial.trial_id]
        report: Report = result["report"].content
        result["report"].content = None
        if report.beats != attempt.beats:
            attempt.beats, attempt.heard = report.beats, time.monotonic()
        if report.outcome:
            self._close(trial).ticket.finish(report.outcome)
        else:
            attempt.ticket.progress(report.done, report.snapshot)

    @_unwrapped()
    def on_trial_error(self, trial: Any, **info: Any) -> None:
        order = self.running[trial.trial_id].order
        assert order
        job, attempt = order.content.job, self._close(trial)
        cause = str(trial.get_pickled_error() or "").strip()
        if attempt.ticket.cancelled or not job:
            attempt.ticket.finish(JobResult())
        elif attempt.killed:
            attempt.ticket.finish(
                JobResult(error=f"It made no progress for {self.stall_timeout:g} s, and was stopped.")
            )
        elif attempt.number == ATTEMPTS:
            last = cause.splitlines()[-1][:300] if "Error" in cause and "Traceback" in cause else ""
            attempt.ticket.finish(JobResult(error=f"Its worker died {ATTEMPTS} times. {last}".strip()))
        else:
            micro_batch = attempt.micro_batch
            if "low on memory" in cause:  # Ray's words, when it kills a worker to save the node.
                micro_batch = max(2, (micro_batch or job.recipe.batch_size) // 4)
            self.retries.append(Attempt(attempt.ticket, attempt.number + 1, micro_batch))

    @_unwrapped()
    def on_step_end(self, **info: Any) -> None:
        if not self.source.proceeds():
            raise _Done
        self.cores.share(len(self.running))
        now = time.monotonic()
        for attempt in self.running.values():
            if attempt.trial:
                self.active = now
                stalled = 0 < self.stall_timeout < now - attempt.heard
                if (stalled or attempt.ticket.cancelled) and not attempt.killed:
                    attempt.killed = True
                    ray.kill(attempt.trial.temporary_state.ray_actor)
        if self.running and now - self.active > STARVED_SECONDS:
            raise BenchError(
                f"No worker could start for {STARVED_SECONDS} s: {self.allocation} were asked for, "
                f"and Ray has {ray.available_resources().get('CPU', 0):g} CPUs free. Finished work is kept."
            )

    def _close(self, trial: Any) -> Attempt:
        attempt = self.running.pop(trial.trial_id)
        assert attempt.order
        attempt.order.content = None
        self.active = time.monotonic()
        return attempt


class _Feeder(Searcher):  # type: ignore[misc]
    def __init__(self, pool: Pool) -> None:
        super().__init__(metric="done", mode="max")
        self.pool = pool

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self.pool.next_order(trial_id)

    def on_trial_complete(self, *arguments: Any, **more: Any) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()
