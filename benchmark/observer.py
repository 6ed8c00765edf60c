"""What a run tells whoever is watching it."""

from dataclasses import dataclass

from benchmark.store.records import Budget, Status


@dataclass(frozen=True)
class Standing:
    label: str
    status: Status
    wanted: Budget
    budget: Budget
    trials: int
    finals: int
    best: float | None
    """The objective on validation, of the best full-length trial."""
    doing: str
    seconds: float | None
    """Of one worker, for what is left."""


class Observer:
    """Ignores everything. The command line's display overrides these."""

    def say(self, message: str) -> None:
        """Something that the user should know."""

    def preparing(self, what: str, done: int, total: int | None) -> None:
        """Data is being read or decoded."""

    def planned(self, standings: list[Standing], workers: str, seconds: float, limit: float | None) -> None:
        """The plan, with its estimated time."""

    def finished(self, label: str, title: str, result: str) -> None:
        """One job has ended."""

    def update(self, standings: list[Standing], seconds_left: float) -> None:
        """How things stand, about twice a second."""
