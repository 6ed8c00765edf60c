"""Keeping a run to its time limit: the fitted plan, and cuts to it when the work proves slower."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmark.execution.allocation import Allocation
from benchmark.observer import Observer
from benchmark.runner.contender import Contender
from benchmark.runner.estimate import wall_seconds
from benchmark.runner.fitting import fit, shortened
from benchmark.runner.running import Running
from benchmark.store.keys import key_of
from benchmark.store.records import Budget, Plan
from benchmark.store.results import Results

PLANNED_SHARE, LAST_MOMENT = 0.9, 1.05
"""Of a time limit: how much of it a plan fills, and when running jobs are dropped."""
REFIT_SECONDS = 3.0


@dataclass
class Clock:
    contenders: list[Contender]
    results: Results
    observer: Observer
    allocation: Allocation
    started: float
    limit: float | None
    dry_run: bool
    running: dict[str, Running] = field(default_factory=dict)
    begun: float | None = None
    """When the measurements ended."""
    worked: float = 0
    """The estimated seconds of the jobs that have ended."""

    def __post_init__(self) -> None:
        wishes = [(c.spec.label, c.spec.key, c.wanted.model_dump()) for c in self.contenders]
        self.path = self.results.plan_path(key_of(wishes, self.limit))
        stored = self.results.readable(Plan, [self.path] if self.limit and self.path.exists() else [])
        self.fitted, self.refitted = bool(stored), 0.0
        if stored:
            self._adopt(stored[0].budgets)

    def begin(self) -> None:
        self.begun = self.refitted = time.monotonic()
        if self.limit and not self.fitted:
            left = PLANNED_SHARE * self.limit - (self.begun - self.started)
            self._adopt(fit(self.contenders, self.allocation, max(left, 0)))
            self._store()

    def is_up(self) -> bool:
        spent = time.monotonic() - self.started
        return bool(self.limit and not self.dry_run and spent > LAST_MOMENT * self.limit)

    def seconds_left(self) -> float:
        return self._estimate() * self._drift()

    def keep(self) -> None:
        """Cut what has not begun, if the rest would not fit."""
        now = time.monotonic()
        if not self.limit or now - self.refitted < REFIT_SECONDS:
            return
        self.refitted, left = now, self.limit - (now - self.started)
        if self.seconds_left() > left:
            busy = [c for c in self.contenders if c.has_results or any(self._runs_of(c))]
            budgets = fit(self.contenders, self.allocation, left / self._drift() + self._under_way(), busy)
            for contender, budget in zip(self.contenders, budgets, strict=True):
                if budget and budget != contender.budget:
                    self._cut(contender, budget)
        if left > self.limit / 2:
            for run in list(self.running.values()):
                self._rescue(run, left, self.limit)

    def _rescue(self, run: Running, left: float, limit: float) -> None:
        """Start an entry's only training again, shorter, if at its real pace it could never end in time."""
        contender, whole = run.contender, run.whole_seconds
        if run.cancelled or run.work.job.kind != "final" or contender.has_results or not whole:
            return
        late = whole * (1 - run.done) > left + (LAST_MOMENT - 1) * limit
        if late and (budget := shortened(contender, contender.budget, 0.8 * left / whole)):
            for own in self._runs_of(contender):
                own.cancelled = True
            self._cut(contender, budget.model_copy(update={"seeds": 1}))

    def _cut(self, contender: Contender, budget: Budget) -> None:
        contender.adopt(budget)
        self._store()
        self.observer.say(
            f"To keep to the time, {contender.spec.label} now has {contender.budget.trials} trials, "
            f"{budget.epochs:g} epochs and {budget.seeds} seeds."
        )

    def _adopt(self, budgets: list[Budget | None]) -> None:
        for contender, budget in zip(self.contenders, budgets, strict=True):
            contender.skipped = budget is None
            contender.adopt(budget or contender.budget)

    def _store(self) -> None:
        if not self.dry_run:
            budgets = [None if contender.skipped else contender.budget for contender in self.contenders]
            self.results.write(self.path, Plan(budgets=budgets))

    def _runs_of(self, contender: Contender) -> Iterable[Running]:
        return (run for run in self.running.values() if run.contender is contender)

    def _under_way(self, head_starts: bool = True) -> float:
        """The wall seconds that the running jobs' progress was estimated to take."""
        runs = [run for run in self.running.values() if not run.cancelled]
        speed = self.allocation.lone_speed if len(runs) == 1 else self.allocation.throughput
        shares = [run.done - (0 if head_starts else run.head_start or 0) for run in runs]
        return sum(share * run.work.seconds for share, run in zip(shares, runs, strict=True)) / speed

    def _estimate(self) -> float:
        loads = (contender.load(contender.budget) for contender in self.contenders)
        return max(0, wall_seconds(loads, self.allocation) - self._under_way())

    def _drift(self) -> float:
        """How much slower than estimated the work has gone. It starts at 1, and evidence moves it."""
        assert self.begun is not None
        expected = self.worked / self.allocation.throughput + self._under_way(head_starts=False)
        prior = 1 + 0.1 * (expected + self._estimate())
        return (time.monotonic() - self.begun + prior) / (expected + prior)
