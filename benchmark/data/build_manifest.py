"""Reading every image of a source once, to build its manifest."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmark.data.images.index import Facts, Index
from benchmark.data.labels import SPLITS, SplitName, in_order
from benchmark.data.manifest import (
    TEST,
    TRAIN,
    VALIDATION,
    Integers,
    Labels,
    Manifest,
    class_numbers,
    id_keys,
    id_list,
)
from benchmark.data.readers.sources import NO_LABEL, Source
from benchmark.data.splits.audit import refuse_many_skipped
from benchmark.data.splits.groups import connected, equal_pairs
from benchmark.data.splits.near_duplicates import SMALLEST_SIDE, find_near_duplicates
from benchmark.data.splits.split import carve_splits
from benchmark.text import plural, some


class _ImageRow(NamedTuple):
    """A readable image. The order of the fields makes rows sort by content first."""

    id: bytes
    label: str | tuple[str, ...]
    name: str
    group: str
    split: int
    facts: Facts


def build_manifest(source: Source, index: Index, total: int | None) -> Manifest:
    """Read the images that `index` does not know yet, find the twins, and carve the missing splits."""
    bands = list(source.bands) if source.bands else None
    rows, skipped, notes = _read(source, index, bands, total)
    if not bands and _fourth_band_is_a_measurement(rows):
        bands = [1, 2, 3]
        rows, skipped, notes = _read(source, index, bands, total)
        notes.append("The fourth band is not transparency, so it is not used. --bands chooses other bands.")
    index.forget_unseen()
    given = np.array([row.split for row in rows], np.int8)
    if VALIDATION in given and TEST not in given:
        given[given == VALIDATION] = TEST
        notes.append(
            "There is no test split, so the validation split is held back as the test split, "
            "and validation images are carved from train."
        )
    carved: list[SplitName] = [SPLITS[split] for split in (TEST, VALIDATION) if split not in given]
    label_names, labels = _numbered_labels(rows)
    ids = np.frombuffer(b"".join(row.id for row in rows), np.uint8).reshape(-1, 16)
    sizes = np.array([[row.facts.width for row in rows], [row.facts.height for row in rows]], np.int64).T

    distinct = np.unique(id_keys(ids), return_index=True)[1]
    searched = distinct[(sizes[distinct].min(axis=1) >= SMALLEST_SIDE) & source.plugin.has_bursts()]
    thumbnails = index.thumbnails(id_list(ids[searched]))
    source.progress(what := f"Looking for near-duplicates in {source.name}", 0, 1)
    near = find_near_duplicates(thumbnails, np.where(given == TEST, -1, class_numbers(labels))[searched])
    source.progress(what, 1, 1)
    twin_pairs = [equal_pairs(id_keys(ids)), searched[equal_pairs(near.sets)]]
    groups = connected(len(rows), *twin_pairs, _user_group_pairs(rows))

    warnings = list(source.layout.warnings)
    if near.uniform_classes and labels.ndim == 1:
        uniform = some(in_order(label_names[label] for label in near.uniform_classes))
        warnings.append(
            f"Classes whose images are nearly all the same picture, which flatters scores: {uniform}."
        )
    homes = Counter(group for group, _ in {(row.group, row.split) for row in rows if row.group})
    if divided := in_order(group for group, splits in homes.items() if splits > 1):
        warnings.append(f"Groups that the given splits divide, which flatters scores: {some(divided)}.")
    return Manifest(
        ids=ids,
        names=[row.name for row in rows],
        label_names=label_names,
        labels=labels,
        sizes=sizes,
        given=given,
        twins=connected(len(rows), *twin_pairs),
        groups=groups,
        thumbnails=thumbnails,
        searched=searched,
        bands=bands,
        raw=any(row.facts.raw for row in rows),
        ranges=np.array([[row.facts.low for row in rows], [row.facts.high for row in rows]], np.float64).T,
        assignment=carve_splits(labels, groups, given, carved),
        carved=carved,
        skipped=skipped,
        notes=notes,
        warnings=warnings,
    )


def _read(
    source: Source, index: Index, bands: list[int] | None, total: int | None
) -> tuple[list[_ImageRow], list[dict[str, str]], list[str]]:
    """Return the readable images sorted by id, the path and reason of each other one, and notes."""
    rows, notes = [], list(source.layout.notes)
    left_out: dict[SplitName, list[dict[str, str]]] = {name: [] for name in SPLITS}
    what, done = f"Reading {source.name}", 0
    for done, (item, facts) in enumerate(index.examine(source.items(), bands, source.plugin.has_bursts()), 1):
        if isinstance(facts, str):
            left_out[item.split].append({"path": item.name, "reason": facts})
        else:
            label = sys.intern(item.label) if isinstance(item.label, str) else item.label
            split = SPLITS.index(item.split)
            rows.append(_ImageRow(facts.id, label, item.name, item.group, split, facts))
        source.progress(what, done, total)
    source.progress(what, done, done)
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
    return sorted(rows), skipped, notes


def _fourth_band_is_a_measurement(rows: Sequence[_ImageRow]) -> bool:
    """Decide once for the dataset, by most of its training images, since a dark tile can look transparent."""
    verdicts = Counter(row.facts.transparency for row in rows if row.split == TRAIN)
    return verdicts[False] > verdicts.total() / 2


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


def _user_group_pairs(rows: Sequence[_ImageRow]) -> Integers:
    first: dict[str, int] = {}
    pairs = [(first.setdefault(row.group, at), at) for at, row in enumerate(rows) if row.group]
    return np.array(pairs, np.int64).reshape(-1, 2)
