"""Chooses the entry that a dataset's name stands for. No test score or test prediction is used."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from benchmark.errors import BenchError, StoreError
from benchmark.leaderboard.held_out import HeldOutComparer
from benchmark.leaderboard.names import listed, variant_labels
from benchmark.leaderboard.row import latency_ms
from benchmark.store.records import Bounds, Entry
from benchmark.store.results import Results
from benchmark.units import metric_name, milliseconds, size

# The next three are in paired standard errors.
UNDECIDED = 1.0
"""Within this of the best objective, log loss decides."""
TIED = 0.5
"""A cheaper entry may trail the best by this much on the objective."""
TIED_LOSS = 1.5
"""A cheaper entry may trail the best by this much on log loss."""
CHEAPER = 0.8
"""An entry is cheaper if it has at most this share of the latency, since timings vary."""


@dataclass(frozen=True)
class Recommendation:
    entry: Entry
    reason: str
    """A whole sentence that says why."""
    within_bounds: bool = True
    """False if no entry meets the bounds on latency and size. `entry` is then the nearest."""


def recommend(results: Results, entries: Sequence[Entry]) -> Recommendation:
    """Choose among one dataset's entries in a results folder, over both tracks."""
    return recommend_among([(results, entry) for entry in entries])


def recommend_among(located: Sequence[tuple[Results, Entry]]) -> Recommendation:
    """Choose among one dataset's entries, each with its results folder, or raise a `BenchError`."""
    if not located:
        raise BenchError("There is no entry to choose from.")
    folders = {entry.id: results for results, entry in located}
    entries = sorted((entry for _, entry in located), key=lambda entry: entry.updated)
    usable = _usable(entries)
    bounds = entries[-1].bounds or Bounds()
    excess = {e.id: _excess(bounds, *_cost(folders[e.id], e)) if _limits(bounds) else 0 for e in usable}
    within = f" within {limits}" if (limits := _limits(bounds)) else ""
    allowed = [entry for entry in usable if excess[entry.id] <= 1]
    if not allowed:
        nearest = min(usable, key=lambda entry: excess[entry.id])
        return Recommendation(nearest, f"No model is{within}.", False)
    if len(allowed) == 1:
        kind = "finalist of the screening" if allowed[0].screening else "model"
        return Recommendation(allowed[0], f"It is the only finished {kind}{within}.")
    comparer = HeldOutComparer(folders, allowed, newest=usable[-1])
    objective = metric_name(usable[-1].objective)
    if not comparer.has_outputs:
        return Recommendation(
            _best_on_validation(allowed, comparer), f"It has the best validation {objective}{within}."
        )
    contenders = comparer.contenders()
    latency = {entry.id: _cost(folders[entry.id], entry)[0] for entry in contenders}
    return Recommendation(*_best_held_out(contenders, comparer, latency, objective + within))


def _usable(entries: list[Entry]) -> list[Entry]:
    usable = [entry for entry in entries if entry.status != "failed" and (entry.finals or entry.validation)]
    if not usable:
        raise BenchError(f"No entry of '{entries[-1].dataset}' has finished. `bench leaderboard` shows why.")
    # Only a final has weights, and scores from before the data changed are not comparable.
    usable = [entry for entry in usable if entry.finals] or usable
    fingerprints = [entry.data and entry.data.fingerprint for entry in usable]
    return [entry for entry, found in zip(usable, fingerprints, strict=True) if found == fingerprints[-1]]


def _best_on_validation(entries: list[Entry], comparer: HeldOutComparer) -> Entry:
    # Without a search, only recipes that stop early have a score, and having one does not make them best.
    searched = any(entry.best_trial is not None for entry in entries)
    if not searched and not all(entry.validation for entry in entries):
        name = entries[-1].dataset
        raise BenchError(f"'{name}' has entries with no validation score to choose by. {listed(entries)}")
    return max(entries, key=lambda entry: -1 if (value := comparer.value(entry)) is None else value)


def _best_held_out(
    entries: list[Entry], comparer: HeldOutComparer, latency: dict[str, float], objective: str
) -> tuple[Entry, str]:
    """Find the leader on the objective, let log loss settle what is close, and then prefer a cheaper tie."""
    # Pairs share different images, so there is no one score to sort by. The strongest come last.
    leader, *challengers = entries
    for entry in challengers:
        leader = entry if comparer.lead(entry, leader).objective >= 0 else leader
    close = [entry for entry in entries if comparer.lead(leader, entry).objective <= UNDECIDED]
    best = leader
    for entry in close:
        best = entry if comparer.lead(entry, best).loss > 0 else best
    ties = [
        entry
        for entry in close
        if latency[entry.id] < CHEAPER * latency[best.id]
        and (lead := comparer.lead(best, entry)).objective <= TIED
        and lead.loss <= TIED_LOSS
    ]
    if ties:
        cheapest = min(ties, key=lambda entry: latency[entry.id])
        rival = f"{variant_labels(entries)[best.id]}, which takes {milliseconds(latency[best.id])}"
        return cheapest, f"It is the fastest of those tied on held-out {objective} with {rival}."
    if best is not leader:
        return best, f"It has the lowest held-out log loss of those tied on {objective}."
    return best, f"It has the best held-out {objective}."


def _cost(results: Results, entry: Entry) -> tuple[float, float]:
    """Return an entry's latency in milliseconds and its size in bytes, or infinity if they are unknown."""
    with suppress(StoreError):
        if finals := [results.final(entry.study or "", key) for key in entry.finals]:
            return latency_ms(finals), finals[0].cost.size_bytes or 4 * finals[0].cost.parameters
    return inf, inf


def _excess(bounds: Bounds, latency: float, size_bytes: float) -> float:
    """Return the largest ratio of a cost to its bound."""
    pairs = ((latency, bounds.latency_ms), (size_bytes, bounds.size_bytes))
    return max((cost / bound for cost, bound in pairs if bound), default=0)


def _limits(bounds: Bounds) -> str:
    pairs = ((milliseconds, bounds.latency_ms), (size, bounds.size_bytes))
    return " and ".join(unit(bound) for unit, bound in pairs if bound)
