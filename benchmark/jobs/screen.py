"""Scoring combinations of backbones by cross-validated ridge regression, which is very quick."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from benchmark.jobs.context import JobContext
from benchmark.jobs.feature_files import read_features, read_info
from benchmark.jobs.job import RidgeScore
from benchmark.jobs.work import BackboneFeatures, Screen
from benchmark.metrics.calibration import fit_temperature
from benchmark.metrics.losses import BALANCED_OBJECTIVES, mean_loss
from benchmark.training.ridge import feature_scaling, leave_group_out

PENALTIES = (0.2, 0.05, 0.8)
GROWTHS = (1.0, 3.0)
"""How much more a feature counts than one of the group before it, which comes from an earlier layer."""
REFINED = 3
"""Every combination is scored with the first penalty and growth, and this many of the best with all."""


def screen(work: Screen, context: JobContext) -> list[RidgeScore]:
    """Return a score for each combination, the best first."""
    grams = [_gram_matrices(backbone, work, context) for backbone in work.backbones]
    widths = [read_info(context.path(backbone.train[0])).widths for backbone in work.backbones]

    labels, groups = torch.tensor(work.rows.labels), torch.tensor(work.groups)
    classes, balanced = work.backbones[0].model.task.classes, work.objective in BALANCED_OBJECTIVES

    def score(combination: tuple[int, ...], penalty: float, growth: float) -> RidgeScore:
        context.monitor.heartbeat()
        weights = [share for at in combination for share in _shares(widths[at], growth)]
        parts = [gram for at in combination for gram in grams[at]]
        gram = torch.zeros_like(parts[0])
        for part, weight in zip(parts, weights, strict=True):
            gram.add_(part, alpha=weight / len(combination))
        logits = leave_group_out(gram, labels, groups, classes, penalty, balanced).numpy()
        logits /= fit_temperature(work.target, logits, work.rows.labels)
        return RidgeScore(
            combination=combination,
            value=work.target.value(logits, work.rows.labels, work.objective),
            loss=mean_loss(work.target, logits, work.rows.labels, work.objective),
            penalty=penalty,
            weights=tuple(weights),
        )

    scores = sorted((score(each, PENALTIES[0], GROWTHS[0]) for each in work.combinations), key=_loss)
    for at, first in enumerate(scores[:REFINED]):
        others = [score(first.combination, *settings) for settings in list(product(PENALTIES, GROWTHS))[1:]]
        scores[at] = min(first, *others, key=_loss)
    return sorted(scores, key=_loss)


def _loss(score: RidgeScore) -> float:
    return score.loss


def _shares(widths: Sequence[int], growth: float) -> Sequence[float]:
    weights = growth ** np.arange(len(widths)) * widths
    return [round(float(weight), 4) for weight in weights / weights.sum()]


def _gram_matrices(backbone: BackboneFeatures, work: Screen, context: JobContext) -> list[Tensor]:
    """Return the products of all pairs of rows, for each group of standardised features."""
    paths = [context.path(file) for file in backbone.train]
    features = torch.from_numpy(read_features([paths], work.rows.indices)[0])
    grams = []
    for group in features.split(read_info(paths[0]).widths, 1):
        centre, scale = feature_scaling(group, [group.shape[1]], [1])
        scaled = (group - centre) * scale
        grams.append(scaled @ scaled.T)
    return grams
