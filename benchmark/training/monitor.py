"""How a running job reports its progress. Imports nothing heavy."""

from typing import Protocol


class Monitor(Protocol):
    """Receives a running job's progress and snapshots."""

    def heartbeat(self, done: float | None = None) -> None:
        """Show that the job is alive and, if known, what share of it is done."""

    def wants_snapshot(self) -> bool: ...

    def keep(self, snapshot: bytes) -> None: ...


class Unwatched:
    """The monitor of a job that is run directly."""

    def heartbeat(self, done: float | None = None) -> None:
        pass

    def wants_snapshot(self) -> bool:
        return False

    def keep(self, snapshot: bytes) -> None:
        pass
