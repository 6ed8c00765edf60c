"""Compares entries on held-out training and validation images, so that no choice reads the test split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from benchmark.errors import StoreError
from benchmark.leaderboard.stats.influence import Scorer
from benchmark.leaderboard.stats.uncertainty import Estimate, difference, estimate
from benchmark.metrics.losses import loss_weights
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.store.records import Entry
from benchmark.store.results import Arrays, Results

KEPT_IN_MEMORY = 8
MOST_CONTENDERS = 20


class Lead(NamedTuple):
    """How far one entry is ahead of another, in paired standard errors."""

    objective: float
    loss: float


class HeldOutComparer:
    """Compares entries of one dataset in pairs, each pair on all the held-out images that it shares.

    The newest entry gives the objective and the positive classes. A pair that shares no stored outputs is
    compared by its validation scores, and is then never tied.
    """

    def __init__(self, folders: Mapping[str, Results], entries: Sequence[Entry], newest: Entry) -> None:
        self._objective, self._target = newest.objective, Target.of(newest)
        self._folders, self._entries = folders, {entry.id: entry for entry in entries}
        self._outputs = lru_cache(KEPT_IN_MEMORY)(self._read)
        self._measured = lru_cache(KEPT_IN_MEMORY)(self._measure)
        self._leads: dict[tuple[str, str], Lead] = {}
        self._values: dict[str, float] = {}
        self._images: dict[str, int] = {}
        for entry in entries:
            if found := self._outputs(entry.id):
                self._values[entry.id] = self._target.value(found["logits"], found["labels"], self._objective)
                self._images[entry.id] = hash(found["index"].tobytes())

    @property
    def has_outputs(self) -> bool:
        return bool(self._values)

    def value(self, entry: Entry) -> float | None:
        """Return the objective on all of an entry's held-out images, or else on its validation split."""
        return self._values.get(entry.id, getattr(entry.validation, self._objective, None))

    def contenders(self) -> list[Entry]:
        """Return the entries that have a score, weakest first.

        Of those that were scored on the very same images, only the best few can matter.
        """
        values = {key: found for key, e in self._entries.items() if (found := self.value(e)) is not None}
        ordered = sorted(values, key=lambda key: (values[key], key))
        alike = defaultdict(list)
        for key in ordered:
            alike[self._images.get(key)].append(key)
        kept = {key for keys in alike.values() for key in keys[-MOST_CONTENDERS:]}
        return [self._entries[key] for key in ordered if key in kept]

    def lead(self, first: Entry, second: Entry) -> Lead:
        """Return how far `first` is ahead of `second`. A negative number means that it is behind."""
        if first is second:
            return Lead(0, 0)
        if back := self._leads.get((second.id, first.id)):
            return Lead(-back.objective, -back.loss)
        if (key := (first.id, second.id)) not in self._leads:
            self._leads[key] = self._paired(*key) or self._unpaired(first, second)
        return self._leads[key]

    def _paired(self, first: str, second: str) -> Lead | None:
        if first not in self._values or second not in self._values:
            return None
        a, b = self._outputs(first), self._outputs(second)
        shared, in_a, in_b = np.intersect1d(a["index"], b["index"], assume_unique=True, return_indices=True)
        if not len(shared) or not np.array_equal(a["labels"][in_a], b["labels"][in_b]):
            return None
        groups = np.unique(a["groups"][in_a], return_inverse=True)[1]
        (one, losses), (other, other_losses) = (
            self._measured(key, rows.tobytes(), groups.tobytes())
            for key, rows in ((first, in_a), (second, in_b))
        )
        gap = difference(one, other) if one and other else None
        weights = loss_weights(self._target, a["labels"][in_a], self._objective)
        saved = float((weights * (other_losses - losses)).sum())
        error = sqrt(np.square(np.bincount(groups, weights * (other_losses - losses - saved))).sum())
        return Lead(gap.value / gap.error if gap else 0, saved / (error + 1e-9))

    def _unpaired(self, first: Entry, second: Entry) -> Lead:
        gap = (self.value(first) or 0) - (self.value(second) or 0)
        lead = inf if (gap, first.updated) > (0, second.updated) else -inf
        return Lead(lead, lead)

    def _measure(self, key: str, rows: bytes, groups: bytes) -> tuple[Estimate | None, Array]:
        """Return the objective and each image's log loss. The arrays come as bytes, so they can be cached."""
        found, target, picked = self._outputs(key), self._target, np.frombuffer(rows, np.intp)
        logits, labels = found["logits"][picked], found["labels"][picked]
        scorer = Scorer(labels, np.frombuffer(groups, np.intp), self._objective, target)
        outputs = logits if scorer.needs_logits else target.answers(logits)
        return estimate(scorer, [outputs], 0) if scorer.is_defined else None, target.losses(logits, labels)

    def _read(self, key: str) -> Arrays:
        """Read an entry's held-out outputs, or return nothing if it has none that can be used."""
        entry = self._entries[key]
        try:
            found = self._folders[key].arrays(entry.study or "", entry.finals[0], "held_out")
            sizes = {len(found[name]) for name in ("logits", "labels", "groups", "index")}
        except StoreError, IndexError, KeyError:
            return {}
        labels = found["labels"].astype(bool if self._target.multi_label else np.intp)
        return found | {"labels": labels} if len(sizes) == 1 and 0 not in sizes else {}
