"""How many workers to run, and what each one gets. Pure arithmetic on what the nodes offer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from benchmark.api.schema import Schema
from benchmark.errors import BenchError

MOST_CPU_WORKERS = 8
"""On one node, by default. With more, too many trials would start before others have taught anything."""
WORKER_MEMORY = 2 * 2**30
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
    cpus: int
    gpus: int
    memory: int


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus: int
    gpus: float
    """`cpus` and `gpus` are for each worker."""
    device: str | None
    spare_cpus: int = 0
    """On a private Ray, all the cores, which the running jobs share out among themselves."""

    @property
    def throughput(self) -> float:
        """Work done in a second, where one worker alone does 1. Trials on one GPU slow each other."""
        return self.workers * math.sqrt(self.gpus or 1)

    @property
    def lone_speed(self) -> float:
        """How much faster a job runs when it is the only one."""
        return float((self.spare_cpus / self.cpus) ** 0.7) if self.spare_cpus and not self.gpus else 1.0

    def __str__(self) -> str:
        share = f"{self.gpus:.2g} GPU" if self.gpus else f"{self.cpus} CPU core{'s' * (self.cpus > 1)}"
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
    """`memory_share` is how much of a GPU's memory the hungriest training was measured to need."""
    gpus, cpus = 0.0, 1
    if _uses_gpus(placement, nodes):
        cards = sum(node.gpus for node in nodes)
        fit = int(1 / max(memory_share * GPU_HEADROOM, 1 / MOST_TRIALS_ON_A_GPU))
        cores = min(node.cpus // node.gpus for node in nodes if node.gpus)
        sharing = 1 if placement.device == "mps" else max(1, min(fit, cores))
        if placement.workers:
            sharing = math.ceil(placement.workers / cards)
        gpus = placement.gpus_per_trial or math.floor(10_000 / sharing) / 10_000  # Ray's precision.
        room = usual = sum(min(node.cpus, node.gpus * int(1 / gpus + 1e-6)) for node in nodes)
    else:
        room = sum(node.cpus for node in nodes)
        usual = sum(min(node.cpus, MOST_CPU_WORKERS, max(1, node.memory // WORKER_MEMORY)) for node in nodes)
    workers = placement.workers or usual
    if not 0 < workers <= room:
        each = f"1 CPU and {gpus:g} GPU" if gpus else "1 CPU"
        raise BenchError(
            f"{max(workers, 1)} workers with {each} each were asked for, and {_offer(placement, nodes)}."
        )
    while not gpus and sum(node.cpus // (cpus + 1) for node in nodes) >= workers:
        cpus += 1
    return Allocation(workers, cpus, gpus, placement.device, 0 if placement.address else nodes[0].cpus)


def _offer(placement: Placement, nodes: Sequence[Node]) -> str:
    place = f"the cluster at {placement.address}" if placement.address else "this machine"
    return f"{place} has {sum(node.cpus for node in nodes)} CPUs and {sum(node.gpus for node in nodes)} GPUs"
