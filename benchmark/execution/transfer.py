"""Copying a job's input files to another node of a cluster, once for each content key."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchmark import cache
from benchmark.folders import replacing
from benchmark.jobs.job import Input

PIECE_BYTES = 32 * 2**20


class FileServer:
    """An actor on the driver's node, which serves its files in pieces."""

    def size(self, path: Path) -> int:
        return path.stat().st_size

    def piece(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(PIECE_BYTES)


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def start_file_server() -> Any:
    here = NodeAffinitySchedulingStrategy(this_node(), soft=False)
    return ray.remote(FileServer).options(num_cpus=0, scheduling_strategy=here).remote()


def fetch(wanted: Input, server: Any, heartbeat: Callable[[], None]) -> Path:
    """Return this node's copy of `wanted`, fetching it if there is none."""
    path = cache.claim("inputs", wanted.key)
    with cache.making(path):
        if not path.exists():
            size = ray.get(server.size.remote(wanted.path))
            cache.require_space(size)
            with replacing(path) as partial, partial.open("wb") as file:
                for offset in range(0, size, PIECE_BYTES):
                    file.write(ray.get(server.piece.remote(wanted.path, offset)))
                    heartbeat()
    return path
