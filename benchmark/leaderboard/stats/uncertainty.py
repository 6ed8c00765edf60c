"""Intervals, paired tests and ranks, as `docs/statistics.md` explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

from benchmark.leaderboard.stats.influence import Scorer
from benchmark.metrics.scores import Array

ALPHA = 0.05
ASSUMED_DEVIATIONS = {1: 0.015, 2: 0.012, 3: 0.005, 4: 0.005}
"""By the number of seeds, the least deviation between a network's seeds. Few seeds can agree by chance."""
PROBE_DEVIATION = 0.005
"""The most that is assumed of a head on frozen features, whose training depends little on the seed."""
FOLD_VARIANCE = 1.2
"""Cross-validation's folds share training images, so its variance is taken to be this much larger."""


@dataclass(frozen=True)
class Estimate:
    """A mean score over seeds, with what is needed to tell how far off it may be."""

    score: float
    scores: list[float]
    """Each seed's score."""
    deviation: float | None
    """The measured standard deviation of the seeds' scores, or `None` for one seed."""
    influence: Array
    """The influence of each unit of the test set on `score`."""
    unit_share: float
    """A typical unit's share of the score. Its inverse is the effective number of units."""
    step: float
    """How far the score moves when a typical unit goes from right to wrong."""
    seed_variance: float
    """What the choice of seeds adds to the variance of `score`."""
    seed_doubt: float
    """The square of the measured part of `seed_variance`, over its degrees of freedom."""

    def interval(self) -> tuple[float, float]:
        """Return the 95% interval.

        As Agresti and Coull do, it adds two right and two wrong units, so that 100% is not taken as certain.
        """
        step, total = self.step, 1 + 4 * self.step
        centre = (self.score + 2 * step) / total
        added = 2 * step**2 * (centre**2 + (1 - centre) ** 2) + step * (self.score - centre) ** 2
        test_variance = (_squares(self.influence) + added) / total**2
        freedom = _freedom(test_variance, self.unit_share, self.seed_variance, self.seed_doubt)
        reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * sqrt(test_variance + self.seed_variance)
        return max(0.0, min(self.score, centre - reach)), min(1.0, max(self.score, centre + reach))


@dataclass(frozen=True)
class Difference:
    """One score less another, with its 95% interval, two-sided p-value and standard error."""

    value: float
    low: float
    high: float
    p: float
    error: float


def assumed_deviation(seeds: int, probe: bool = False) -> float:
    """Return the least deviation between seeds that is assumed for a score between 10% and 90%."""
    deviation = ASSUMED_DEVIATIONS.get(seeds, 0.0)
    return min(deviation, PROBE_DEVIATION) if probe else deviation


def estimate(
    scorer: Scorer, outputs: Sequence[Array] | Array, deviation: float | None = None, folds: int = 1
) -> Estimate:
    """Return the mean score of each seed's outputs.

    `deviation` is the least deviation between seeds to assume, by default that of a network. With several
    `folds`, each seed's outputs are pooled from that many cross-validated trainings.
    """
    scores, influences = scorer.influences(outputs)
    seeds, score, influence = len(scores), float(scores.mean()), influences.mean(axis=0)
    spread = measured = 0.0
    if seeds > 1:
        spread = float(scores.var(ddof=1))
        # Seeds that disagree on single images already widen `influence`: that part must not count twice.
        scatter = (_squares(influences) - seeds * _squares(influence)) / (seeds - 1)
        measured = max(0.0, spread - scatter)
    # Above 90% and below 10%, scores have less room to vary.
    room = min(1.0, max(0.0, score * (1 - score)) / 0.09)
    assumed = (assumed_deviation(seeds) if deviation is None else deviation) ** 2 * room / folds
    return Estimate(
        score=score,
        scores=scores.tolist(),
        deviation=sqrt(spread) if seeds > 1 else None,
        influence=(influence * sqrt(FOLD_VARIANCE if folds > 1 else 1)).astype(np.float32),
        unit_share=scorer.unit_share,
        # A misplaced image still beats about half of those that it should.
        step=scorer.unit_share / (2 if scorer.metric == "auc" else 1),
        seed_variance=max(measured, assumed) / seeds,
        seed_doubt=(measured / seeds) ** 2 / max(seeds - 1, 1),
    )


def difference(first: Estimate, second: Estimate) -> Difference:
    """Return the paired test of `first` less `second`, which were scored on the same images."""
    value, error, freedom = (float(part[0]) for part in _pairs([first, second]))
    reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(freedom, -abs(value) / error))
    return Difference(value, max(-1.0, value - reach), min(1.0, value + reach), p, error)


def holm(p: Array) -> Array:
    """Return p-values adjusted so that the chance of any false finding is at most the level used."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def ranks(estimates: Sequence[Estimate]) -> list[int]:
    """Return, for each estimate, 1 plus the number that are significantly better."""
    if len(estimates) < 2:
        return [1] * len(estimates)
    values, errors, freedom = _pairs(estimates)
    significant = holm(2 * stdtr(freedom, -np.abs(values) / errors)) < ALPHA
    first, second = np.triu_indices(len(estimates), 1)
    beaten = np.where(values > 0, second, first)[significant]
    return [1 + int(count) for count in np.bincount(beaten, minlength=len(estimates))]


def _pairs(estimates: Sequence[Estimate]) -> tuple[Array, Array, Array]:
    """Return the difference, standard error and degrees of freedom of each pair in `triu_indices`."""
    first, second = np.triu_indices(len(estimates), 1)
    influences = np.stack([each.influence for each in estimates])
    products = (influences @ influences.T).astype(np.float64)
    scores, variances, doubts = np.array([(e.score, e.seed_variance, e.seed_doubt) for e in estimates]).T
    unit_share, step, own = estimates[0].unit_share, estimates[0].step, products.diagonal()
    # One made-up disagreement each way keeps a handful of real ones from looking decisive.
    test_variance = (own[first] + own[second] - 2 * products[first, second]).clip(min=0) + 2 * step**2
    seed_variance = variances[first] + variances[second]
    freedom = _freedom(test_variance, unit_share, seed_variance, doubts[first] + doubts[second])
    return scores[first] - scores[second], np.sqrt(test_variance + seed_variance), freedom


def _squares(values: Array) -> float:
    # A dot product would wake BLAS's threads, which takes milliseconds while a training has the cores.
    return float(np.einsum("i,i", values.ravel(), values.ravel()))


def _freedom(test: Array | float, unit_share: float, seed: Array | float, seed_doubt: Array | float) -> Array:
    """Return Welch and Satterthwaite's degrees of freedom for a sum of test variance and seed variance."""
    return np.asarray((test + seed) ** 2 / (test**2 / max(1 / unit_share - 1, 1) + seed_doubt))
