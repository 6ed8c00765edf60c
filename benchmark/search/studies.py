"""Optuna's side of a search: studies rebuilt from our records, and the settings that they suggest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from benchmark.store.records import Settings, Study, Trial

optuna.logging.set_verbosity(optuna.logging.ERROR)

RANDOM_TRIALS = 8
RESAMPLES = 200
"""Draws after which a space of few points counts as used up."""


def distributions(space: Mapping[str, Mapping[str, Any]]) -> dict[str, BaseDistribution]:
    def one(dimension: Mapping[str, Any]) -> BaseDistribution:
        if dimension.get("choices") is not None:
            return CategoricalDistribution(dimension["choices"])
        low, high, log = dimension["low"], dimension["high"], dimension.get("log", False)
        kind = IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
        return kind(low, high, log=log)

    return {name: one(dimension) for name, dimension in space.items()}


def suggest_settings(study: Study, trials: Iterable[Trial], number: int) -> Settings | None:
    """Settings for trial `number` that no other trial has, or `None` if there are none left."""
    trials = list(trials)
    seed = int(np.random.SeedSequence([study.seed, number]).generate_state(1)[0])
    rebuilt = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    )
    rebuilt.add_trials(as_optuna_trials(study, trials))
    space, tried = distributions(study.space), [trial.settings for trial in trials]
    for attempt in range(RESAMPLES):
        if (settings := rebuilt.ask(space).params) not in tried:
            return settings
        if attempt == 0:
            rebuilt.sampler = optuna.samplers.RandomSampler(seed=seed)
    return None


def as_optuna_trials(study: Study, trials: Iterable[Trial]) -> list[FrozenTrial]:
    """Trials as Optuna should see them, less any outside the space, as the recipe's own may be."""
    space, found = distributions(study.space), []
    for trial in trials:
        # TPE ranks pruned trials by last step, then by value. A step here is a thousandth of the length.
        values = {
            round(1000 * run.epochs / study.recipe["epochs"]): getattr(run.validation, study.objective)
            for run in trial.trainings
        }
        if trial.error:
            # Optuna ignores failed trials, and would go back to where they failed. This ranks them last.
            state, values = TrialState.PRUNED, {0: 0.0}
        elif not values:
            state = TrialState.RUNNING
        else:
            state = TrialState.COMPLETE if max(values) == 1000 else TrialState.PRUNED
        try:
            found.append(
                optuna.trial.create_trial(
                    state=state,
                    value=values[max(values)] if values else None,
                    params=trial.settings,
                    distributions=space,
                    intermediate_values=values,
                    user_attrs={"trial": trial.number, **({"error": trial.error} if trial.error else {})},
                )
            )
        except ValueError:
            continue
    return found
