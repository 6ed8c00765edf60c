"""Carving a held-out split. It depends on images' ids, classes and groups, and on nothing else."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

SHARE = 0.2
MAX_VALIDATION = 5000


class Groups:
    """Images, by position, joined into groups that must stay together (a disjoint-set forest)."""

    def __init__(self, size: int) -> None:
        self._parent = list(range(size))

    def of(self, image: int) -> int:
        parent = self._parent
        while parent[image] != image:
            parent[image] = parent[parent[image]]
            image = parent[image]
        return image

    def join(self, one: int, other: int) -> None:
        self._parent[self.of(one)] = self.of(other)

    def join_equal(self, keys: Iterable[Hashable]) -> None:
        """Join the images whose keys are equal and not empty."""
        first: dict[Hashable, int] = {}
        for image, key in enumerate(keys):
            if key and first.setdefault(key, image) != image:
                self.join(image, first[key])


def carve(labels: Sequence[str], groups: Sequence[int], most: int | None = None) -> set[int]:
    """The positions to hold out, of images that are listed in id order.

    Groups are taken from the end, each if that brings its classes nearer to their shares. Every class keeps
    an image for training.
    """
    members: dict[int, list[int]] = {}
    for position, group in enumerate(groups):
        members.setdefault(group, []).append(position)
    units = list(reversed(members.values()))
    sizes = Counter(labels)
    quota = _quotas(sizes, most)
    taken: Counter[str] = Counter()
    held: set[int] = set()

    def take(unit: list[int], only_if_nearer: bool) -> None:
        adds = Counter(labels[position] for position in unit).items()
        gain = sum(abs(quota[c] - taken[c]) - abs(quota[c] - taken[c] - n) for c, n in adds)
        if (gain > 0 or not only_if_nearer) and all(taken[c] + n < sizes[c] for c, n in adds):
            taken.update(dict(adds))
            held.update(unit)

    def has_room(unit: list[int]) -> bool:
        return most is None or len(held) + len(unit) <= most

    for unit in units:
        if has_room(unit) and (len(unit) > 1 or taken[labels[unit[0]]] < quota[labels[unit[0]]]):
            take(unit, only_if_nearer=True)
    # A class whose groups are all far larger than its share is still better scored than not.
    if any(quota[label] and not taken[label] for label in sizes):
        for unit in sorted(units, key=len):
            wanted = any(quota[labels[position]] and not taken[labels[position]] for position in unit)
            if wanted and (has_room(unit) or not held):
                take(unit, only_if_nearer=False)
    return held


def _quotas(sizes: Counter[str], most: int | None) -> dict[str, int]:
    quota = {label: round(size * SHARE) for label, size in sizes.items()}
    if not any(quota.values()):
        quota = dict.fromkeys(sizes, 1)
    if most is None or sum(quota.values()) <= most:
        return quota
    total = sizes.total()
    quota = {label: size * most // total for label, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda label: (-(sizes[label] * most % total), label))
    for label in by_remainder[: most - sum(quota.values())]:
        quota[label] += 1
    return quota
