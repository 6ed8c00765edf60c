"""The choices of a screening: what to try next, and what to keep. Costs are in seconds of one core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

Combination = tuple[str, ...]
"""The names of the backbones whose features are joined."""

MOST_JOINED = 3
COST_PENALTY, JOIN_PENALTY = 0.02, 0.01
"""A loss counts as this much higher for using the whole budget, and for each further backbone."""
WITHIN_REACH = 1.3
"""A candidate stays in the race while its error is at most this multiple of the leader's."""
TRAININGS = 3.5
"""A held-out training and two finals on more images cost about as much as so many trainings."""
FAR_AHEAD = 0.6
"""A training whose error is under this multiple of the best probe's gets most of the time."""


@dataclass(frozen=True)
class Score:
    """A combination's objective and log loss on held-out images."""

    value: float
    loss: float


def subset_sizes(images: int) -> tuple[int, int]:
    """Return the numbers of images on which probes are scored in the first round and in the second."""
    return min(images, 256 if images <= 8192 else 1024), min(images, 2048)


def affordable_combinations(costs: Mapping[str, float], budget: float) -> list[Combination]:
    """Return every single backbone, and the joins of several whose features fit in `budget`."""
    joins = (each for count in range(2, MOST_JOINED + 1) for each in combinations(costs, count))
    return [(name,) for name in costs] + [each for each in joins if cost_of(each, costs) <= budget]


def cost_of(combination: Sequence[str], costs: Mapping[str, float]) -> float:
    return sum(costs[name] for name in combination)


def by_gain_for_cost(
    scores: Mapping[Combination, Score], costs: Mapping[str, float], budget: float
) -> list[Combination]:
    """Order the combinations that fit in `budget`, the best first. If none fits, return the cheapest."""

    def penalised_loss(each: Combination) -> float:
        share = cost_of(each, costs) / max(budget, 1e-9)
        return scores[each].loss * (1 + COST_PENALTY * share + JOIN_PENALTY * (len(each) - 1))

    fitting = sorted((each for each in scores if cost_of(each, costs) <= budget), key=penalised_loss)
    return fitting or sorted(scores, key=lambda each: cost_of(each, costs))[:1]


def survivors(ranking: Sequence[Combination], round_costs: Mapping[str, float], spare: float) -> list[str]:
    """Return the best combination's backbones, and those of the next best as far as `spare` pays."""
    kept = list(ranking[0])
    for name in (name for each in ranking[1:12] for name in each):
        if name not in kept and round_costs[name] <= spare:
            kept.append(name)
            spare -= round_costs[name]
    return kept


def is_within_reach(value: float, leader: float) -> bool:
    return 1 - value <= WITHIN_REACH * (1 - leader) + 0.01


def is_hopeless(value: float, leader: float) -> bool:
    """Return whether a candidate is too far behind for chance to explain it, or for an ensemble to use it."""
    return 1 - value > 2 * (1 - leader) + 0.05


def length_factor(training_seconds: float, available: float) -> float:
    """Return how much longer than their recipes the networks can train, and still have two seeds each."""
    return next((factor for factor in (2, 1.5) if TRAININGS * factor * training_seconds <= available), 1)


def share_for_probes(best_probe: float | None, best_training: float | None) -> float:
    """Return the share of the time that features may take. The rest is for heads and whole networks."""
    if best_probe is None or best_training is None or not is_within_reach(best_training, best_probe):
        return 0.8
    if 1 - best_training < FAR_AHEAD * (1 - best_probe):
        return 0.15
    return 0.5 if best_training > best_probe else 0.7
