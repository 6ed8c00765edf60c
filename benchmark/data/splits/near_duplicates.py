"""Finding near-duplicates: shots of one scene, and resized, recompressed or re-exposed copies.

Coarse outlines propose pairs, and the distance between their finer detail links them into clusters. How
close a cluster must be depends on what surrounds it. Photographs are unlike each other, so a hand-held
repeat stands out. Manufactured parts and digits are all alike, so only a far closer match counts there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark.data.manifest import Integers
from benchmark.data.splits.groups import connected
from benchmark.data.splits.similarity import (
    EXACT_SEARCH,
    NEIGHBOURS,
    SAME_SHOT,
    Floats,
    Thumbnails,
    colours_agree,
    distances,
    nearest_pairs,
    outlines_of,
    rough_distances,
    unshifted_distances,
)

SMALLEST_SIDE = 16
"""In an image smaller than this, too little is left to tell another shot from another subject."""

_MAX_DISTANCE = 0.3
_LEVELS = np.geomspace(SAME_SHOT / 4, _MAX_DISTANCE, 19)
_UNRELATED = 0.82
_STEEPNESS = 6
_CLEARANCE = 0.6
_ALL_ALIKE = 0.1
_LARGE_CLUSTER = 12
_REFERENCES = 256
_CLASS_PAIRS = 32
_EXTRA_ROUNDS = 3


class NearDuplicates(NamedTuple):
    """The result of a search."""

    sets: Integers
    """A number for each image, which near-duplicates share."""

    uniform_classes: list[int]
    """The classes whose images are all about as alike as near-duplicates are."""


def find_near_duplicates(thumbnails: Thumbnails, classes: Integers) -> NearDuplicates:
    """Search distinct images, which are listed in an order that depends only on their content.

    Any two images may match, whatever their classes. The classes only help to tell look-alikes from
    twins. A class of -1 is unknown, which keeps test labels out of the search.
    """
    sets = np.arange(len(thumbnails), dtype=np.int64)
    if len(thumbnails) < 2:
        return NearDuplicates(sets, [])
    members = _class_members(classes)
    pairs, lengths = _links(thumbnails, list(members.values()))
    close = lengths < _MAX_DISTANCE
    if not close.any():
        return NearDuplicates(sets, [])
    spreads = {label: _spread(thumbnails, images) for label, images in members.items()}
    typical = float(np.median([*spreads.values()] or [1]))
    spread = np.array(
        [spreads.get(label, np.nan if label < 0 else 1) for label in classes.tolist()], np.float32
    )
    linked = np.unique(pairs[close])
    references = np.random.default_rng(0).permutation(len(thumbnails))[:_REFERENCES]
    to_references = unshifted_distances(thumbnails, linked, references)
    for level in _LEVELS:  # a cluster that passes takes in those that passed at a lower level
        if not (inside := lengths < level).any():
            continue
        clusters = connected(len(sets), pairs[inside])
        numbers, first = np.unique(clusters[linked], return_index=True)
        width = _by_cluster(np.fmax, clusters[pairs[inside, 0]], lengths[inside], len(sets), 1)[numbers]
        ends = clusters[pairs[~inside]]
        gaps = _by_cluster(np.fmin, ends.ravel(), lengths[~inside].repeat(2), len(sets), 1)
        class_spread = _by_cluster(np.fmin, clusters, spread, len(sets), typical)[numbers]
        own = clusters[references] == numbers[:, None]
        look_alikes = _look_alike_distance(to_references[first], own)
        twins = _are_twins(width, gaps[numbers], class_spread, look_alikes)
        chosen = np.isin(clusters, numbers[twins & ~_are_designs(clusters, classes)[numbers]])
        sets[chosen] = np.unique(clusters, return_index=True)[1][clusters[chosen]]
    return NearDuplicates(sets, [label for label, value in spreads.items() if value < _ALL_ALIKE])


def _are_twins(width: Floats, gap: Floats, class_spread: Floats, look_alikes: Floats) -> NDArray[np.bool_]:
    """Judge each cluster by its longest link, `width`, and the distance to the nearest other image, `gap`.

    The limit on the width falls steeply as look-alikes come closer, down to what a change of exposure or
    compression causes. A cluster near that limit must also stand clear, as look-alikes shade into each other.
    """
    limit = _MAX_DISTANCE * np.minimum(look_alikes / _UNRELATED, 1) ** _STEEPNESS
    close = (width < limit / 4) | ((width < limit.clip(SAME_SHOT)) & (width < _CLEARANCE * gap))
    return np.asarray(close & (width < _MAX_DISTANCE * (class_spread / _UNRELATED) ** 2))


def _are_designs(clusters: Integers, classes: Integers) -> NDArray[np.bool_]:
    """Return whether each cluster is the items of one design, rather than one item shot many times.

    Such a cluster is large, and either mixes classes or is most of a class.
    """
    known, kinds = classes >= 0, max(int(classes.max()), 0) + 1
    cells, counts = np.unique(clusters[known] * kinds + classes[known], return_counts=True)
    shares = counts / np.bincount(classes[known])[cells % kinds]
    commonest, share = (
        _by_cluster(np.fmax, cells // kinds, values.astype(np.float32), len(clusters), 0)
        for values in (counts, shares)
    )
    sizes = np.bincount(clusters[known], minlength=len(clusters))
    mixed = sizes - commonest >= np.maximum(3, sizes / 20)
    return np.asarray((sizes > _LARGE_CLUSTER) & (mixed | (share > 0.5)))


def _links(thumbnails: Thumbnails, classes: list[Integers]) -> tuple[Integers, Floats]:
    """Return the pairs of a minimum spanning forest over the images, and their distances."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    size, outlines = len(thumbnails), outlines_of(thumbnails)
    proposed = nearest_pairs(outlines, np.arange(size))
    if size > EXACT_SEARCH:  # trees miss a few pairs, and most near-duplicates share a class
        proposed = np.concatenate([proposed, *(nearest_pairs(outlines, images, 1) for images in classes)])
    pairs, lengths = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    for _ in range(1 + _EXTRA_ROUNDS):
        new = np.stack(np.divmod(np.unique(np.sort(proposed) @ [size, 1]), size), axis=1)
        new = new[colours_agree(thumbnails, new) & ~np.isin(new @ [size, 1], pairs @ [size, 1])]
        found = distances(thumbnails, new)
        pairs, lengths = np.concatenate([pairs, new]), np.concatenate([lengths, found])
        # The images of a long burst are all of each other's neighbours, so one of them looks further.
        clusters = connected(size, pairs[lengths < _MAX_DISTANCE])
        crowded = np.bincount(clusters)[clusters] > NEIGHBOURS
        if not (crowded.any() and (found < _MAX_DISTANCE).any()):
            break
        proposed = nearest_pairs(outlines, np.unique(clusters, return_index=True)[1])
        proposed = proposed[crowded[proposed].any(axis=1)]
    ends = tuple(pairs.T.astype(np.int32))  # SciPy's spanning tree takes 32-bit indices.
    forest = minimum_spanning_tree(coo_array((lengths.clip(1e-6), ends), shape=(size, size))).tocoo()
    return np.stack([forest.row, forest.col], axis=1).astype(np.int64), forest.data


