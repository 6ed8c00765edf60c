"""The time that bench allows itself when the user sets no budget."""

from math import log

from benchmark.execution.allocation import Allocation

SMALL_TASK, SMALL_TASK_SECONDS = 2_000, 280
LARGE_TASK, LARGE_TASK_SECONDS = 60_000, 1_680
FEWEST_SECONDS = 180
GPU_CORES = 8
"""For the length of the budget, a GPU counts as this many cores. The rest of its speed buys better models."""


def default_seconds(images: int, allocation: Allocation) -> float:
    """Return a limit that grows with about the square root of the data, and shrinks with more hardware."""
    power = log(LARGE_TASK_SECONDS / SMALL_TASK_SECONDS) / log(LARGE_TASK / SMALL_TASK)
    on_two_cores = max(FEWEST_SECONDS, SMALL_TASK_SECONDS * (images / SMALL_TASK) ** power)
    cores = GPU_CORES * allocation.throughput if allocation.gpus else allocation.workers * allocation.cpus
    return float(round(on_two_cores * (2 / cores) ** 0.25, -1))
