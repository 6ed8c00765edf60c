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


def ridge_coefficients(gram: Tensor, labels: Tensor, classes: int, penalty: float, balanced: bool) -> Tensor:
    """Solve the regression in its dual form. `ridge_logits` turns the coefficients into predictions.

    With `balanced`, every class counts equally, however many rows it has.
    """
    multi_label = labels.ndim == 2
    targets = labels.float() if multi_label else nn.functional.one_hot(labels, classes + 1)[:, :-1].float()
    weights = torch.ones(len(labels), device=gram.device)
    if balanced and not multi_label:
        weights = 1 / (targets @ targets.sum(0)).clamp_min(1)
    system = gram + INTERCEPT + torch.diag(penalty * weights.mean() / weights)
    # The factor turns outputs that range from 0 to 1 into logits of about the right confidence.
    centred = (targets - 0.5) * 8 if multi_label else (targets - 1 / classes) * (4 + math.log(classes))
    return torch.cholesky_solve(centred, torch.linalg.cholesky_ex(system)[0])


def ridge_logits(gram: Tensor, coefficients: Tensor) -> Tensor:
    """`gram` holds the products of new rows with the rows that the coefficients were fitted on."""
    return (gram + INTERCEPT) @ coefficients


def ridge_layer(
    features: Tensor, labels: Tensor, classes: int, penalty: float, balanced: bool
) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of a linear layer, for centred features of about unit length."""
    features, labels = features[:MOST_ROWS], labels[:MOST_ROWS].to(features.device)
    coefficients = ridge_coefficients(features @ features.T, labels, classes, penalty, balanced)
    return coefficients.T @ features, INTERCEPT * coefficients.sum(0)
