"""The files in which features are cached. Each holds the features of one chunk of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import safe_open

from benchmark.jobs.work import Indices


@dataclass(frozen=True)
class ChunkInfo:
    """All that a file of features holds, but for the features themselves."""

    rows: Indices
    widths: list[int]
    """The width of each group of features."""
    seconds: float
    """What the extraction cost, in seconds of one core or one GPU."""
    reduced_precision: bool


def pack_features(features: NDArray[np.float32], info: ChunkInfo) -> bytes:
    arrays = {name: np.array(value, ndmin=1) for name, value in vars(info).items()}
    return safetensors.numpy.save({"features": np.ascontiguousarray(features), **arrays})


def read_info(path: Path) -> ChunkInfo:
    with safe_open(path, "numpy") as file:
        rows, widths, seconds, reduced = map(
            file.get_tensor, ("rows", "widths", "seconds", "reduced_precision")
        )
    return ChunkInfo(rows, widths.tolist(), float(seconds[0]), bool(reduced[0]))


def read_features(backbones: Sequence[Sequence[Path]], rows: Indices | None) -> tuple[NDArray[Any], Indices]:
    """Join the features of several backbones side by side, each of which is given as its chunks.

    Return the features of `rows` in that order, or with no `rows` all that the chunks hold, and their rows.
    """
    infos = [[read_info(path) for path in paths] for paths in backbones]
    edges = np.cumsum([0, *(sum(chunks[0].widths) for chunks in infos)])
    wanted = np.concatenate([info.rows for info in infos[0]]) if rows is None else rows
    joined, order = np.empty((len(wanted), edges[-1]), np.float32), np.argsort(wanted)
    for paths, chunks, left, right in zip(backbones, infos, edges, edges[1:], strict=False):
        start = 0
        for path, info in zip(paths, chunks, strict=True):
            with safe_open(path, "numpy") as file:
                features = file.get_tensor("features")
            if rows is None:
                joined[start : start + len(features), left:right] = features
                start += len(features)
            else:
                places = order[np.searchsorted(wanted, info.rows, sorter=order).clip(max=len(order) - 1)]
                is_wanted = wanted[places] == info.rows
                joined[places[is_wanted], left:right] = features[is_wanted]
    return joined, wanted
