"""How much each searched setting mattered."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from benchmark.store.records import Settings, Study, Trial

FEWEST_TRIALS = 8
BEST_SHARE = 0.25
"""Optuna's own tenth would be two trials of a default search."""


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]
    """By setting; they add up to 1."""
    trials: int
    epochs: float


def importance(study: Study, trials: Sequence[Trial]) -> Importance | None:
    """PED-ANOVA, or `None` if the trials cannot tell.

    Scores after different lengths of training are not comparable, and few trials run in full, so this
    uses the length that the most trials share.
    """
    space = {name: each for name, bounds in study.space.items() if not (each := _range(bounds)).single()}
    by_length = defaultdict(list)
    for trial in trials:
        if (point := _point(study, trial.settings, list(space))) is not None:
            for training in trial.trainings:
                if training.validation:
                    by_length[training.epochs].append((point, getattr(training.validation, study.objective)))
    epochs = max(by_length, key=lambda length: (len(by_length[length]), length), default=0)
    scored = by_length[epochs]
    if not space or len(scored) < FEWEST_TRIALS or len({value for _, value in scored}) < 2:
        return None
    # Late, because it takes a second to import scikit-learn for an evaluator that is not used.
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    rebuilt = optuna.create_study(direction="maximize")
    rebuilt.add_trials(optuna.create_trial(params=p, distributions=space, value=value) for p, value in scored)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        evaluator = PedAnovaImportanceEvaluator(target_quantile=BEST_SHARE)
        shares = get_param_importances(rebuilt, evaluator=evaluator)
    return Importance({name: float(share) for name, share in shares.items()}, len(scored), epochs)


def _range(bounds: dict[str, Any]) -> BaseDistribution:
    if "choices" in bounds:
        # By position, since a choice may be a list, which Optuna does not take.
        return CategoricalDistribution(range(len(bounds["choices"])))
    return FloatDistribution(bounds["low"], bounds["high"], log=bounds.get("log", False))


def _point(study: Study, settings: Settings, names: list[str]) -> dict[str, Any] | None:
    """`None` for settings outside the space, as the default recipe's may be."""
    point: dict[str, Any] = {}
    for name in names:
        bounds, value = study.space[name], settings.get(name)
        if "choices" in bounds and value in bounds["choices"]:
            point[name] = bounds["choices"].index(value)
        elif "low" in bounds and isinstance(value, int | float) and bounds["low"] <= value <= bounds["high"]:
            point[name] = float(value)
        else:
            return None
    return point
