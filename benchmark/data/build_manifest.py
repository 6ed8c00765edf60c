"""Going through a source once, to make its manifest."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.data.images.index import Index
from benchmark.data.labels import SPLITS, SplitName, count, in_order, some
from benchmark.data.manifest import Audit, Manifest, Row, Split
from benchmark.data.readers.sources import NO_LABEL, Source
from benchmark.data.splits.audit import describe_findings, find_duplicates, refuse_many_skipped
from benchmark.data.splits.near_duplicates import SMALLEST_SIDE, find_bursts
from benchmark.data.splits.split import MAX_VALIDATION, Groups, carve
from benchmark.errors import DataError


@dataclass
class _Part:
    """The images of a split in id order, and a number for each that the members of a group share."""

    rows: list[Row]
    groups: list[int]

    def only(self, positions: Sequence[int]) -> "_Part":
        return _Part([self.rows[at] for at in positions], [self.groups[at] for at in positions])


def survey(source: Source, index: Index, total: int | None) -> Manifest:
    notes = list(source.layout.notes)
    given, skipped = _read(source, index, total, notes)
    _check_classes(source.name, given)
    if given["validation"] and not given["test"]:
        given["validation"], given["test"] = [], given["validation"]
        notes.append(
            "There is no test split, so the validation split is held back as the test split, "
            "and validation images are carved from train."
        )
    carved: list[SplitName] = [name for name in ("test", "validation") if not given[name]]
    bursts = _bursts(source, index, given["train"], notes) if carved and source.plugin.has_bursts() else []
    parts = {name: _grouped(rows, bursts if name == "train" else []) for name, rows in given.items()}
    for name in carved:
        parts["train"], parts[name] = _carved(parts["train"], name, source.name)

    final = {name: parts[name].rows for name in SPLITS}
    burst_names = [[given["train"][at].name for at in burst] for burst in bursts]
    audit = Audit(skipped, find_duplicates(final), burst_names)
    notes += describe_findings(final, audit)
    # Split by split, so that test labels cannot move the number of any other split's class.
    all_classes: list[str] = []
    for rows in final.values():
        all_classes += in_order({row.label for row in rows}.difference(all_classes))
    classes = all_classes[: len({row.label for row in final["train"]})]
    splits = {name: _split(parts[name], all_classes) for name in SPLITS}
    return Manifest(classes, all_classes, splits, carved, notes, audit)


def _read(
    source: Source, index: Index, total: int | None, notes: list[str]
) -> tuple[dict[SplitName, list[Row]], list[dict[str, str]]]:
    given: dict[SplitName, list[Row]] = {name: [] for name in SPLITS}
    left_out: dict[SplitName, list[dict[str, str]]] = {name: [] for name in SPLITS}
    what, done = f"Reading {source.name}", 0
    for done, (item, facts) in enumerate(index.examine(source.items(), source.plugin.has_bursts()), start=1):
        if isinstance(facts, str):
            left_out[item.split].append({"path": item.name, "reason": facts})
        else:
            label = sys.intern(item.label)
            given[item.split].append(Row(facts.id, label, item.name, item.group, facts.width, facts.height))
        source.progress(what, done, total)
    source.progress(what, done, done)
    index.forget_unseen()
    for name in SPLITS[1:]:
        if left_out[name] and not given[name]:
            # Competitions publish their test images without labels.
            reasons = {image["reason"] for image in left_out[name]}
            if reasons != {NO_LABEL}:
                refuse_many_skipped(f"the {name} split of {source.name}", left_out[name], 0)
            notes.append(
                f"Ignored the {name} split, whose {count(len(left_out.pop(name)), 'image')} lack labels."
            )
    skipped = [image for images in left_out.values() for image in images]
    refuse_many_skipped(source.name, skipped, sum(map(len, given.values())))
    return {name: sorted(rows) for name, rows in given.items()}, skipped


def _check_classes(name: str, given: dict[SplitName, list[Row]]) -> None:
    if not given["train"]:
        present = " and ".join(split for split, rows in given.items() if rows)
        raise DataError(f"{name} has no training images: all of its images are marked as {present}.")
    if len({row.label for row in given["train"]}) < 2:
        raise DataError(
            f"{name} needs two classes or more to train on, but has only '{given['train'][0].label}'."
        )


def _bursts(source: Source, index: Index, rows: Sequence[Row], notes: list[str]) -> list[list[int]]:
    """The positions in each burst. Copies are compared once, since they are grouped in any case."""
    by_class: dict[str, dict[bytes, int]] = {}
    for at, row in enumerate(rows):
        if min(row.width, row.height) >= SMALLEST_SIDE:
            by_class.setdefault(row.label, {}).setdefault(row.id, at)
    bursts, uniform = [], []
    for done, label in enumerate(in_order(by_class), start=1):
        likeness = find_bursts(index.thumbnails(by_class[label]))
        members: dict[int, list[int]] = {}
        for at, burst in zip(by_class[label].values(), likeness.bursts.tolist(), strict=True):
            members.setdefault(burst, []).append(at)
        bursts += [burst for burst in members.values() if len(burst) > 1]
        uniform += [label] * likeness.all_alike
        source.progress(f"Looking for bursts in the classes of {source.name}", done, len(by_class))
    if uniform:
        notes.append(
            f"Classes whose images are nearly all the same picture, which flatters scores: {some(uniform)}."
        )
    return bursts


def _grouped(rows: list[Row], bursts: Sequence[Sequence[int]]) -> _Part:
    groups = Groups(len(rows))
    groups.join_equal(row.id for row in rows)
    groups.join_equal(row.group for row in rows)
    for first, *others in bursts:
        for other in others:
            groups.join(first, other)
    return _Part(rows, [groups.of(at) for at in range(len(rows))])


def _carved(pool: _Part, split: SplitName, name: str) -> tuple[_Part, _Part]:
    """What is left of `pool`, and what is held out of it."""
    held = carve(
        [row.label for row in pool.rows], pool.groups, MAX_VALIDATION if split == "validation" else None
    )
    if not held:
        raise DataError(
            f"{name} is too small to spare a {split} split: each class must keep something to train on. "
            "A class needs three independent images, and copies, a burst or a group count as one."
        )
    return pool.only([at for at in range(len(pool.rows)) if at not in held]), pool.only(sorted(held))


def _split(part: _Part, all_classes: Sequence[str]) -> Split:
    rows = part.rows
    numbers = {name: number for number, name in enumerate(all_classes)}
    groups: dict[int, int] = {}
    pairs = hashlib.sha256()
    for row in rows:
        pairs.update(row.id + row.label.encode() + b"\0")
    return Split(
        ids=np.frombuffer(b"".join(row.id for row in rows), np.uint8).reshape(-1, 16),
        labels=np.array([numbers[row.label] for row in rows], np.int64),
        groups=np.array([groups.setdefault(group, len(groups)) for group in part.groups], np.int64),
        sizes=np.array([(row.width, row.height) for row in rows], np.int64),
        names=[row.name for row in rows],
        fingerprint=pairs.hexdigest()[:16],
    )
