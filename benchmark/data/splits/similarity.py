"""Measuring how alike two images are, from small grey thumbnails, and finding each image's nearest few."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from benchmark.data.manifest import Integers

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 32
THUMBNAIL_BYTES = SIDE * SIDE + 3
NEIGHBOURS = 6
SAME_SHOT = 0.003
"""The distance that a change of exposure or compression alone causes."""

_MAX_SHIFT = 3
_OUTLINE_AGREEMENT = 0.65
_EXPOSURE_CHANGE = 10
_BLANK = 0.5
_FAINT_ALLOWANCE = 0.07
_FLAT = 0.15
_SELF_SIMILAR = 0.9
_BATCH = 512
_LEAF = 2048
_TREES = 4
EXACT_SEARCH = _TREES * _LEAF
"""Up to this many images, comparing every two outlines costs no more than the trees do."""

Floats = NDArray[np.float32]
Thumbnails = NDArray[np.uint8]
"""A row for each image, as `thumbnail` makes it."""


def thumbnail(image: Image) -> bytes:
    """Return SIDE × SIDE greys, and then the mean red, green and blue."""
    from PIL.Image import Resampling

    grey = image.convert("L").resize((SIDE, SIDE), Resampling.BILINEAR, reducing_gap=4)
    mean = image.reduce(image.size).tobytes()
    return grey.tobytes() + mean * (3 // len(mean))


def distances(thumbnails: Thumbnails, pairs: Integers) -> Floats:
    """Return 1 minus the correlation of each pair's detail, at the best shift.

    It is near 0 for one scene at any exposure, and about 0.85 for unrelated photographs.
    """
    found = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), _BATCH):
        ones, others = (_greys(thumbnails[side]) for side in pairs[start : start + _BATCH].T)
        batch = _distances(ones, others)
        # A brighter exposure loses its highlights. Given the same histogram, the darker one loses them too.
        brighter = ones.mean(axis=(1, 2)) - others.mean(axis=(1, 2))
        for bright, dark, change in ((ones, others, brighter), (others, ones, -brighter)):
            if (again := (change > _EXPOSURE_CHANGE) & (batch < 0.7)).any():
                matched = _with_histogram(dark[again], bright[again])
                batch[again] = np.minimum(batch[again], _distances(bright[again], matched))
        found[start : start + _BATCH] = batch
    return found


def rough_distances(thumbnails: Thumbnails, pairs: Integers) -> Floats:
    """Return `distances` without its checks, so that look-alikes come out as close as they look."""
    ones, others = (_detail(_greys(thumbnails[side])) for side in pairs.T)
    return np.asarray(1 - _correlations(ones, others, _BLANK).max(axis=(1, 2)))


def unshifted_distances(thumbnails: Thumbnails, rows: Integers, columns: Integers) -> Floats:
    """Return a table of distances between two lists of images. With no shifts it is one quick product."""

    def directions(images: Integers) -> Floats:
        centres = _detail(_greys(thumbnails[images]))[:, _MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
        return _normalised(centres.reshape(len(images), -1))

    across = directions(columns).T
    return np.concatenate([1 - directions(batch) @ across for batch in _batches(rows)])


def colours_agree(thumbnails: Thumbnails, pairs: Integers) -> NDArray[np.bool_]:
    """Return whether each pair has about the same mean colour, either as it is or at equal brightness."""
    colours = thumbnails[:, -3:].astype(np.float32)
    brightness = colours.mean(axis=1, keepdims=True)

    def change(values: Floats) -> Floats:
        return np.asarray(np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]).max(axis=1))

    return (change(colours - brightness) < 20) | (change(colours / (brightness + 1)) < 0.15)


def outlines_of(thumbnails: Thumbnails) -> Floats:
    """Return the lowest 8 × 8 frequencies, weighted so that a bright sky does not swamp them."""
    frequencies = np.arange(8)
    waves = np.cos(np.pi * np.outer(frequencies, np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    weights = np.hypot(*np.meshgrid(frequencies, frequencies)).astype(np.float32)
    spectra = (waves @ _greys(thumbnails[rows]) @ waves.T for rows in _batches(np.arange(len(thumbnails))))
    return np.concatenate([_normalised((batch * weights).reshape(len(batch), -1)) for batch in spectra])


def nearest_pairs(outlines: Floats, members: Integers, trees: int = _TREES) -> Integers:
    """Pair each of `members` with its nearest few by outline. A pair may be listed more than once.

    Many images are searched through random projection trees, which keeps the time close to linear.
    """
    random, found = np.random.default_rng(0), [np.empty((0, 2), np.int64)]
    exact = len(members) <= trees * _LEAF
    for leaf in (
        [members] if exact else (leaf for _ in range(trees) for leaf in _leaves(outlines, members, random))
    ):
        across, most = outlines[leaf].T.copy(), min(NEIGHBOURS, len(leaf))
        for batch in _batches(np.arange(len(leaf))):
            agreement = outlines[leaf[batch]] @ across
            agreement[np.arange(len(batch)), batch] = -1
            rows = np.flatnonzero(agreement.max(axis=1) > _OUTLINE_AGREEMENT)
            for _ in range(most):  # several times as fast as a partial sort
                columns = agreement[rows].argmax(axis=1)
                close = agreement[rows, columns] > _OUTLINE_AGREEMENT
                rows, columns = rows[close], columns[close]
                agreement[rows, columns] = -1
                found.append(np.stack([leaf[batch[rows]], leaf[columns]], axis=1))
    return np.concatenate(found)


def _leaves(outlines: Floats, members: Integers, random: np.random.Generator) -> Iterator[Integers]:
    """Halve the images along random directions, which seldom parts close neighbours."""
    if len(members) <= _LEAF:
        yield members
        return
    one, other = outlines[random.choice(members, 2, replace=False)]
    for half in np.array_split(members[np.argsort(outlines[members] @ (one - other), kind="stable")], 2):
        yield from _leaves(outlines, half, random)


def _batches(positions: Integers) -> Iterator[Integers]:
    return (positions[start : start + _BATCH] for start in range(0, len(positions), _BATCH))


def _greys(thumbnails: Thumbnails) -> Floats:
    return thumbnails[:, :-3].reshape(-1, SIDE, SIDE).astype(np.float32)


def _normalised(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1))


def _with_histogram(greys: Floats, models: Floats) -> Floats:
    """Give each image the greys of its model, in its own order of brightness."""
    order = np.argsort(greys.reshape(len(greys), -1).astype(np.uint8), axis=1, kind="stable")
    matched = np.empty(order.shape, np.float32)
    np.put_along_axis(matched, order, np.sort(models.reshape(order.shape), axis=1), axis=1)
    return matched.reshape(greys.shape)


def _distances(ones: Floats, others: Floats) -> Floats:
    one, other = _detail(ones), _detail(others)
    found = 1 - _correlations(one, other, _BLANK).max(axis=(1, 2))
    if not (close := found < 0.5).any():
        return np.asarray(found)
    # One strong outline, such as a lid's, can carry the correlation. So the faint detail must agree too.
    one, other = _levelled(one[close]), _levelled(other[close])
    faint = 1 - _correlations(one, other, 0.01).max(axis=(1, 2))
    # Stripes match themselves when shifted, and so any stripes like them. Only the very same shot counts.
    shifted = _correlations(one, one, 0.01)
    shifted[:, 1:-1, 1:-1] = 0
    stripes = (shifted.max(axis=(1, 2)) > _SELF_SIMILAR) & (faint > SAME_SHOT)
    found[close] = np.where(stripes, 0.5, np.maximum(found[close], faint - _FAINT_ALLOWANCE))
    return np.asarray(found)


def _levelled(details: Floats) -> Floats:
    """Bring each part of the detail to the same contrast, unless it is flat."""
    return np.asarray(details / np.sqrt(_COARSE @ details**2 @ _COARSE.T + _FLAT))


def _correlations(ones: Floats, others: Floats, least_variance: float) -> Floats:
    """Return each pair's correlation at every shift. `least_variance` keeps blank images from matching."""
    shifts, side = 2 * _MAX_SHIFT + 1, SIDE - 2 * _MAX_SHIFT
    # With the centre of one image laid in a blank frame, a shift is an offset into the other's flat pixels.
    centres, others = np.zeros_like(ones), np.ascontiguousarray(others)
    centres[:, :side, :side] = ones[:, _MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
    flat = centres.reshape(len(ones), -1)[:, : (side - 1) * SIDE + side]
    shape, strides = (len(ones), shifts, shifts, flat.shape[1]), (*others.strides, others.itemsize)
    products = np.vecdot(flat[:, None, None], as_strided(others, shape, strides))
    offsets = np.arange(SIDE) - np.arange(shifts)[:, None]
    windows, floor = ((offsets >= 0) & (offsets < side)).astype(np.float32), least_variance * side**2
    energies = (windows @ others**2 @ windows.T).clip(floor) * np.vecdot(flat, flat).clip(floor)[
        :, None, None
    ]
    return np.asarray(products / np.sqrt(energies))


def _blur(width: float) -> Floats:
    places = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


_FINE, _COARSE = _blur(0.7), _blur(2.0)


def _detail(greys: Floats) -> Floats:
    return np.asarray(_FINE @ greys @ _FINE.T - _COARSE @ greys @ _COARSE.T)
