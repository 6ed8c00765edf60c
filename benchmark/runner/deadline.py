"""A run's time limit, and how its real pace compares with the estimates."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

PACE_MEMORY_SECONDS = 40
"""How quickly earlier evidence about the pace fades, so that a machine that slows down is soon noticed."""
PACE_PRIOR_SECONDS = 6
"""The estimates count for as much as this many seconds of observed work."""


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

    taken: float = 0
    estimated: float = 0

    def observe(self, seconds: float, taken: float, estimated: float) -> None:
        """Note that in the last `seconds`, workers spent `taken` seconds on work estimated at `estimated`."""
        kept = math.exp(-seconds / PACE_MEMORY_SECONDS)
        self.taken, self.estimated = self.taken * kept + taken, self.estimated * kept + estimated

    @property
    def slowdown(self) -> float:
        return (self.taken + PACE_PRIOR_SECONDS) / (self.estimated + PACE_PRIOR_SECONDS)
