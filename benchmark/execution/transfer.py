"""Getting a job's inputs to its node: once, by content key, in pieces."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchmark import cache
from benchmark.folders import replacing
from benchmark.jobs.job import Input

PIECE_BYTES = 32 * 2**20


class Depot:
    """Lives on the driver's node, where the inputs are."""

    def size(self, path: Path) -> int:
        return path.stat().st_size

    def piece(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(PIECE_BYTES)


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def open_depot() -> Any:
    here = NodeAffinitySchedulingStrategy(this_node(), soft=False)
    return ray.remote(Depot).options(num_cpus=0, scheduling_strategy=here).remote()


def fetch(wanted: Input, depot: Any, heartbeat: Callable[[], None]) -> Path:
    """This node's copy of `wanted`."""
    path = cache.claim("inputs", wanted.key)
    with cache.making(path):
        if not path.exists():
            size = ray.get(depot.size.remote(wanted.path))
            cache.require_space(size)
            with replacing(path) as partial, partial.open("wb") as file:
                for offset in range(0, size, PIECE_BYTES):
                    file.write(ray.get(depot.piece.remote(wanted.path, offset)))
                    heartbeat()
    return path
