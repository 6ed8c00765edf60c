"""Finding near-identical shots among the images of one class.

Coarse outlines propose pairs cheaply. A pair counts if, once aligned, its finer detail agrees far better than
is usual in that class. So the bar rises by itself where all images look alike, as scans and digits do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

SIDE = 32
THUMBNAIL_BYTES = SIDE * SIDE + 3
SMALLEST_SIDE = 16
"""In an image smaller than this, too little is left to tell another shot from another subject."""

_MAX_SHIFT = 3
_NEIGHBOURS = 6
_OUTLINE_AGREEMENT = 0.65
_TOLERANCE = 0.25
_CLEARANCE = 0.45
_COLOUR_TOLERANCE = 20
_ALL_ALIKE = 0.1
_LEAF = 2048
_TREES = 4

Floats = NDArray[np.float32]
Positions = NDArray[np.intp]


class Likeness(NamedTuple):
    bursts: Positions
    """A number for each image, which the images of a burst share."""

    all_alike: bool
    """The whole class is as alike as one burst, so that no split of it is independent."""


def thumbnail(image: Image.Image) -> bytes:
    """SIDE × SIDE greys, then the mean red, green and blue."""
    grey = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=4)
    return grey.tobytes() + image.reduce(image.size).tobytes()


def find_bursts(thumbnails: NDArray[np.uint8]) -> Likeness:
    """`thumbnails` has a row for each distinct image, in an order that depends only on their content."""
    if len(thumbnails) < 2:
        return Likeness(np.arange(len(thumbnails)), all_alike=False)
    greys = thumbnails[:, :-3].reshape(-1, SIDE, SIDE)
    tints = thumbnails[:, -3:] - thumbnails[:, -3:].mean(axis=1, keepdims=True)
    random = np.random.default_rng(0)
    some = random.integers(len(greys), size=64)
    others = (some + random.integers(1, len(greys), size=64)) % len(greys)
    usual = float(np.quantile(_difference(greys[some], greys[others]), 0.75))
    outlines = np.concatenate([_outline(greys[at : at + _LEAF]) for at in range(0, len(greys), _LEAF)])
    pairs = _candidates(outlines, random)
    pairs = pairs[np.abs(tints[pairs[:, 0]] - tints[pairs[:, 1]]).max(axis=1) < _COLOUR_TOLERANCE]
    batches = np.array_split(pairs, len(pairs) // 512 + 1)
    differences = np.concatenate([_difference(greys[batch[:, 0]], greys[batch[:, 1]]) for batch in batches])
    return Likeness(_clusters(len(greys), pairs, differences, min(usual, 1)), all_alike=usual < _ALL_ALIKE)


def _clusters(size: int, pairs: Positions, differences: Floats, usual: float) -> Positions:
    """Bursts stand clear of their neighbours, while look-alikes shade into one another.

    So the limit is lowered until it is well under the gap that most clusters have around them.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    limit = _TOLERANCE * usual**2
    while True:
        close = pairs[differences < limit]
        links = coo_array((np.ones(len(close)), (close[:, 0], close[:, 1])), shape=(size, size))
        number, clusters = connected_components(links, directed=False)
        ends = clusters[pairs]
        apart = ends[:, 0] != ends[:, 1]
        gaps = np.full(number, usual)
        np.minimum.at(gaps, ends[apart], differences[apart, None])
        clear = _CLEARANCE * float(np.median(gaps[clusters]))
        if clear >= 0.9 * limit or not len(close):
            return np.asarray(clusters)
        limit = clear


def _candidates(outlines: Floats, random: np.random.Generator) -> Positions:
    """Each image with its nearest few. A large class is searched leaf by leaf, to keep the time linear."""
    found = []
    for _ in range(_TREES if len(outlines) > _LEAF else 1):
        for leaf in _leaves(outlines, np.arange(len(outlines)), random):
            agreement = outlines[leaf] @ outlines[leaf].T
            np.fill_diagonal(agreement, -1)
            rows = np.flatnonzero(agreement.max(axis=1) > _OUTLINE_AGREEMENT)
            most = min(_NEIGHBOURS, len(leaf))
            columns = np.argpartition(agreement[rows], -most, axis=1)[:, -most:].ravel()
            rows = rows.repeat(most)
            close = agreement[rows, columns] > _OUTLINE_AGREEMENT
            low, high = np.sort([leaf[rows[close]], leaf[columns[close]]], axis=0)
            found.append(low * len(outlines) + high)
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(outlines)), axis=1)


def _leaves(outlines: Floats, members: Positions, random: np.random.Generator) -> Iterator[Positions]:
    """Halve along random directions, which seldom parts close neighbours."""
    if len(members) <= _LEAF:
        yield members
        return
    one, other = outlines[random.choice(members, 2, replace=False)]
    for half in np.array_split(members[np.argsort(outlines[members] @ (one - other), kind="stable")], 2):
        yield from _leaves(outlines, half, random)


def _outline(greys: NDArray[np.uint8]) -> Floats:
    """The lowest 8 × 8 frequencies, weighted so that a bright sky above dark ground does not swamp them."""
    frequencies = np.arange(8)
    waves = np.cos(np.pi * np.outer(frequencies, np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    weights = np.hypot(*np.meshgrid(frequencies, frequencies)).astype(np.float32)
    outlines = (waves @ greys @ waves.T * weights).reshape(len(greys), -1)
    return np.asarray(outlines / (np.linalg.norm(outlines, axis=1, keepdims=True) + 1))


def _difference(ones: NDArray[np.uint8], others: NDArray[np.uint8]) -> Floats:
    """1 minus the correlation of detail at the best shift: near 0 for one scene at any exposure."""
    centre = _detail(ones)[:, _MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
    side = centre.shape[1]
    windows = sliding_window_view(_detail(others), (side, side), axis=(1, 2))
    products = np.einsum("nij,nyxij->nyx", centre, windows)
    # The floor keeps blank images from matching on rounding noise.
    floor = 0.1 * side**2
    energy = np.einsum("nij,nij->n", centre, centre)[:, None, None] + floor
    energies = np.einsum("nyxij,nyxij->nyx", windows, windows) + floor
    return np.asarray(1 - (products / np.sqrt(energy * energies)).max(axis=(1, 2)))


def _detail(greys: NDArray[np.uint8]) -> Floats:
    fine, coarse = _blur(0.7), _blur(2.0)
    return np.asarray(fine @ greys @ fine.T - coarse @ greys @ coarse.T)


def _blur(width: float) -> Floats:
    places = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
