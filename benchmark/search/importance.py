"""How much each searched setting mattered."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import optuna

from benchmark.search.studies import as_optuna_trials, distributions
from benchmark.store.records import Study, Trial

FEWEST_TRIALS = 6
BEST_SHARE = 0.25
"""The share of trials that count as good. Optuna's default, a tenth, would be only two of twenty."""


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]
    """Each setting's share of the importance. The shares add up to 1."""
    trials: int
    epochs: float


def importance(study: Study, trials: Sequence[Trial]) -> Importance | None:
    """Estimate the importances by PED-ANOVA, or return `None` if there are too few trials.

    Scores after different lengths of training are not comparable, and few trials run in full, so this
    uses the length that the most trials share.
    """
    space = {name: each for name, each in distributions(study.space).items() if not each.single()}
    inside = {each.user_attrs["trial"]: each.params for each in as_optuna_trials(study, trials)}
    by_length = defaultdict(list)
    for trial in trials:
        for training in trial.trainings if trial.number in inside else []:
            point = {name: inside[trial.number][name] for name in space}
            by_length[training.epochs].append((point, getattr(training.validation, study.objective)))
    epochs = max(by_length, key=lambda length: (len(by_length[length]), length), default=0)
    scored = by_length[epochs]
    if not space or len(scored) < FEWEST_TRIALS or len({value for _, value in scored}) < 2:
        return None
    # Late, because it takes a second to import scikit-learn for an evaluator that is not used.
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    rebuilt = optuna.create_study(direction="maximize")
    rebuilt.add_trials(optuna.create_trial(params=p, distributions=space, value=value) for p, value in scored)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        evaluator = PedAnovaImportanceEvaluator(target_quantile=BEST_SHARE)
        shares = get_param_importances(rebuilt, evaluator=evaluator)
    return Importance({name: float(share) for name, share in shares.items()}, len(scored), epochs)