def _class_members(classes: Integers) -> dict[int, Integers]:
    """Return the images of each known class that has enough of them to show what is usual."""
    order = np.argsort(classes, kind="stable")
    labels, starts = np.unique(classes[order], return_index=True)
    members = zip(labels.tolist(), np.split(order, starts[1:]), strict=True)
    return {label: images for label, images in members if label >= 0 and len(images) > 2}


def _spread(thumbnails: Thumbnails, images: Integers) -> float:
    """Return the upper quartile of the distances between the images of one class."""
    random = np.random.default_rng(0)
    ones = random.integers(len(images), size=min(_CLASS_PAIRS, 2 * len(images)))
    others = (ones + random.integers(1, len(images), size=len(ones))) % len(images)
    return float(
        np.sort(rough_distances(thumbnails, images[np.stack([ones, others], axis=1)]))[-len(ones) // 4]
    )


def _look_alike_distance(to_references: Floats, own: NDArray[np.bool_]) -> Floats:
    """Return, for each cluster, the distance within which the nearest few of the other references lie.

    That is 12 of them, a twentieth of a full set, and in a small dataset a third of them.
    """
    ranked = np.sort(np.where(own, 1, to_references), axis=1)
    return np.asarray(ranked[np.arange(len(ranked)), np.minimum((~own).sum(axis=1) // 3, _REFERENCES // 20)])


def _by_cluster(combine: np.ufunc, clusters: Integers, values: Floats, size: int, default: float) -> Floats:
    """Combine the values of each cluster with `np.fmin` or `np.fmax`."""
    found = np.full(size, np.nan, np.float32)
    combine.at(found, clusters, values)
    return np.nan_to_num(found, nan=default)
