"""Optuna's side of a search: studies rebuilt from our records, and the settings that they suggest."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from benchmark.search.halving import trial_state
from benchmark.store.keys import key_of
from benchmark.store.records import Settings, Study, Trial

optuna.logging.set_verbosity(optuna.logging.ERROR)

OPTUNA_STATES = {
    "waiting": TrialState.RUNNING,
    "failed": TrialState.PRUNED,
    "pruned": TrialState.PRUNED,
    "complete": TrialState.COMPLETE,
}
RANDOM_TRIALS = 8
RESAMPLES = 200
"""If this many draws give no untried settings, the space counts as used up."""


def distributions(space: Mapping[str, Mapping[str, Any]]) -> dict[str, BaseDistribution]:
    def one(dimension: Mapping[str, Any]) -> BaseDistribution:
        if dimension.get("choices") is not None:
            return CategoricalDistribution(dimension["choices"])
        low, high, log = dimension["low"], dimension["high"], dimension.get("log", False)
        kind = IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
        return kind(low, high, log=log)

    return {name: one(dimension) for name, dimension in space.items()}


def suggest_settings(
    study: Study, trials: Iterable[Trial], number: int, tried: Container[str] = ()
) -> Settings | None:
    """Return settings for trial `number` whose key is not in `tried`, or `None` if there are none left."""
    seed = int(np.random.SeedSequence([study.seed, number]).generate_state(1)[0])
    rebuilt = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    )
    rebuilt.add_trials(as_optuna_trials(study, trials))
    space = distributions(study.space)
    for attempt in range(RESAMPLES):
        if key_of(settings := _with_rate_scaled(study, rebuilt.ask(space).params, 1)) not in tried:
            return settings
        if attempt == 0:
            rebuilt.sampler = optuna.samplers.RandomSampler(seed=seed)
    return None


def as_optuna_trials(study: Study, trials: Iterable[Trial]) -> list[FrozenTrial]:
    """Return the trials as Optuna should see them. Any outside the space, as trial 0 may be, are left out."""
    space, found = distributions(study.space), []
    for trial in trials:
        # TPE ranks pruned trials by last step, then by value. A step here is a thousandth of the length.
        values = {
            round(1000 * run.epochs / study.recipe["epochs"]): getattr(run.validation, study.objective)
            for run in trial.trainings
        }
        state = OPTUNA_STATES[trial_state(trial, study.recipe["epochs"])]
        if trial.error:  # Optuna ignores failed trials, and would go back to where they failed.
            values = {0: 0.0}
        try:
            found.append(
                optuna.trial.create_trial(
                    state=state,
                    value=values[max(values)] if values else None,
                    params=_with_rate_scaled(study, trial.settings, -1),
                    distributions=space,
                    intermediate_values=values,
                    user_attrs={"trial": trial.number, **({"error": trial.error} if trial.error else {})},
                )
            )
        except ValueError:
            continue
    return found


def _with_rate_scaled(study: Study, settings: Settings, power: int) -> Settings:
    """Convert `lr` from the range that Optuna searches to the optimiser's own, or with -1, back."""
    factor = study.rate_factors.get(settings.get("optimiser", ""))
    return settings | {"lr": settings["lr"] * factor**power} if factor else settings
