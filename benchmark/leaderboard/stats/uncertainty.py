"""Intervals, paired tests and ranks, as `docs/statistics.md` explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

from benchmark.leaderboard.stats.influence import Array, Sample

ALPHA = 0.05
MINIMUM_SEED_DEVIATION = 0.005
FEW_SEEDS = 5
"""With fewer seeds than this, the minimum deviation applies."""


@dataclass(frozen=True)
class Estimate:
    """A mean score over seeds, with what is needed to tell how far off it may be."""

    score: float
    deviation: float | None
    """Between the seeds' scores, as measured; `None` for one seed."""
    influence: Array
    """Of each unit of the test set on `score`."""
    grain: float
    seed_variance: float
    """What the choice of seeds adds to the variance of `score`."""
    seed_doubt: float
    """The square of the measured part of `seed_variance`, over its degrees of freedom."""

    def interval(self) -> tuple[float, float]:
        """Agresti and Coull's: two right and two wrong units are added, so 100% is not taken as certain."""
        grain, total = self.grain, 1 + 4 * self.grain
        centre = (self.score + 2 * grain) / total
        added = 2 * grain**2 * (centre**2 + (1 - centre) ** 2) + grain * (self.score - centre) ** 2
        test_variance = (_squares(self.influence) + added) / total**2
        freedom = _freedom(test_variance, grain, self.seed_variance, self.seed_doubt)
        reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * sqrt(test_variance + self.seed_variance)
        return max(0.0, min(self.score, centre - reach)), min(1.0, max(self.score, centre + reach))


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float


def minimum_deviation(score: float) -> float:
    """It shrinks above 90% and below 10%, where scores have less room to vary."""
    return MINIMUM_SEED_DEVIATION * min(1.0, sqrt(max(0.0, score * (1 - score)) / 0.09))


def estimate(sample: Sample, predicted: Array) -> Estimate:
    """`predicted` is seeds × images."""
    scores, influences = sample.influences(predicted)
    seeds, score, influence = len(scores), float(scores.mean()), influences.mean(axis=0)
    spread = measured = 0.0
    if seeds > 1:
        spread = float(scores.var(ddof=1))
        # Seeds that disagree on single images already widen `influence`: that part must not count twice.
        scatter = (_squares(influences) - seeds * _squares(influence)) / (seeds - 1)
        measured = max(0.0, spread - scatter)
    assumed = minimum_deviation(score) ** 2 if seeds < FEW_SEEDS else 0.0
    return Estimate(
        score=score,
        deviation=sqrt(spread) if seeds > 1 else None,
        influence=influence.astype(np.float32),
        grain=sample.grain,
        seed_variance=max(measured, assumed) / seeds,
        seed_doubt=(measured / seeds) ** 2 / max(seeds - 1, 1),
    )


def difference(first: Estimate, second: Estimate) -> Difference:
    """`first` less `second`, which were scored on the same sample."""
    value, error, freedom = (float(part[0]) for part in _pairs([first, second]))
    reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(freedom, -abs(value) / error))
    return Difference(value, max(-1.0, value - reach), min(1.0, value + reach), p)


def holm(p: Array) -> Array:
    """P-values adjusted so that the chance of any false finding among them is at most the level used."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def ranks(estimates: Sequence[Estimate]) -> list[int]:
    """For each estimate, 1 plus the number that are significantly better."""
    if len(estimates) < 2:
        return [1] * len(estimates)
    values, errors, freedom = _pairs(estimates)
    significant = holm(2 * stdtr(freedom, -np.abs(values) / errors)) < ALPHA
    first, second = np.triu_indices(len(estimates), 1)
    beaten = np.where(values > 0, second, first)[significant]
    return [1 + int(count) for count in np.bincount(beaten, minlength=len(estimates))]


def _pairs(estimates: Sequence[Estimate]) -> tuple[Array, Array, Array]:
    """The difference, its standard error and its degrees of freedom, for each pair in `triu_indices`."""
    first, second = np.triu_indices(len(estimates), 1)
    influences = np.stack([each.influence for each in estimates])
    products = (influences @ influences.T).astype(np.float64)
    scores, variances, doubts = np.array([(e.score, e.seed_variance, e.seed_doubt) for e in estimates]).T
    grain, own = estimates[0].grain, products.diagonal()
    # One made-up disagreement each way keeps a handful of real ones from looking decisive.
    test_variance = (own[first] + own[second] - 2 * products[first, second]).clip(min=0) + 2 * grain**2
    seed_variance = variances[first] + variances[second]
    freedom = _freedom(test_variance, grain, seed_variance, doubts[first] + doubts[second])
    return scores[first] - scores[second], np.sqrt(test_variance + seed_variance), freedom


def _squares(values: Array) -> float:
    # A dot product would wake BLAS's threads, which takes milliseconds while a training has the cores.
    return float(np.einsum("i,i", values.ravel(), values.ravel()))


def _freedom(test: Array | float, grain: float, seed: Array | float, seed_doubt: Array | float) -> Array:
    """Welch and Satterthwaite's degrees of freedom for a sum of test variance and seed variance."""
    return np.asarray((test + seed) ** 2 / (test**2 / max(1 / grain - 1, 1) + seed_doubt))
