"""Dividing images into stratified splits and folds, with every group kept whole.

The images are listed in the order of their ids, which are hashes of their content. That order serves as the
shuffle, so the result depends on the images, their labels and their groups, and on nothing else.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmark.data.labels import SPLITS, SplitName
from benchmark.data.manifest import TRAIN, VALIDATION, Assignment, Integers, Labels
from benchmark.errors import DataError

SHARE = 0.2
MAX_VALIDATION = 5000

Mask = NDArray[np.bool_]


def carve_splits(
    labels: Labels, groups: Integers, given: Assignment, splits: Sequence[SplitName]
) -> Assignment:
    """Return `given` with each of `splits` held out of train in turn. Too few images leave a split empty."""
    assignment = given.copy()
    for split in splits:
        pool, number = np.flatnonzero(assignment == TRAIN), SPLITS.index(split)
        held = hold_out(labels[pool], groups[pool], MAX_VALIDATION if number == VALIDATION else None)
        assignment[pool[held]] = number
    return assignment


def hold_out(
    labels: Labels,
    groups: Integers,
    most: int | None = None,
    required: Mask | None = None,
    barred: Mask | None = None,
) -> Mask:
    """Choose a fifth of each class, and at most `most` images. Every class keeps an image that is not chosen.

    The `required` images are chosen in any case, and the `barred` ones never. Each must hold whole groups.
    """
    strata = _strata(labels)
    sizes = Counter(stratum for image in strata for stratum in image)
    quota = _quotas(sizes, len(labels), most)
    held = np.zeros(len(labels), bool) if required is None else required.copy()
    taken = Counter(stratum for at in np.flatnonzero(held).tolist() for stratum in strata[at])
    room = (len(labels) if most is None else most) - int(held.sum())
    settled = (held if barred is None else held | barred).tolist()
    free = [group for group in reversed(_members(groups)) if not settled[group[0]]]
    if labels.ndim == 2:  # rare labels choose first, since common ones fill up along the way
        free.sort(key=lambda group: min(sizes[stratum] for at in group for stratum in strata[at]))

    def take(group: list[int], only_if_nearer: bool) -> None:
        nonlocal room
        adds = _tally(group, strata).items()
        gain = sum(abs(quota[s] - taken[s]) - abs(quota[s] - taken[s] - n) for s, n in adds)
        if (gain > 0 or not only_if_nearer) and all(taken[s] + n < sizes[s] for s, n in adds):
            for stratum, number in adds:
                taken[stratum] += number
            held[group] = True
            room -= len(group)

    for group in free:
        if len(group) <= room and (len(group) > 1 or any(taken[s] < quota[s] for s in strata[group[0]])):
            take(group, only_if_nearer=True)
    # A class whose groups are all far larger than its share is still better scored than not.
    if any(quota[stratum] and not taken[stratum] for stratum in sizes):
        for group in sorted(free, key=len):
            wanted = any(quota[s] and not taken[s] for at in group for s in strata[at])
            if wanted and (len(group) <= room or not taken):
                take(group, only_if_nearer=False)
    return held


def assign_folds(labels: Labels, groups: Integers, k: int) -> Integers:
    """Return each image's fold, from 0 to k - 1. Folds are stratified, and none is empty."""
    members, strata = _members(groups), _strata(labels)
    if not 2 <= k <= len(members):
        raise DataError(
            f"The number of folds must be from 2 to the number of independent images, {len(members):,}, "
            f"not {k}. Copies, near-duplicates or a group count as one."
        )
    sizes = Counter(stratum for image in strata for stratum in image)
    counts = {stratum: [0] * k for stratum in sizes}
    totals, folds = [0] * k, np.empty(len(labels), np.int64)
    # Large groups and rare labels are the hardest to balance, so they are placed first.
    members.sort(key=lambda group: (-len(group), min(sizes[stratum] for stratum in strata[group[0]])))
    for group in members:
        adds = _tally(group, strata).items()
        crowding = [0.0] * k
        for stratum, number in adds:
            weight = number / sizes[stratum] ** 2
            crowding = [sum_ + weight * count for sum_, count in zip(crowding, counts[stratum], strict=True)]
        fold = min(zip(crowding, totals, range(k), strict=True))[2]
        for stratum, number in adds:
            counts[stratum][fold] += number
        totals[fold] += len(group)
        folds[group] = fold
    return folds


def _strata(labels: Labels) -> list[Sequence[int]]:
    """Return the classes of each image. Multi-label images with no label share the class -1."""
    if labels.ndim == 1:
        return list(zip(labels.tolist()))
    return [row.nonzero()[0].tolist() or [-1] for row in labels]


def _members(groups: Integers) -> list[list[int]]:
    members: dict[int, list[int]] = {}
    for position, group in enumerate(groups.tolist()):
        members.setdefault(group, []).append(position)
    return list(members.values())


def _tally(group: list[int], strata: list[Sequence[int]]) -> dict[int, int]:
    if len(group) == 1:  # by far the most common case, for which a Counter is slow
        return dict.fromkeys(strata[group[0]], 1)
    return Counter(stratum for position in group for stratum in strata[position])


def _quotas(sizes: Counter[int], images: int, most: int | None) -> dict[int, int]:
    """Return how many images to hold out of each class."""
    quota = {stratum: round(size * SHARE) for stratum, size in sizes.items()}
    if not any(quota.values()):
        quota = dict.fromkeys(sizes, 1)
    if most is None or sum(quota.values()) <= (most_labels := most * sizes.total() // max(images, 1)):
        return quota
    quota = {stratum: size * most // images for stratum, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda stratum: (-(sizes[stratum] * most % images), stratum))
    for stratum in by_remainder[: most_labels - sum(quota.values())]:
        quota[stratum] += 1
    return quota
