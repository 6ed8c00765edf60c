"""From a model's outputs to its scores with their intervals, for the board and for `bench evaluate`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, get_args

import numpy as np

from benchmark.leaderboard.eval_set import EvalSet
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.stats.influence import Scorer
from benchmark.leaderboard.stats.uncertainty import Estimate, assumed_deviation, estimate
from benchmark.metrics.scores import Array, answer_scores
from benchmark.metrics.targets import Target
from benchmark.metrics.thresholds import decide
from benchmark.store.records import Objective, Scores

METRICS: tuple[Objective, ...] = get_args(Objective)
RATES = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on one test set."""

    metric: Objective
    means: dict[str, float | None]
    """Every field of `Scores`, as the mean over seeds."""
    estimates: dict[str, Estimate]
    """The metrics and rates that have an interval. `difference` tests two models' estimates as a pair."""
    as_given: float | None = None
    """The score with the twins counted too, if the test set has any."""

    def as_dict(self) -> dict[str, Any]:
        """Return the score keys of a leaderboard row. What was not measured is `None`."""
        values = dict.fromkeys([*Scores.model_fields, *RATES]) | self.means
        values |= {name: each.score for name, each in self.estimates.items()}
        intervals = {name: each.interval() for name, each in self.estimates.items()}

        def ends(name: str, prefix: str) -> dict[str, float | None]:
            low, high = intervals.get(name, (None, None))
            return {f"{prefix}_low": low, f"{prefix}_high": high}

        main = self.estimates.get(self.metric)
        keys = {
            "accuracy": values.pop("accuracy"),
            **ends("accuracy", "ci"),
            "metric": self.metric,
            "score": main.score if main else None,
            **ends(self.metric, "score"),
            "seed_deviation": main.deviation if main else None,
            "score_as_given": self.as_given,
        }
        for name, value in values.items():
            keys |= {name: value, **(ends(name, name) if name in METRICS + RATES else {})}
        return keys


def evaluate(
    eval_set: EvalSet,
    outputs: Outputs,
    metric: Objective,
    *,
    intervals: Collection[Objective] = METRICS,
    positive: Sequence[str] | None = None,
    known: Sequence[Scores] = (),
) -> Evaluation:
    """Score a model's outputs, with an interval for `metric` and for each of `intervals`.

    `positive` replaces the decision's positive classes for ROC AUC and average precision. `known` holds each
    seed's scores if they were already computed on exactly these images.
    """
    if positive is None:
        positive = outputs.decision.positive if outputs.decision else ()
    estimates: dict[str, Estimate] = _estimates(eval_set, outputs, {metric, *intervals}, positive)
    if outputs.logits and outputs.decision and outputs.decision.positive:
        estimates |= _rates(eval_set, outputs)
    scores = [each.model_dump() for each in known] or _scores(eval_set, outputs, positive)
    means = {
        name: None if any(each[name] is None for each in scores) else fmean(each[name] for each in scores)
        for name in scores[0]
    }
    whole = _estimates(eval_set.as_given, outputs, [metric], positive) if eval_set.record.twins else {}
    return Evaluation(metric, means, estimates, whole[metric].score if whole else None)


def answers(eval_set: EvalSet, outputs: Outputs) -> Array:
    """Return each seed's answers for the ranked images, in the form of `eval_set.labels`.

    The labels of multi-label data are given at the decision's thresholds.
    """
    if eval_set.multi_label:
        found = (decided(outputs, logits, Target(multi_label=True)) for logits in outputs.logits)
        return np.array([eval_set.aligned(each, outputs.classes, missing=False) for each in found])
    top = np.array(outputs.top or [logits.argmax(axis=1) for logits in outputs.logits])
    return np.asarray(eval_set.indexes(outputs.classes)[top[:, eval_set.ranked]])


def yes_answers(eval_set: EvalSet, outputs: Outputs) -> Array:
    """Return whether each ranked image is called positive by the first seed, which has the threshold."""
    assert outputs.decision
    target = Target.named(outputs.classes, outputs.decision.positive, eval_set.multi_label)
    return np.asarray(decided(outputs, outputs.logits[0], target)[eval_set.ranked])


def _estimates(
    eval_set: EvalSet, outputs: Outputs, metrics: Collection[Objective], positive: Sequence[str]
) -> dict[str, Estimate]:
    answered = answers(eval_set, outputs)
    deviation, folds = assumed_deviation(len(answered), outputs.probe), len(set(outputs.folds)) or 1
    found: dict[str, Estimate] = {}
    for metric in metrics:
        scorer = eval_set.scorer(metric, positive)
        if not scorer.needs_logits:
            found[metric] = estimate(scorer, answered, deviation, folds)
        elif outputs.logits and scorer.is_defined:
            logits = [eval_set.aligned(each, outputs.classes) for each in outputs.logits]
            found[metric] = estimate(scorer, logits, deviation, folds)
    return found


def _rates(eval_set: EvalSet, outputs: Outputs) -> dict[str, Estimate]:
    """Estimate the sensitivity and specificity of the deployed model."""
    assert outputs.decision
    positive, said = outputs.decision.positive, yes_answers(eval_set, outputs)
    truth, folds = eval_set.target(positive).is_positive(eval_set.labels), len(set(outputs.folds)) or 1
    return {
        name: estimate(Scorer(truth[kind], eval_set.groups[kind], "accuracy"), [said[kind]], 0, folds)
        for name, kind in zip(RATES, (truth, ~truth), strict=True)
        if kind.any()
    }


def decided(outputs: Outputs, logits: Array, target: Target) -> Array:
    """Apply the decision's thresholds if they are for this target, and under cross-validation each fold's."""
    probabilities, decision = target.probabilities(logits), outputs.decision
    if not decision or bool(decision.positive) != bool(target.positive):
        return decide(target, probabilities, ())
    said, folds = decide(target, probabilities, decision.thresholds), np.array(outputs.folds)
    for fold, thresholds in enumerate(decision.fold_thresholds if len(folds) else ()):
        said[folds == fold] = decide(target, probabilities[folds == fold], thresholds)
    return said


def _scores(eval_set: EvalSet, outputs: Outputs, positive: Sequence[str]) -> list[dict[str, Any]]:
    """Compute each seed's scores, or without logits those that need only the answers."""
    found: list[dict[str, Any]] = [
        answer_scores(eval_set.labels, each) for each in answers(eval_set, outputs)
    ]
    if not outputs.logits:
        return found
    if eval_set.multi_label:
        target, labels = eval_set.target(positive), eval_set.labels
        logits = (eval_set.aligned(each, outputs.classes) for each in outputs.logits)
    else:
        # Top-k and log loss are in terms of the model's own classes.
        own = list(dict.fromkeys([*outputs.classes, *eval_set.classes]))
        target, labels = (
            Target.named(outputs.classes, positive),
            eval_set.indexes(own).argsort()[eval_set.labels],
        )
        logits = (each[eval_set.ranked] for each in outputs.logits)
    return [target.score(each, labels).model_dump() | seed for each, seed in zip(logits, found, strict=True)]
