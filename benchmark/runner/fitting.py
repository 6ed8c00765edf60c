"""Fitting budgets into a time limit: trials go first, then seeds, and epochs last."""

from collections.abc import Sequence

from benchmark.execution.allocation import Allocation
from benchmark.runner.contender import Contender
from benchmark.runner.estimate import Load, wall_seconds
from benchmark.store.records import Budget

LEAST_STEPS = 12
"""An entry that cannot have this many is left out rather than shortened further."""


def fit(
    contenders: Sequence[Contender], allocation: Allocation, seconds: float, begun: bool = False
) -> list[Budget | None]:
    """Budgets that fit `seconds`, made by always cutting the entry that costs most. `None` does not fit.

    Once work has `begun`, lengths stay as they are, since another length would be another study.
    """
    budgets = {index: contender.budget for index, contender in enumerate(contenders)}
    loads: dict[int, Load] = {index: contenders[index].load(budget) for index, budget in budgets.items()}
    cuttable = set(budgets)
    while wall_seconds(loads.values(), allocation) > seconds:
        if not cuttable and begun:
            break
        if not cuttable:
            costliest = max(loads, key=lambda index: loads[index].total)
            rest = [contender for index, contender in enumerate(contenders) if index != costliest]
            fitted = fit(rest, allocation, seconds) if rest else []
            return [*fitted[:costliest], None, *fitted[costliest:]]
        index = max(sorted(cuttable), key=lambda index: loads[index].total - loads[index].fixed)
        if loads[index].total and (smaller := _smaller(contenders[index], budgets[index], begun)):
            budgets[index], loads[index] = smaller, contenders[index].load(smaller)
        else:
            cuttable.remove(index)
    return list(budgets.values())


def _smaller(contender: Contender, budget: Budget, begun: bool) -> Budget | None:
    # One trial is the recipe as it stands, which finals train anyway.
    least = contender.trials_begun or (0 if budget.seeds else 1)
    if budget.trials > least:
        fewer = budget.trials * 9 // 10
        return budget.model_copy(update={"trials": max(least, fewer if fewer > 1 else 0)})
    if budget.seeds > 1:
        return budget.model_copy(update={"seeds": budget.seeds - 1})
    halving = contender.ledger.halving
    epochs = float(f"{budget.epochs * 0.92:.2g}")
    if begun or epochs / halving.epochs * halving.steps < LEAST_STEPS:
        return None
    return budget.model_copy(update={"epochs": epochs, "trials": 0 if budget.seeds else 1})
