"""The driver's side of the workers: starting, replacing and resizing them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from benchmark.errors import BenchError
from benchmark.execution.actor import Location, WorkerActor
from benchmark.execution.allocation import Allocation
from benchmark.execution.machine import Machine
from benchmark.execution.transfer import start_file_server, this_node

FAILED_STARTS = 3
"""How many times in a row, for each worker, a start may fail before the run stops."""


@dataclass(eq=False)
class Worker:
    """One worker process. `location` is known once it has finished its imports."""

    actor: Any
    card: str | None
    starting: Any
    """Ray's reference to the answer that says where it runs."""
    location: Location | None = None


class Workers:
    """The workers of a run. `machine` is given for a private Ray, and is `None` on a cluster."""

    def __init__(self, machine: Machine | None) -> None:
        self.machine = machine
        self.all: list[Worker] = []
        self.allocation = Allocation(0, 1, 0, None)
        self._actor_class = ray.remote(WorkerActor)
        self._file_server = None if machine else start_file_server()
        self._failed_starts = 0

    def resize(self, allocation: Allocation) -> Workers:
        """Have as many workers as `allocation` says, keeping those that exist and so their imports."""
        kept = allocation.workers if bool(allocation.gpus) == bool(self.allocation.gpus) else 0
        self.allocation = allocation
        while len(self.all) > kept:
            crowd = Counter(worker.card or worker.location for worker in self.all)
            self._end(max(reversed(self.all), key=lambda worker: crowd[worker.card or worker.location]))
        while len(self.all) < allocation.workers:
            self._add()
        return self

    def replace(self, worker: Worker) -> None:
        self._end(worker)
        self._add()

    def check(self, worker: Worker) -> None:
        """Have an idle worker answer again before it gets another job."""
        worker.location, worker.starting = None, worker.actor.location.remote()

    def note_started(self, answers: Sequence[Any]) -> None:
        """Mark the workers whose start is among `answers` as ready, and replace those that died starting."""
        for worker in [worker for worker in self.all if not worker.location and worker.starting in answers]:
            try:
                worker.location, self._failed_starts = ray.get(worker.starting), 0
            except ray.exceptions.RayError as error:
                self._failed_starts += 1
                if self._failed_starts >= FAILED_STARTS * self.allocation.workers:
                    raise BenchError(f"The workers cannot start: {last_line(error)}") from None
                self.replace(worker)

    def _add(self) -> None:
        allocation, card = self.allocation, None
        if self.machine and allocation.gpus:
            card = min(self.machine.cards, key=[worker.card for worker in self.all].count)
        # On a private Ray, bench shares out the cores and cards itself.
        cpus, gpus = (0, 0.0) if self.machine else (allocation.cpus, allocation.gpus)
        actor = self._actor_class.options(num_cpus=cpus, num_gpus=gpus, max_concurrency=3).remote(
            allocation, card, this_node(), self._file_server
        )
        self.all.append(Worker(actor, card, actor.location.remote()))

    def _end(self, worker: Worker) -> None:
        ray.kill(worker.actor)
        self.all.remove(worker)


def last_line(error: BaseException) -> str:
    """Return the end of one of Ray's long error messages, where the cause is."""
    return str(error).strip().rpartition("\n")[2][:300]
