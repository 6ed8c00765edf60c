"""The sentences that open a dataset's results: which model to use, how far it leads, and what it costs."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

from benchmark.leaderboard.recommendation import Recommendation
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import ALPHA, Estimate, assumed_deviation, difference
from benchmark.text import plural
from benchmark.units import duration, metric_name, milliseconds, percent, points

ENOUGH_SEEDS = 5


def verdict(rows: Sequence[BoardRow], chosen: BoardRow | None, recommendation: Recommendation | None) -> str:
    """Return the verdict on rows that share their test images, over both tracks.

    `chosen` is the row of the dataset's recommended entry, which need not be one of them.
    """
    scored = sorted((row for row in rows if row.estimate), key=lambda row: -row.facts["score"])
    elsewhere = []
    if chosen and chosen not in rows:
        elsewhere = [f"The recommended model is {chosen.label} ({chosen.entry.id[:6]}), from another run."]
    if not scored:
        return " ".join(["No model here has a test score.", *elsewhere])
    row = chosen if chosen and chosen.estimate and chosen in rows else scored[0]
    summary = f"{_score(row)}, {_cost(row)}"
    if row is not chosen or not recommendation:
        sentences = [f"{row.label}{' has the best test score' * (len(scored) > 1)}: {summary}."]
    elif recommendation.within_bounds:
        sentences = [f"Use {row.label}: {summary}.", recommendation.reason]
    else:
        sentences = [recommendation.reason, f"The nearest is {row.label}: {summary}."]
    if rival := next((other for other in scored if other is not row), None):
        sentences.append(_comparison(row, rival))
    if row is chosen and row.recipe_won:
        sentences.append("Tuning found nothing better than its recipe.")
    return " ".join(sentences + elsewhere)


def hidden_by_seeds(first: BoardRow, second: BoardRow) -> str | None:
    """If only the uncertainty about seeds keeps two rows from differing, say so and what would settle it."""
    assert first.estimate
    assert second.estimate
    steady = [replace(each, seed_variance=0, seed_doubt=0) for each in (first.estimate, second.estimate)]
    if difference(*steady).p >= ALPHA:
        return None
    row = max(first, second, key=lambda row: _estimate(row).seed_variance)
    seeds, found = len(row.finals), _estimate(row)
    if not found.seed_variance:
        return None
    if found.deviation and sqrt(found.seed_variance * seeds) > assumed_deviation(seeds, row.probe) + 1e-9:
        low, high = percent(min(found.scores)), percent(max(found.scores))
        cause = f"the seeds of {row.label} disagree ({low}% to {high}%)"
    else:
        cause = f"{row.label} has only {plural(seeds, 'seed')}"
    return f"{cause}. More seeds would settle it: --seeds {max(ENOUGH_SEEDS, 2 * seeds)}."


def _estimate(row: BoardRow) -> Estimate:
    assert row.estimate
    return row.estimate


def _score(row: BoardRow) -> str:
    low, high = _estimate(row).interval()
    name = metric_name(row.metric)
    return f"{percent(row.facts['score'])}% {name} (95% interval {percent(low)} to {percent(high)})"


def _cost(row: BoardRow) -> str:
    return (
        f"{milliseconds(row.facts['latency_ms'])} an image, {duration(row.facts['train_seconds'])} to train"
    )


def _comparison(row: BoardRow, rival: BoardRow) -> str:
    ahead, behind = (row, rival) if row.facts["score"] >= rival.facts["score"] else (rival, row)
    gap = difference(_estimate(ahead), _estimate(behind))
    interval = f"({points(gap.low, 1)} to {points(gap.high, 1)})"
    if gap.value < 0.0005:
        opening = f"On test it is level with {rival.label} {interval}"
    else:
        verb = "leads" if ahead is row else "trails"
        opening = f"On test it {verb} {rival.label} by {100 * gap.value:.1f} points {interval}"
    if gap.p >= ALPHA:
        seeds = hidden_by_seeds(ahead, behind)
        return f"{opening}, which may be chance" + (f", because {seeds}" if seeds else ".")
    if row.entry.track == rival.entry.track and row.rank == rival.rank:
        return f"{opening}, which may be chance among this many models."
    return f"{opening}, which is a real difference."
