"""Check the leaderboard's statistics on simulated models whose true scores are known.

    python -m tests.perf.simulate [--boards N]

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
from benchmark.leaderboard.stats.uncertainty import Estimate, estimate, ranks
from benchmark.store.records import Objective

EASE, MODEL, NOISE = np.sqrt([0.75, 0.08, 0.17], dtype=np.float32)
SEEDS = (1, 3, 10)
IMAGES = (200, 1_000, 10_000)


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
            estimates.append(estimate(sample, np.where(right, labels, mistaken)))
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boards", type=int, default=2000, help="for each figure")
    boards, missed = parser.parse_args().boards, []

    def line(name: str, figures: list[str]) -> None:
        print(f"| {name} | {' | '.join(figures)} |", flush=True)

    def checked(figure: float, good: bool) -> str:
        missed.extend([figure] * (not good))
        return f"{100 * figure:.1f}{'' if good else ' MISSED'}"

    def covers(name: str, target: float = 0.93, **world: object) -> None:
        results = [coverage(World(seeds=seeds, **world), boards) for seeds in SEEDS]
        line(name, [f"{checked(share, share >= target)} ({width:.2f})" for share, width in results])

    print("Coverage in %, with the relative width; at 1, 3 and 10 seeds")
    for (accuracy, deviation), images in product([(0.6, 0.005), (0.9, 0.003), (0.99, 0.001)], IMAGES):
        name = f"{accuracy:.0%} ± {100 * deviation:g} | {images:,}"
        covers(name, images=images, accuracy=accuracy, deviation=deviation)
    skewed = (0.7, 0.2, 0.08, 0.02)
    covers("80% ± 0.5, groups of 10 | 1,000", images=1000, group=10)
    for metric, images in product(("balanced_accuracy", "macro_f1"), (200, 1000)):
        covers(f"80% ± 0.5, {metric}, 35:1 | {images:,}", images=images, metric=metric, shares=skewed)
    print("Outside the assumptions")
    covers("80% ± 0 | 10,000", target=0, images=10_000, deviation=0)
    for images in (1000, 10_000):
        covers(f"80% ± 1.5 | {images:,}", target=0, images=images, deviation=0.015)

    print("Boards in % that separate equal models (80% ± 0.5)")
    for models, images in product((2, 5), IMAGES):
        shares = [separated(World(images, seeds), [0] * models, boards) for seeds in SEEDS]
        line(f"{models} | {images:,}", [checked(share, share <= 0.06) for share in shares])
    print("The same outside the assumptions (80% ± 1.5)")
    shares = [separated(World(10_000, seeds, deviation=0.015), [0, 0], boards) for seeds in SEEDS]
    line("2 | 10,000", [checked(share, True) for share in shares])

    print("Boards in % that find a 3-point gap on 10,000 images")
    for models in (2, 5):
        gains = [0.03] + [0] * (models - 1)
        shares = [separated(World(10_000, seeds), gains, boards // 4) for seeds in SEEDS]
        line(str(models), [checked(share, share >= 0.8) for share in shares])
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
