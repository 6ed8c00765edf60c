"""Carrying out a plan: measuring first, and then giving the pool each job as it becomes possible."""

import time
from collections.abc import Callable

from benchmark.errors import describe
from benchmark.execution.allocation import Allocation
from benchmark.jobs.job import Job, JobResult
from benchmark.observer import Observer, Standing
from benchmark.runner.clock import Clock
from benchmark.runner.contender import Contender, Work
from benchmark.runner.rows import Rows
from benchmark.runner.running import Running

UPDATE_SECONDS = 0.5


class Campaign:
    """The pool's `JobQueue`. `allocate` takes the share of a GPU's memory that a training needs."""

    def __init__(self, clock: Clock, rows: Rows, observer: Observer, allocate: Callable[[float], Allocation]):
        self.clock, self.rows, self.observer, self.allocate = clock, rows, observer, allocate
        self.contenders, self.running = clock.contenders, clock.running
        self.reshaped = False
        """The measurements showed that fewer trials fit on a GPU than the pool has workers for."""
        self.updated = 0.0
        for contender in self.contenders:
            contender.settle()

    @property
    def unfinished(self) -> list[Contender]:
        return [contender for contender in self.contenders if contender.status == "unfinished"]

    def take(self) -> Job | None:
        run = None if self.clock.is_up() else self._take()
        return run and run.job()

    def retry(self, job: Job) -> Job:
        return self.running[job.key].job()

    def progress(self, job: Job, done: float, snapshot: bytes | None) -> None:
        self.running[job.key].progress(done, snapshot)

    def finish(self, job: Job, result: JobResult) -> None:
        self.running[job.key].finish(result)

    def _take(self) -> Running | None:
        if self.clock.begun is None:
            if unmeasured := [contender for contender in self.unfinished if not contender.measured]:
                return self._measure(unmeasured)
            self._begin()
        if self.clock.dry_run or self.reshaped:
            return None
        # The entry with most left to do goes first, so that all end together.
        for contender in sorted(self._free(), key=lambda c: -c.load(c.budget).total):
            try:
                work = next(contender.available(self.running.__contains__), None)
            except Exception as error:  # A plugin's own code runs here, on settings that it may refuse.
                contender.error, work = describe(error), None
            if work:
                return self._start(contender, work)
            if contender.status != "unfinished":
                self.rows.write(contender)
        return None

    def poll(self) -> list[str]:
        if self.clock.begun is not None and time.monotonic() - self.updated > UPDATE_SECONDS:
            self.updated = time.monotonic()
            self.clock.keep()
            self.observer.update(self._standings(), self.clock.seconds_left())
        if self.clock.is_up():
            return list(self.running)
        cancelled = [key for key, run in self.running.items() if run.cancelled]
        for key in cancelled:
            self.running[key].finish(JobResult())
        return cancelled

    def _measure(self, unmeasured: list[Contender]) -> Running | None:
        idle = [c for c in unmeasured if all(run.contender is not c for run in self.running.values())]
        # Measurements that shared a GPU would spoil each other.
        if not idle or (self.running and self.clock.allocation.gpus):
            return None
        return self._start(idle[0], idle[0].measurement())

    def _begin(self) -> None:
        clock = self.clock
        memory = max((c.speed.memory for c in self.contenders if c.speed), default=0)
        fitting = self.allocate(memory)
        self.reshaped, clock.allocation = fitting != clock.allocation, fitting
        clock.begin()
        self.observer.planned(self._standings(), str(fitting), clock.seconds_left(), clock.limit)
        for contender in [] if clock.dry_run else self.contenders:
            self.rows.write(contender)

    def _free(self) -> list[Contender]:
        """Unfinished entries, where of two with one study the later waits, and then finds its work done."""
        first: dict[str, Contender] = {}
        for contender in self.unfinished:
            if first.setdefault(contender.ledger.key, contender) is not contender:
                contender.waited = True
            elif contender.waited:
                contender.reread()
                if contender.status != "unfinished":
                    self.rows.write(contender)
                    return self._free()
        return list(first.values())

    def _start(self, contender: Contender, work: Work) -> Running:
        run = self.running[work.key] = Running(contender, work, self._finished)
        return run

    def _finished(self, run: Running, outcome: JobResult) -> None:
        contender = run.contender
        del self.running[run.work.key]
        self.clock.worked += run.work.seconds * ((run.done if run.cancelled else 1) - (run.head_start or 0))
        contender.settle()
        if run.work.job.kind != "measure" and not run.cancelled:
            self.observer.finished(contender.spec.label, run.work.title, _summary(contender, outcome))
        if contender.status != "unfinished" and not self.clock.dry_run:
            self.rows.write(contender)

    def _standings(self) -> list[Standing]:
        return [self._standing(contender) for contender in self.contenders]

    def _standing(self, contender: Contender) -> Standing:
        ledger, budget = contender.ledger, contender.budget
        winner = ledger.halving.winner(ledger.trials) if budget.trials else None
        mine = [run for run in self.running.values() if run.contender is contender]
        tried = sum(bool(trial.trainings or trial.error) for trial in ledger.trials.values())
        return Standing(
            label=contender.spec.label,
            status=contender.status,
            wanted=contender.wanted,
            budget=budget,
            trials=min(tried, budget.trials),
            finals=len(ledger.finals(budget)),
            best=ledger.halving.objective_value(winner.trainings[-1])[0] if winner else None,
            doing=", ".join(f"{run.work.title.partition(' (')[0]} {run.done:.0%}" for run in mine),
            seconds=contender.load(budget).total if contender.speed else None,
        )


def _summary(contender: Contender, outcome: JobResult) -> str:
    if outcome.error:
        return f"failed: {outcome.error}"
    training, result = outcome.training, ""
    if training and training.validation:
        result = f"validation {contender.ledger.halving.objective_value(training)[0]:.1%}, "
    if training and training.micro_batch:
        result += f"in micro-batches of {training.micro_batch} for lack of memory, "
    return f"{result}{outcome.seconds:.1f} s"
