"""Fitting budgets into a time limit: trials go first, then seeds, and epochs last."""

from collections.abc import Sequence

from benchmark.execution.allocation import Allocation
from benchmark.runner.contender import Contender
from benchmark.runner.estimate import Load, wall_seconds
from benchmark.store.records import Budget

LEAST_STEPS = 12
"""An entry that cannot have this many is left out rather than shortened further."""


def fit(
    contenders: Sequence[Contender],
    allocation: Allocation,
    seconds: float,
    begun: Sequence[Contender] | None = None,
) -> list[Budget | None]:
    """Budgets that fit `seconds`, made by always cutting the entry that costs most. `None` does not fit.

    During a run no entry is left out, and those that have `begun` keep their length: it is in their key.
    """
    budgets = {index: contender.budget for index, contender in enumerate(contenders)}
    loads: dict[int, Load] = {index: contenders[index].load(budget) for index, budget in budgets.items()}
    cuttable = set(budgets)
    while wall_seconds(loads.values(), allocation) > seconds:
        if not cuttable and begun is not None:
            break
        if not cuttable:
            costliest = max(loads, key=lambda index: loads[index].total)
            rest = [contender for index, contender in enumerate(contenders) if index != costliest]
            fitted = fit(rest, allocation, seconds) if rest else []
            return [*fitted[:costliest], None, *fitted[costliest:]]
        index = max(sorted(cuttable), key=lambda index: loads[index].total - loads[index].fixed)
        contender = contenders[index]
        smaller = _fewer(contender, budgets[index])
        if not smaller and all(contender is not other for other in begun or ()):
            smaller = shortened(contender, budgets[index], 0.92)
        if smaller and loads[index].total:
            budgets[index], loads[index] = smaller, contender.load(smaller)
        else:
            cuttable.remove(index)
    return list(budgets.values())


def shortened(contender: Contender, budget: Budget, share: float) -> Budget | None:
    """One training of `share` of the length, unless that is too short to mean anything."""
    halving, epochs = contender.ledger.halving, float(f"{budget.epochs * share:.2g}")
    if epochs / halving.epochs * halving.steps < LEAST_STEPS:
        return None
    return budget.model_copy(update={"epochs": epochs, "trials": 0 if budget.seeds else 1})


def _fewer(contender: Contender, budget: Budget) -> Budget | None:
    # One trial is the recipe as it stands, which finals train anyway.
    least = contender.trials_begun or (0 if budget.seeds else 1)
    if budget.trials > least:
        fewer = budget.trials * 9 // 10
        return budget.model_copy(update={"trials": max(least, fewer if fewer > 1 else 0)})
    return budget.model_copy(update={"seeds": budget.seeds - 1}) if budget.seeds > 1 else None
