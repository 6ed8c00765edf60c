"""Ridge regression on features. It scores candidates quickly, and gives a linear head its start."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

INTERCEPT = 1.0
"""The squared size of the constant feature that stands in for an intercept."""
DEVIATION_FLOOR = 0.1
"""Added to each feature's deviation, as a share of its group's mean, to keep near-constant ones small."""
MOST_ROWS = 4096
"""A regression on more rows takes this many of them, since its cost grows with their cube."""


def feature_scaling(
    features: Tensor, widths: Sequence[int], weights: Sequence[float] | None
) -> tuple[Tensor, Tensor]:
    """Return the centre and the scale that give rows of `features` a mean squared length of 1.

    With `weights`, each feature is standardised, and each group of `widths` gets its share of that length.
    """
    variance, centre = torch.var_mean(features[:MOST_ROWS], 0, correction=0)
    if weights is None:
        return centre, variance.sum().clamp_min(1e-12).rsqrt()
    scales = []
    for group, weight in zip(variance.split(list(widths)), weights, strict=True):
        scale = 1 / (group.sqrt() + DEVIATION_FLOOR * group.sqrt().mean() + 1e-12)
        scales.append(scale * (weight / sum(weights) / (group * scale**2).sum().clamp_min(1e-12)).sqrt())
    return centre, torch.cat(scales)


def ridge_layer(
    features: Tensor, labels: Tensor, classes: int, penalty: float, balanced: bool
) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of a linear layer, for centred features of about unit length."""
    features, labels = features[:MOST_ROWS], labels[:MOST_ROWS].to(features.device)
    factor, targets = _dual_problem(features @ features.T, labels, classes, penalty, balanced)
    coefficients = torch.cholesky_solve(targets, factor)
    return coefficients.T @ features, INTERCEPT * coefficients.sum(0)


def leave_group_out(
    gram: Tensor, labels: Tensor, groups: Tensor, classes: int, penalty: float, balanced: bool
) -> Tensor:
    """Return each row's logits from a regression that leaves its group out. One inverse gives them all.

    `gram` holds the products of all pairs of rows.
    """
    factor, targets = _dual_problem(gram, labels, classes, penalty, balanced)
    inverse = torch.cholesky_inverse(factor)
    coefficients, logits = inverse @ targets, targets.clone()
    order, sizes = groups.argsort(), groups.unique(return_counts=True)[1]
    for size in sizes.unique().tolist():  # The groups of one size are solved together.
        rows = order[(sizes == size).repeat_interleave(sizes)].view(-1, size)
        logits[rows] -= torch.linalg.solve(inverse[rows[:, :, None], rows[:, None, :]], coefficients[rows])
    return logits


def _dual_problem(
    gram: Tensor, labels: Tensor, classes: int, penalty: float, balanced: bool
) -> tuple[Tensor, Tensor]:
    """Return the Cholesky factor of the system, and its targets. With `balanced`, classes count equally."""
    multi_label = labels.ndim == 2
    targets = labels.float() if multi_label else nn.functional.one_hot(labels, classes + 1)[:, :-1].float()
    weights = torch.ones(len(labels), device=gram.device)
    if balanced and not multi_label:
        weights = 1 / (targets @ targets.sum(0)).clamp_min(1)
    system = gram + INTERCEPT + torch.diag(penalty * weights.mean() / weights)
    # The factor turns outputs that range from 0 to 1 into logits of about the right confidence.
    centred = (targets - 0.5) * 8 if multi_label else (targets - 1 / classes) * (4 + math.log(classes))
    return torch.linalg.cholesky_ex(system)[0], centred
