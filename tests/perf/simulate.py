"""Check the leaderboard's statistics on simulated models whose true scores are known.

    python -m tests.perf.simulate [--boards N] [--only coverage|ranks|metrics|folds]

A model gets an image right if skill + seed effect + ease of the image + noise is positive. The ease is shared
by all models and the noise is partly the model's own and partly the seed's, so errors overlap as those of
real networks do. Every board draws a new test set and new seeds. Exits 1 if a target is missed.
"""

import argparse
import sys
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtri

from benchmark.leaderboard.stats.influence import Scorer
from benchmark.leaderboard.stats.uncertainty import (
    ALPHA,
    Estimate,
    assumed_deviation,
    difference,
    estimate,
    ranks,
)
from benchmark.metrics.targets import Target
from benchmark.store.records import Objective

EASE, MODEL, NOISE = np.sqrt([0.75, 0.08, 0.17], dtype=np.float32)
SEEDS = (1, 2, 3, 10)
MISSED: list[float] = []


@dataclass(frozen=True)
class World:
    """`deviation` is that of the true accuracy between seeds. A mistake names the next class."""

    images: int
    seeds: int
    accuracy: float = 0.8
    deviation: float = 0.005
    group: int = 1
    metric: Objective = "accuracy"
    shares: tuple[float, ...] = (0.1,) * 10
    probe: bool = False

    def truth(self) -> float:
        if self.metric != "macro_f1":
            return self.accuracy
        shares = np.array(self.shares)
        claimed = shares * self.accuracy + np.roll(shares, 1) * (1 - self.accuracy)
        return float(np.mean(2 * shares * self.accuracy / (shares + claimed)))

    def sample(self) -> Scorer:
        units = np.round(np.array(self.shares) * self.images / self.group).astype(int)
        labels = np.repeat(np.arange(len(units)), units * self.group)
        return Scorer(labels, np.arange(len(labels)) // self.group, self.metric)

    def board(self, sample: Scorer, gains: list[float], random: np.random.Generator) -> list[Estimate]:
        """One model for each of `gains`, that much more accurate than `accuracy`."""
        labels = sample.labels
        mistaken = (labels + 1) % len(self.shares)
        ease = EASE * random.standard_normal(len(labels) // self.group, np.float32)[sample.groups]
        estimates = []
        for gain in gains:
            accuracies = self.accuracy + gain + self.deviation * random.standard_normal((self.seeds, 1))
            noise = random.standard_normal((self.seeds + 1, len(labels)), np.float32)
            right = ease + MODEL * noise[0] + NOISE * noise[1:] > -ndtri(accuracies.clip(0, 1))
            assumed = assumed_deviation(self.seeds, self.probe)
            estimates.append(estimate(sample, np.where(right, labels, mistaken), assumed))
        return estimates


def coverage(world: World, boards: int, seed: int = 0) -> tuple[float, float]:
    """The share of intervals that hold the truth; and their width over that of one who knows the spread."""
    random, sample = np.random.default_rng(seed), world.sample()
    estimates = (world.board(sample, [0], random)[0] for _ in range(boards))
    score, low, high = np.array([(each.score, *each.interval()) for each in estimates]).T
    covered = (low <= world.truth()) & (world.truth() <= high)
    return covered.mean(), (high - low).mean() / (2 * 1.96 * score.std())


def separated(world: World, gains: list[float], boards: int, seed: int = 0) -> float:
    """The share of boards on which equal models get different ranks; or, with a gain, on which the first
    model is ranked above the second."""
    random, sample = np.random.default_rng(seed), world.sample()
    found = np.array([ranks(world.board(sample, gains, random)) for _ in range(boards)])
    return np.mean(found[:, 0] < found[:, 1] if any(gains) else found.max(axis=1) > 1)


def metric_coverage(
    metric: Objective, images: int, shares: list[float], separation: float, boards: int
) -> tuple[float, float, float]:
    """The coverage and relative width for labels that occur with these `shares`, each on its own, and the
    share of boards that separate two equal models. One share makes a yes-or-no question."""
    random, target = np.random.default_rng(0), Target(True, (0,) * (len(shares) == 1))
    many = random.random((300_000, len(shares))) < shares
    truth = target.value(separation * (many - 0.5) + random.standard_normal(many.shape), many, metric)
    found = []
    while len(found) < boards:
        labels = random.random((images, len(shares))) < shares
        scorer = Scorer(labels, np.arange(images), metric, target)
        if scorer.is_defined:
            common, *own = random.standard_normal((3, *labels.shape))
            both = [separation * (labels - 0.5) + 0.8 * common + 0.6 * noise for noise in own]
            a, b = (estimate(scorer, [x if scorer.needs_logits else x >= 0], deviation=0) for x in both)
            found.append((a.score, *a.interval(), difference(a, b).p < ALPHA))
    score, low, high, apart = np.array(found).T
    return (
        np.mean((low <= truth) & (truth <= high)),
        (high - low).mean() / (2 * 1.96 * score.std()),
        apart.mean(),
    )


def fit_ridge(features: np.ndarray, labels: np.ndarray):
    weights = np.linalg.solve(
        features.T @ features + 10 * np.eye(features.shape[1]), features.T @ np.eye(3)[labels]
    )
    return lambda new: (new @ weights).argmax(axis=1)


def fit_neighbour(features: np.ndarray, labels: np.ndarray):
    """One nearest neighbour: as unstable as a classifier gets, and so the hard case for cross-validation."""
    return lambda new: labels[(new @ features.T - (features**2).sum(axis=1) / 2).argmax(axis=1)]


def fold_coverage(
    fit, images: int, dimensions: int, boards: int, folds: int = 5
) -> tuple[float, float, float]:
    """Cross-validate models that are really fitted, on three overlapping Gaussian classes.

    Returns how often the interval holds the true accuracy of the folds' models, how often it holds that of
    the model trained on everything, and its width over that of the interval from one fold alone.
    """
    random, found = np.random.default_rng(0), []

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        labels = random.integers(0, 3, count)
        return random.standard_normal((count, dimensions), np.float32) + 2.3 * np.eye(
            3, dimensions, dtype=np.float32
        )[labels], labels

    for _ in range(boards):
        (features, labels), (new, new_labels) = draw(images), draw(5000)
        fold, predicted, truths = np.arange(images) % folds, np.empty(images, int), []
        for number in range(folds):
            model, part = fit(features[fold != number], labels[fold != number]), slice(number, None, folds)
            predicted[part] = model(features[part])
            truths.append(np.mean(model(new[part]) == new_labels[part]))
        deployed = np.mean(fit(features, labels)(new) == new_labels)
        whole = Scorer(labels, np.arange(images), "accuracy")
        low, high = estimate(whole, [predicted], deviation=0, folds=folds).interval()
        split = estimate(Scorer(labels[part], np.arange(images)[part], "accuracy"), [predicted[part]], 0)
        found.append(
            (low <= np.mean(truths) <= high, low <= deployed <= high, high - low, np.ptp(split.interval()))
        )
    of_folds, of_deployed, width, split_width = np.mean(found, axis=0)
    return of_folds, of_deployed, width / split_width


def line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def checked(figure: float, good: bool) -> str:
    MISSED.extend([figure] * (not good))
    return f"{100 * figure:.1f}{'' if good else ' MISSED'}"


def print_coverage(boards: int) -> None:
    def covers(name: str, images: int, target: float = 0.93, **world: object) -> None:
        results = [coverage(World(images, seeds, **world), boards) for seeds in SEEDS]
        line(
            name,
            f"{images:,}",
            *(f"{checked(share, share >= target)} ({width:.2f})" for share, width in results),
        )

    print(f"Coverage in %, with the relative width, at {SEEDS} seeds")
    for (accuracy, deviation), images in product([(0.6, 0.005), (0.9, 0.003), (0.99, 0.001)], (200, 10_000)):
        covers(f"{accuracy:.0%} ± {100 * deviation:g}", images, accuracy=accuracy, deviation=deviation)
    covers("80% ± 0.5, groups of 10", 1000, group=10)
    for metric in ("balanced_accuracy", "macro_f1"):
        covers(f"80% ± 0.5, {metric}, 35:1", 200, metric=metric, shares=(0.7, 0.2, 0.08, 0.02))
    for images in (1000, 10_000):
        covers("80% ± 1.5", images, target=0.91, deviation=0.015)


def print_ranks(boards: int) -> None:
    print(f"Boards in % that separate equal models, at {SEEDS} seeds")
    for deviation, models, images in product((0.005, 0.015), (2, 5), (1000, 10_000)):
        worlds = [World(images, seeds, deviation=deviation) for seeds in SEEDS]
        shares = [separated(world, [0] * models, boards) for world in worlds]
        # With three seeds, a deviation of 1.5 is outside the assumptions. That shows among several models.
        limit = 1 if (deviation, models) == (0.015, 5) else 0.06
        line(
            f"{100 * deviation:g}",
            models,
            f"{images:,}",
            *(checked(share, share <= limit) for share in shares),
        )
    print("Boards in % that find a gap on 10,000 images")
    for probe, gap, models in ((False, 0.03, 2), (False, 0.03, 5), (False, 0.06, 2), (True, 0.03, 2)):
        worlds = [World(10_000, seeds, probe=probe) for seeds in SEEDS]
        shares = [separated(world, [gap] + [0] * (models - 1), boards // 4) for world in worlds]
        line("Probes" if probe else "Networks", f"{100 * gap:g}", models, *(f"{100 * s:.1f}" for s in shares))


def print_metrics(boards: int) -> None:
    print("Coverage in % with the relative width, and boards in % that separate equal models")
    cases = [(150, [0.2]), (1000, [0.05]), (400, [0.4, 0.3, 0.2, 0.1, 0.05])]
    for metric, (images, shares) in product(("auc", "average_precision", "macro_f1"), cases):
        if metric != "macro_f1" or len(shares) > 1:
            found = [metric_coverage(metric, images, shares, separation, boards) for separation in (1.5, 3)]
            cells = (f"{checked(c, c >= 0.93)} ({w:.2f}) | {checked(a, a <= 0.06)}" for c, w, a in found)
            line(metric, f"{images:,}", shares, *cells)


def print_folds(boards: int) -> None:
    print("Five folds: coverage in % of the folds' models and of the deployed one, and the relative width")
    for (fit, dimensions), images in product(
        [(fit_ridge, 10), (fit_ridge, 50), (fit_neighbour, 10)], (200, 780)
    ):
        of_folds, of_deployed, width = fold_coverage(fit, images, dimensions, boards)
        covered = checked(of_folds, of_folds >= 0.93 and width <= 0.6)
        line(fit.__name__, dimensions, images, covered, f"{100 * of_deployed:.1f}", f"{width:.2f}")


def main() -> int:
    parts = {"coverage": print_coverage, "ranks": print_ranks, "metrics": print_metrics, "folds": print_folds}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boards", type=int, default=2000, help="for each figure")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](options.boards)
    return int(bool(MISSED))


if __name__ == "__main__":
    sys.exit(main())
