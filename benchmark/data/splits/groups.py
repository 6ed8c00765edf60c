"""Joining images into the groups that no split may divide."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.data.manifest import Integers


def renumbered(keys: NDArray[Any]) -> Integers:
    """Replace each distinct key by a number, counting from 0 in the order of first appearance."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].astype(np.int64)


def equal_pairs(keys: NDArray[Any]) -> Integers:
    """Return pairs of positions that link each key to the first that is equal to it."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[inverse] != np.arange(len(keys)))
    return np.stack([first[inverse[later]], later], axis=1)


def connected(size: int, *pairs: Integers) -> Integers:
    """Return a number for each of `size` images, which is equal where a chain of pairs links them."""
    links = np.concatenate(pairs)
    if not len(links):
        return np.arange(size, dtype=np.int64)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(size, size))
    return renumbered(connected_components(graph, directed=False)[1])


def members_of_repeated(keys: NDArray[Any]) -> list[list[int]]:
    """Return the positions of each key that occurs more than once."""
    members: dict[int, list[int]] = {}
    for first, later in equal_pairs(keys).tolist():
        members.setdefault(first, [first]).append(later)
    return sorted(members.values())
