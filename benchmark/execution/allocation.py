"""How many workers to run, and what each one gets. Pure arithmetic on what the nodes offer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from benchmark.api.schema import Schema
from benchmark.errors import BenchError
from benchmark.text import plural

MOST_CPU_WORKERS = 8
"""The default limit on one node. With more, too many trials would start before the search had any results."""
WORKER_MEMORY = 2 * 2**30
GPU_WORKER_MEMORY = 3 * 2**30
"""The host memory of a worker that has also loaded CUDA's libraries."""
MOST_TRIALS_ON_A_GPU = 4
GPU_HEADROOM = 1.5
"""Other settings, the CUDA context and data on the device need more than a measurement shows."""


class Placement(Schema):
    """Where the user wants trials to run."""

    workers: PositiveInt | None = None
    gpus_per_trial: Annotated[float, Field(ge=0)] | None = None
    device: Literal["cuda", "mps", "cpu"] | None = None
    address: str | None = None

    @field_validator("address")
    @classmethod
    def _not_a_client(cls, address: str | None) -> str | None:
        if address and "://" in address:
            raise ValueError(
                "ray:// and other URLs are not supported, as results would be written on the cluster. "
                "Run bench on one of its nodes, with --address HOST:PORT"
            )
        return address


@dataclass(frozen=True)
class Node:
    """What one machine offers. `memory` is the host's free bytes."""

    cpus: int
    gpus: int
    memory: int
    apple_gpu: bool = False


@dataclass(frozen=True)
class Allocation:
    """The number of workers, and the cores and the share of a GPU that each one has."""

    workers: int
    cpus: int
    gpus: float
    device: str | None
    spare_cpus: int = 0
    """On a private Ray, all the cores, which the running jobs share out among themselves."""
    cards: int = 0
    """How many GPUs the workers are spread over."""

    @property
    def throughput(self) -> float:
        """The work done in a second, where one worker alone does 1. Sharing a card counts as no gain."""
        return float(self.cards or max(1, self.workers * self.gpus) if self.gpus else self.workers)

    @property
    def lone_speed(self) -> float:
        """How much faster a job runs when it is the only one."""
        return float((self.spare_cpus / self.cpus) ** 0.7) if self.spare_cpus and not self.gpus else 1.0

    def __str__(self) -> str:
        share = f"{self.gpus:.2g} GPU" if self.gpus else plural(self.cpus, "CPU core")
        return f"{self.workers} workers with {share} each" if self.workers > 1 else f"1 worker with {share}"


def _uses_gpus(placement: Placement, nodes: Sequence[Node]) -> bool:
    asked, gpus = placement.gpus_per_trial, sum(node.gpus for node in nodes)
    on_gpu = placement.device in ("cuda", "mps")
    if (asked and placement.device == "cpu") or (asked == 0 and on_gpu):
        raise BenchError(f"--device {placement.device} and --gpus-per-trial {asked:g} contradict each other.")
    if (asked or on_gpu) and not gpus:
        what = f"--gpus-per-trial {asked:g}" if asked else f"--device {placement.device}"
        raise BenchError(f"{what} asks for a GPU, and {_offer(placement, nodes)}.")
    if asked and asked > 1:
        raise BenchError(
            f"--gpus-per-trial is {asked:g}, but a trial can use at most 1; {_offer(placement, nodes)}."
        )
    return gpus > 0 and placement.device != "cpu" and asked != 0


def allocate(placement: Placement, nodes: Sequence[Node], memory_share: float = 0) -> Allocation:
    """Choose the workers. `memory_share` is the largest share of a GPU's memory that a job has needed."""
    gpus, cards = 0.0, 0
    if _uses_gpus(placement, nodes):
        cards = sum(node.gpus for node in nodes)
        gpus = placement.gpus_per_trial or _gpu_share(placement, nodes, memory_share)
        places = [min(node.cpus, node.gpus * int(1 / gpus + 1e-6)) for node in nodes]
        most, memory = places, GPU_WORKER_MEMORY
    else:
        places = [node.cpus for node in nodes]
        most, memory = [min(place, MOST_CPU_WORKERS) for place in places], WORKER_MEMORY
    usual = sum(min(count, max(1, node.memory // memory)) for count, node in zip(most, nodes, strict=True))
    workers = placement.workers or usual
    if not 0 < workers <= sum(places):
        each = f"1 CPU and {gpus:g} GPU" if gpus else "1 CPU"
        raise BenchError(
            f"{max(workers, 1)} workers with {each} each were asked for, and {_offer(placement, nodes)}."
        )
    cpus = 1  # Workers on a GPU get their share of the cores too, for augmentation.
    while (
        sum(min(place, node.cpus // (cpus + 1)) for place, node in zip(places, nodes, strict=True)) >= workers
    ):
        cpus += 1
    spare = 0 if placement.address else nodes[0].cpus
    return Allocation(workers, cpus, gpus, placement.device, spare, min(cards, workers))


def _gpu_share(placement: Placement, nodes: Sequence[Node], memory_share: float) -> float:
    if placement.workers:
        sharing = math.ceil(placement.workers / sum(node.gpus for node in nodes))
    elif placement.device == "mps" or any(node.apple_gpu for node in nodes):
        sharing = 1  # Its memory is the host's, and no measurement shows how much of it a job needs.
    else:
        fit = int(1 / max(memory_share * GPU_HEADROOM, 1 / MOST_TRIALS_ON_A_GPU))
        hosts = (min(node.cpus, node.memory // GPU_WORKER_MEMORY) // node.gpus for node in nodes if node.gpus)
        sharing = max(1, min(fit, *hosts))
    return math.floor(10_000 / sharing) / 10_000  # This is Ray's precision.


def _offer(placement: Placement, nodes: Sequence[Node]) -> str:
    place = f"the cluster at {placement.address}" if placement.address else "this machine"
    return f"{place} has {sum(node.cpus for node in nodes)} CPUs and {sum(node.gpus for node in nodes)} GPUs"
