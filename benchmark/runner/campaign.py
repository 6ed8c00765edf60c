"""Carrying out a plan: the source of the pool's jobs, and the keeper of the clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmark.errors import describe
from benchmark.execution.allocation import Allocation
from benchmark.runner.contender import Contender, Work
from benchmark.runner.estimate import wall_seconds
from benchmark.runner.fitting import fit
from benchmark.runner.observer import Observer, Standing
from benchmark.runner.rows import Rows
from benchmark.store.keys import key_of
from benchmark.store.records import Budget, Plan
from benchmark.training.jobs import Job, Outcome

PLANNED_SHARE, LAST_MOMENT = 0.92, 1.05
"""Of a time limit: how much of it a plan fills, and when running jobs are dropped."""
UPDATE_SECONDS, REFIT_SECONDS = 0.5, 5.0


@dataclass
class Running:
    """The pool's `Ticket` for a piece of work."""

    campaign: "Campaign"
    contender: Contender
    work: Work
    done: float = 0

    def job(self) -> Job:
        return self.work.resumed()

    def progress(self, done: float, snapshot: bytes | None) -> None:
        self.done = done
        if snapshot and self.work.snapshot:
            self.work.before_snapshot()
            self.contender.results.write(self.work.snapshot, snapshot)

    def finish(self, outcome: Outcome) -> None:
        self.work.record(outcome)
        if self.work.snapshot and not outcome.unusable:
            self.work.snapshot.unlink(missing_ok=True)
        self.campaign.finished(self, outcome)


