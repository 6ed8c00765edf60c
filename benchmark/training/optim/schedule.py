"""Where a training stands at each step: its epoch, phase and learning rate."""

import math
from bisect import bisect_right
from itertools import accumulate, pairwise

from benchmark.api import Recipe, Schedule

ONE_CYCLE_WARMUP = 0.41
CURVE_POINTS = 6
"""How often a training with no early stopping scores the validation images for its curve."""


def rate(schedule: Schedule, progress: float) -> float:
    """The share of `lr` in use when `progress` (0 to 1) of the training is done."""
    warmup = schedule.warmup
    if warmup is None:
        warmup = ONE_CYCLE_WARMUP if schedule.name == "one_cycle" else 0.0
    if progress < warmup:
        return _between(schedule.start, 1, progress / warmup)
    past = (progress - warmup) / (1 - warmup)
    match schedule.name:
        case "constant":
            return 1.0
        case "linear":
            return _between(1, schedule.final, past)
        case "one_cycle" if progress < 2 * warmup or warmup == 0.5:
            return _between(1, schedule.start, progress / warmup - 1)
        case "one_cycle":
            return _between(schedule.start, schedule.final, (progress - 2 * warmup) / (1 - 2 * warmup))
        case "warm_restarts":
            period = schedule.period
            while past >= period - 1e-9:
                past, period = past - period, period * schedule.growth
            past /= period
    return _between(1, schedule.final, (1 - math.cos(math.pi * past)) / 2)


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


class Timeline:
    """A recipe's epochs and phases, counted in steps.

    Every batch is full, because the last one of an epoch is topped up with images from the first.
    """

    def __init__(self, recipe: Recipe, images: int) -> None:
        self.batch = min(recipe.batch_size, images)
        self.epoch_steps = math.ceil(images / self.batch)
        self.steps = max(1, round(recipe.epochs * self.epoch_steps))
        lengths = list(accumulate(phase.length for phase in recipe.phases))
        self.phase_ends = [round(self.steps * length / lengths[-1]) for length in lengths]
        self.areas = [(phase.size or recipe.size) ** 2 for phase in recipe.phases]

    def share_done(self, step: int) -> float:
        """The share of the work that is done, where a step costs in proportion to its images' area."""
        phases = list(zip(pairwise([0, *self.phase_ends]), self.areas, strict=True))
        done = sum(area * max(0, min(step, end) - start) for (start, end), area in phases)
        return done / sum(area * (end - start) for (start, end), area in phases)

    def phase(self, step: int) -> int:
        return bisect_right(self.phase_ends, step)

    def segment_end(self, step: int) -> int:
        """The next step at which an epoch or a phase ends."""
        return min((step // self.epoch_steps + 1) * self.epoch_steps, self.phase_ends[self.phase(step)])
