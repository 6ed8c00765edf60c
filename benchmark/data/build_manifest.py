"""Reading every image of a source once, to build its manifest."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark.data.images.index import Index
from benchmark.data.labels import SPLITS, SplitName, in_order
from benchmark.data.manifest import TEST, TRAIN, VALIDATION, Integers, Labels, Manifest, id_keys
from benchmark.data.readers.sources import NO_LABEL, Source
from benchmark.data.splits.audit import refuse_many_skipped
from benchmark.data.splits.groups import connected, equal_pairs
from benchmark.data.splits.near_duplicates import SMALLEST_SIDE, find_bursts
from benchmark.data.splits.split import carve_splits
from benchmark.errors import DataError
from benchmark.text import plural


class _ImageRow(NamedTuple):
    """A readable image. The order of the fields makes rows sort by content first."""

    id: bytes
    label: str | tuple[str, ...]
    name: str
    group: str
    split: int
    width: int
    height: int


def build_manifest(source: Source, index: Index, total: int | None) -> Manifest:
    """Read the images that `index` does not know yet, find the twins, and carve the missing splits."""
    notes = list(source.layout.notes)
    rows, skipped = _read(source, index, total, notes)
    given = np.array([row.split for row in rows], np.int8)
    label_names, labels = _numbered_labels(rows)
    _check_classes(source.name, label_names, labels[given == TRAIN], {row.split for row in rows})
    if VALIDATION in given and TEST not in given:
        given[given == VALIDATION] = TEST
        notes.append(
            "There is no test split, so the validation split is held back as the test split, "
            "and validation images are carved from train."
        )
    carved: list[SplitName] = [SPLITS[split] for split in (TEST, VALIDATION) if split not in given]
    ids = np.frombuffer(b"".join(row.id for row in rows), np.uint8).reshape(-1, 16)
    sizes = np.array([(row.width, row.height) for row in rows], np.int64)
    twin_pairs = [equal_pairs(id_keys(ids)), _near_duplicates(source, index, ids, sizes, labels)]
    groups = connected(len(rows), *twin_pairs, _user_group_pairs(rows))
    homes = Counter(group for group, _ in {(row.group, row.split) for row in rows if row.group})
    return Manifest(
        ids=ids,
        names=[row.name for row in rows],
        label_names=label_names,
        labels=labels,
        sizes=sizes,
        given=given,
        twins=connected(len(rows), *twin_pairs),
        groups=groups,
        assignment=carve_splits(labels, groups, given, carved, source.name),
        carved=carved,
        divided_groups=in_order(group for group, splits in homes.items() if splits > 1),
        skipped=skipped,
        notes=notes,
        warnings=list(source.layout.warnings),
    )


def _read(
    source: Source, index: Index, total: int | None, notes: list[str]
) -> tuple[list[_ImageRow], list[dict[str, str]]]:
    """Return the readable images in the order of their ids, and the path and reason of each other one."""
    rows = []
    left_out: dict[SplitName, list[dict[str, str]]] = {name: [] for name in SPLITS}
    what, done = f"Reading {source.name}", 0
    for done, (item, facts) in enumerate(index.examine(source.items(), source.plugin.has_bursts()), start=1):
        if isinstance(facts, str):
            left_out[item.split].append({"path": item.name, "reason": facts})
        else:
            label = sys.intern(item.label) if isinstance(item.label, str) else item.label
            split = SPLITS.index(item.split)
            rows.append(_ImageRow(facts.id, label, item.name, item.group, split, facts.width, facts.height))
        source.progress(what, done, total)
    source.progress(what, done, done)
    index.forget_unseen()
    present = {SPLITS[row.split] for row in rows}
    for name in SPLITS[1:]:
        if left_out[name] and name not in present:
            # Competitions publish their test images without labels.
            if {image["reason"] for image in left_out[name]} != {NO_LABEL}:
                refuse_many_skipped(f"the {name} split of {source.name}", left_out[name], 0)
            images = plural(len(left_out.pop(name)), "image")
            notes.append(f"Ignored the {name} split, whose {images} lack labels.")
    skipped = [image for images in left_out.values() for image in images]
    refuse_many_skipped(source.name, skipped, len(rows))
    return sorted(rows), skipped


def _numbered_labels(rows: Sequence[_ImageRow]) -> tuple[list[str], Labels]:
    single = isinstance(rows[0].label, str)
    names = sorted({str(row.label) for row in rows} if single else {n for row in rows for n in row.label})
    numbers = {name: number for number, name in enumerate(names)}
    if single:
        return names, np.array([numbers[str(row.label)] for row in rows], np.int64)
    labels = np.zeros((len(rows), len(names)), bool)
    for at, row in enumerate(rows):
        labels[at, [numbers[name] for name in row.label]] = True
    return names, labels


def _check_classes(name: str, label_names: list[str], train: Labels, splits: set[int]) -> None:
    if not len(train):
        present = " and ".join(SPLITS[split] for split in sorted(splits))
        raise DataError(f"{name} has no training images: all of its images are marked as {present}.")
    if (train == train[0]).all():
        if train.ndim == 2:
            raise DataError(f"{name} has nothing to learn: all of its training images have the same labels.")
        raise DataError(
            f"{name} needs two classes or more to train on, but has only '{label_names[train[0]]}'."
        )


def _user_group_pairs(rows: Sequence[_ImageRow]) -> Integers:
    first: dict[str, int] = {}
    pairs = [(first.setdefault(row.group, at), at) for at, row in enumerate(rows) if row.group]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _near_duplicates(
    source: Source, index: Index, ids: NDArray[np.uint8], sizes: Integers, labels: Labels
) -> Integers:
    """Return the pairs of near-duplicates. Of several copies only the first is compared."""
    pairs = [np.empty((0, 2), np.int64)]
    if source.plugin.has_bursts() and labels.ndim == 1:
        distinct = np.unique(id_keys(ids), return_index=True)[1]
        distinct = distinct[sizes[distinct].min(axis=1) >= SMALLEST_SIDE]
        for label in np.unique(labels[distinct]):
            members = distinct[labels[distinct] == label]
            found = find_bursts(index.thumbnails(ids[at].tobytes() for at in members))
            pairs.append(members[equal_pairs(found.bursts)])
    return np.concatenate(pairs)