class Campaign:
    def __init__(
        self,
        contenders: list[Contender],
        rows: Rows,
        observer: Observer,
        allocate: Callable[[float], Allocation],
        started: float,
        limit: float | None,
        dry_run: bool,
    ) -> None:
        self.contenders, self.rows, self.observer, self.allocate = contenders, rows, observer, allocate
        self.started, self.limit, self.dry_run = started, limit, dry_run
        self.allocation = allocate(0)
        self.running: dict[str, Running] = {}
        self.begun: float | None = None
        self.reshaped = False
        self.worked = 0.0
        """The estimated seconds of the jobs that have ended."""
        self.updated = self.refitted = 0.0
        wishes = [(c.blueprint.label, c.blueprint.key, c.wanted.model_dump()) for c in contenders]
        self.plan_path = rows.results.plan_path(key_of(wishes, limit))
        stored = rows.results.readable(Plan, [self.plan_path] if limit and self.plan_path.exists() else [])
        self.fitted = bool(stored)
        if stored:
            self._adopt(stored[0].budgets)
        for contender in contenders:
            contender.settle()

    @property
    def unfinished(self) -> list[Contender]:
        return [contender for contender in self.contenders if contender.status == "unfinished"]

    def take(self) -> Running | None:
        if self.begun is None:
            unmeasured = [contender for contender in self.unfinished if not contender.measured]
            if unmeasured:
                # Measurements that shared a GPU would spoil each other.
                idle = [c for c in unmeasured if all(run.contender is not c for run in self.running.values())]
                wait = not idle or (self.running and self.allocation.gpus)
                return None if wait else self._start(idle[0], idle[0].measurement())
            self._begin()
        if self.dry_run or self.reshaped:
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

    def finished(self, run: Running, outcome: Outcome) -> None:
        contender = run.contender
        del self.running[run.work.key]
        self.worked += run.work.seconds
        contender.settle()
        if run.work.job.kind != "measure":
            self.observer.finished(contender.blueprint.label, run.work.title, _summary(contender, outcome))
        if contender.status != "unfinished" and not self.dry_run:
            self.rows.write(contender)

    def proceeds(self) -> bool:
        now = time.monotonic()
        if self.begun is not None and now - self.updated > UPDATE_SECONDS:
            self.updated = now
            if self.limit and now - self.refitted > REFIT_SECONDS:
                self.refitted = now
                self._keep_to_limit(now)
            self.observer.update(self.standings(), self._seconds_left() * self._drift(now))
        return not (self.limit and not self.dry_run and now - self.started > LAST_MOMENT * self.limit)

    def standings(self) -> list[Standing]:
        found = []
        for contender in self.contenders:
            ledger, budget = contender.ledger, contender.budget
            winner = ledger.halving.winner(ledger.trials) if budget.trials else None
            mine = [run for run in self.running.values() if run.contender is contender]
            tried = sum(bool(trial.trainings or trial.error) for trial in ledger.trials.values())
            found.append(
                Standing(
                    label=contender.blueprint.label,
                    status=contender.status,
                    wanted=contender.wanted,
                    budget=budget,
                    trials=min(tried, budget.trials),
                    finals=len(ledger.finals(budget)),
                    best=ledger.halving.merit(winner.trainings[-1])[0] if winner else None,
                    doing=", ".join(f"{run.work.title.partition(' (')[0]} {run.done:.0%}" for run in mine),
                    seconds=contender.load(budget).total if contender.speed else None,
                )
            )
        return found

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
        run = self.running[work.key] = Running(self, contender, work)
        return run

    def _begin(self) -> None:
        memory = max((c.speed.memory for c in self.contenders if c.speed), default=0)
        fitting = self.allocate(memory) if self.allocation.gpus else self.allocation
        self.reshaped, self.allocation = fitting != self.allocation, fitting
        self.begun = self.refitted = time.monotonic()
        if self.limit and not self.fitted:
            left = PLANNED_SHARE * self.limit - (self.begun - self.started)
            self._adopt(fit(self.contenders, self.allocation, max(left, 0)))
            self._store_plan()
        self.observer.planned(self.standings(), str(self.allocation), self._seconds_left(), self.limit)
        if not self.dry_run:
            for contender in self.contenders:
                self.rows.write(contender)

    def _adopt(self, budgets: list[Budget | None]) -> None:
        for contender, budget in zip(self.contenders, budgets, strict=True):
            contender.skipped = budget is None
            contender.adopt(budget or contender.budget)

    def _store_plan(self) -> None:
        if not self.dry_run:
            budgets = [None if contender.skipped else contender.budget for contender in self.contenders]
            self.rows.results.write(self.plan_path, Plan(budgets=budgets))

    def _under_way(self) -> float:
        return sum(run.done * run.work.seconds for run in self.running.values()) / self.allocation.throughput

    def _seconds_left(self) -> float:
        loads = (contender.load(contender.budget) for contender in self.contenders)
        return max(0, wall_seconds(loads, self.allocation) - self._under_way())

    def _drift(self, now: float) -> float:
        """How much slower than estimated the work has gone. It starts at 1, and evidence moves it."""
        assert self.begun is not None
        expected = self.worked / self.allocation.throughput + self._under_way()
        prior = 1 + 0.1 * (expected + self._seconds_left())
        return (now - self.begun + prior) / (expected + prior)

    def _keep_to_limit(self, now: float) -> None:
        assert self.limit
        left = (self.limit - (now - self.started)) / self._drift(now)
        if self._seconds_left() <= left:
            return
        budgets = fit(self.contenders, self.allocation, left + self._under_way(), begun=True)
        for contender, budget in zip(self.contenders, budgets, strict=True):
            if budget and budget != contender.budget:
                contender.adopt(budget)
                self.observer.say(
                    f"To keep to the time, {contender.blueprint.label} now has "
                    f"{contender.budget.trials} trials and {budget.seeds} seeds."
                )
                self._store_plan()


def _summary(contender: Contender, outcome: Outcome) -> str:
    if outcome.error:
        return f"failed: {outcome.error}"
    training, result = outcome.training, ""
    if training and training.validation:
        result = f"validation {contender.ledger.halving.merit(training)[0]:.1%}, "
    if training and training.micro_batch:
        result += f"in micro-batches of {training.micro_batch} for lack of memory, "
    return f"{result}{outcome.seconds:.1f} s"
