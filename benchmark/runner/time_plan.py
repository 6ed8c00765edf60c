"""Deciding the budgets of entries under a time limit, at the start and whenever the work proves slower."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.runner.entry_run import EntryRun
from benchmark.runner.estimate import wall_seconds
from benchmark.runner.fit_budget import fit_budgets, shortened
from benchmark.runner.interfaces import RunContext
from benchmark.store.keys import key_of
from benchmark.store.records import Budget, Plan
from benchmark.text import plural

PLANNED_SHARE = 0.9
"""The share of the time that is left which a plan fills."""
SAFE_SHARE = 0.4
"""Work that takes less than this share of the time would finish even at half speed, and needs no fallback."""
FALLBACK_SHARE = 0.12
"""The share of the time that the fallbacks' own trainings aim at together. Those that cannot be made so
short may take up to the safe share."""


@dataclass
class TimePlan:
    """With `store`, each budget is kept in the results folder, so that the same command resumes it."""

    context: RunContext
    store: bool
    _paths: dict[EntryRun, Path] = field(default_factory=dict)
    _promised: dict[EntryRun, Budget] = field(default_factory=dict)
    """The budget that the user was last told of."""

    def resume(self, entry: EntryRun) -> None:
        """Give a new entry the budget that the same command fitted for it before, if it did."""
        results, limit = self.context.results, self.context.deadline.limit
        if limit and entry not in self._paths:
            key = key_of(
                entry.label, entry.spec.key, entry.spec.dataset.fingerprint, entry.wanted.model_dump(), limit
            )
            path = self._paths[entry] = results.plan_path(key)
            for plan in results.readable(Plan, [path] if path.exists() else []):
                entry.adopt(plan.budgets[0] or entry.budget)

    def fit(self, entries: Sequence[EntryRun], slowdown: float) -> None:
        """Fit new entries into the time that is left, and give them fallbacks if that time is tight."""
        if not self.context.deadline.limit:
            return
        allocation, seconds = self.context.allocation, self._seconds(slowdown)
        new = [entry for entry in entries if not (self._paths[entry].exists() and entry.has_results)]
        taken = wall_seconds([entry.load(entry.budget) for entry in entries if entry not in new], allocation)
        is_tight = (
            wall_seconds([entry.load(entry.budget) for entry in entries], allocation) > SAFE_SHARE * seconds
        )
        # Of a screening's finalists, only the first, which leads, needs a fallback.
        leaders = {entry.spec.screening or entry: entry for entry in reversed(entries)}.values()
        unscored = [
            entry for entry in leaders if is_tight and not entry.problem.is_fold and not entry.finals()
        ]
        for entry in unscored:
            entry.fallback = _fallback(entry, seconds / len(unscored))
        spare = [
            load
            for entry in unscored
            if entry.fallback and (load := entry.fallback.load(entry.fallback.budget))
        ]
        taken += sum(load.total - load.fixed for load in spare) / allocation.throughput
        for entry, (budget, fits) in zip(
            new, fit_budgets(new, allocation, max(0, seconds - taken)), strict=True
        ):
            self._adopt(entry, budget, keep=fits)
            entry.skipped = not fits
            if (
                entry.fallback
                and (not fits or budget.epochs < 2 * entry.fallback.budget.epochs)
                and not budget.trials
            ):
                entry.fallback = None  # The entry itself is hardly longer.

    def admit(self, skipped: Sequence[EntryRun], slowdown: float) -> None:
        """Give the time that is left to an entry that did not fit, so that a rerun has less to do."""
        entry = min(skipped, key=lambda each: each.load(each.budget).total)
        entry.adopt(entry.wanted)
        ((budget, fits),) = fit_budgets([entry], self.context.allocation, self._seconds(slowdown))
        self._adopt(entry, budget, keep=fits)
        entry.skipped = False

    def refit(self, entries: Sequence[EntryRun], begun: Sequence[EntryRun], seconds: float) -> None:
        """Cut what is left to do, if it would take more than `seconds`.

        Until an entry has begun, its cut is provisional, and is undone if the pace picks up again.
        """
        before = {entry: entry.budget for entry in entries if entry.stands_in_for is None}
        for entry in before:
            promised = self._promised.setdefault(entry, entry.budget)
            if entry not in begun:
                entry.adopt(promised)
        fitted = fit_budgets(entries, self.context.allocation, seconds, begun)
        for entry, (budget, _) in zip(entries, fitted, strict=True):
            if entry in before:
                self._adopt(entry, budget, keep=budget != before[entry] and self._paths[entry].exists())
                if entry in begun and entry.budget != self._promised[entry]:
                    self._announce(entry, entry.budget)

    def restart_shorter(self, entry: EntryRun, whole_seconds: float, done: float) -> bool:
        """Start an entry's only training again, shorter, if at its real pace it could not end in time."""
        deadline = self.context.deadline
        left, limit = deadline.left(), deadline.limit or 0
        is_late = whole_seconds * (1 - done) > left + 0.04 * limit
        if not is_late or entry.has_results or entry.stands_in_for or left < limit / 3:
            return False
        if budget := shortened(entry, entry.budget, 0.8 * left / whole_seconds):
            self._announce(entry, budget)
        return budget is not None

    def _seconds(self, slowdown: float) -> float:
        return max(0, PLANNED_SHARE * self.context.deadline.left() / slowdown)

    def _announce(self, entry: EntryRun, budget: Budget) -> None:
        self._adopt(entry, budget, keep=self._paths[entry].exists())
        self._promised[entry] = entry.budget
        counts = (plural(getattr(entry.budget, f"{name}s"), name) for name in ("trial", "epoch", "seed"))
        self.context.observer.say(f"To keep to the time, {entry.label} now has {', '.join(counts)}.")

    def _adopt(self, entry: EntryRun, budget: Budget, keep: bool) -> None:
        entry.adopt(budget)
        if keep and self.store:
            self.context.results.write(self._paths[entry], Plan(budgets=[entry.budget]))


def _fallback(entry: EntryRun, seconds: float) -> EntryRun | None:
    """Return a run of the entry's own recipe, shortened if need be to a small share of `seconds`."""
    if not entry.budget.seeds or entry.method.speed is None:
        return None
    budget = entry.budget.model_copy(update={"trials": 0, "seeds": 1, "refit": False})
    while (cost := (load := entry.load(budget)).total - load.fixed) > FALLBACK_SHARE * seconds:
        if not (shorter := shortened(entry, budget, 0.85)):
            break
        budget = shorter
    return entry.make_fallback(budget) if cost <= SAFE_SHARE * seconds else None
