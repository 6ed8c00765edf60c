"""A run's time limit, and how its real pace compares with the estimates."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

PACE_MEMORY_SECONDS, PACE_MEMORY_SHARE = 40, 1 / 6
"""Evidence about the pace fades over this many seconds, or this share of the time limit if that is longer.
A machine that slows down is then noticed in time, and a short pause in a long run changes little."""
PACE_PRIOR_SHARE = 0.15
"""The estimates count for as much as observed work that lasts this share of that memory."""


@dataclass
class Deadline:
    """A time limit, which may be none. `clock` is replaced in tests."""

    limit: float | None
    started: float
    is_default: bool = False
    """bench chose the limit, so the run may go past it to get its first score."""
    clock: Callable[[], float] = time.monotonic

    def elapsed(self) -> float:
        return self.clock() - self.started

    def left(self) -> float:
        return math.inf if self.limit is None else self.limit - self.elapsed()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time within this context out of the count."""
        before = self.clock()
        try:
            yield
        finally:
            self.started += self.clock() - before


@dataclass
class Pace:
    """Compares the time that jobs take with their estimates, giving most weight to the latest."""

    limit: float | None
    taken: float = 0
    estimated: float = 0

    @property
    def _memory(self) -> float:
        return max(PACE_MEMORY_SECONDS, PACE_MEMORY_SHARE * (self.limit or 0))

    def observe(self, seconds: float, taken: float, estimated: float) -> None:
        """Note that in the last `seconds`, workers spent `taken` seconds on work estimated at `estimated`."""
        kept = math.exp(-seconds / self._memory)
        self.taken, self.estimated = self.taken * kept + taken, self.estimated * kept + estimated

    @property
    def slowdown(self) -> float:
        prior = PACE_PRIOR_SHARE * self._memory
        return (self.taken + prior) / (self.estimated + prior)
