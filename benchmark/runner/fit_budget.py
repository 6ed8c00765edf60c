"""Fitting budgets into a time limit. Trials are cut first, then seeds, then refitting, and epochs last."""

from collections.abc import Collection, Sequence

from benchmark.execution.allocation import Allocation
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.estimate import wall_seconds
from benchmark.store.records import Budget

LEAST_STEPS = 12
"""No training is shortened to fewer steps than this."""
WORTH_SHORTENING = 0.05
"""An entry is not shortened if its trainings take less than this share of the time, or two seconds."""


def fit_budgets(
    runs: Sequence[EntryRun],
    allocation: Allocation,
    seconds: float,
    begun: Collection[EntryRun] | None = None,
) -> list[tuple[Budget, bool]]:
    """Return each entry's budget, and whether it fits. The entry that costs most is always cut next.

    An entry that does not fit gets its smallest budget. Once the work has `begun` on some entries, none is
    left out, and those keep their epochs, since their stored work belongs to that length. So does an
    entry that has finals.
    """
    budgets = {run: run.budget for run in runs}
    loads = {run: run.load(run.budget) for run in runs}
    cuttable = list(runs)
    while cuttable and wall_seconds(loads.values(), allocation) > seconds:
        run = max(cuttable, key=lambda run: loads[run].total - loads[run].fixed)
        is_free = run not in (begun or ()) and not run.finals()
        smaller = _with_fewer_trainings(run, budgets[run], is_free)
        if (
            not smaller
            and is_free
            and loads[run].total - loads[run].fixed > max(WORTH_SHORTENING * seconds, 2)
        ):
            smaller = shortened(run, budgets[run], 0.92)
        if smaller and loads[run].total:
            budgets[run], loads[run] = smaller, run.load(smaller)
        else:
            cuttable.remove(run)
    if begun is not None or not runs or wall_seconds(loads.values(), allocation) <= seconds:
        return [(budgets[run], True) for run in runs]
    costliest = max(runs, key=lambda run: loads[run].total)
    fitted = fit_budgets([run for run in runs if run is not costliest], allocation, seconds)
    fitted.insert(runs.index(costliest), (budgets[costliest], False))
    return fitted


def shortened(run: EntryRun, budget: Budget, share: float) -> Budget | None:
    """Return a budget of one training of `share` of the length, unless that is too short to mean anything."""
    halving, epochs = run.records.halving, float(f"{budget.epochs * share:.2g}")
    if epochs / halving.epochs * halving.steps < LEAST_STEPS:
        return None
    seeds = min(budget.seeds, 1)
    return budget.model_copy(update={"epochs": epochs, "trials": 1 - seeds, "seeds": seeds, "refit": False})


def _with_fewer_trainings(run: EntryRun, budget: Budget, is_free: bool) -> Budget | None:
    # A search of one trial is the recipe as it stands, which the finals train anyway.
    begun = run.records.search.begun
    least = begun if begun > 1 else 0 if budget.seeds else 1
    if budget.trials > least:
        fewer = budget.trials * 9 // 10
        return budget.model_copy(update={"trials": max(least, fewer if fewer > 1 else 0)})
    if budget.seeds > max(1, len(run.finals())):
        return budget.model_copy(update={"seeds": budget.seeds - 1})
    return (
        budget.model_copy(update={"refit": False})
        if is_free and not budget.trials and run.refits(budget)
        else None
    )
