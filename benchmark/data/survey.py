"""Going through a source once, to make its manifest."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmark.data.carving import MAX_VALIDATION, Groups, carve
from benchmark.data.index import Index
from benchmark.data.labels import SPLITS, SplitName, in_order
from benchmark.data.manifest import Audit, Manifest, Split
from benchmark.data.sources import Source


class Row(NamedTuple):
    """A readable image. Rows sort by content first."""

    id: bytes
    label: str
    name: str
    split: SplitName
    group: str
    width: int
    height: int


def survey(source: Source, index: Index, total: int | None) -> Manifest:
    rows = []
    for item, facts in index.examine(source.items()):
        assert not isinstance(facts, str)
        rows.append(Row(facts.id, item.label, item.name, item.split, item.group, facts.width, facts.height))
    rows.sort()
    official = {name: [row for row in rows if row.split == name] for name in SPLITS}
    parts = {}
    for name, part in official.items():
        groups = Groups(len(part))
        groups.join_equal(row.id for row in part)
        groups.join_equal(row.group for row in part)
        parts[name] = [(row, groups.of(at)) for at, row in enumerate(part)]
    carved = []
    for name, most in (("test", None), ("validation", MAX_VALIDATION)):
        if not parts[name]:
            pool = parts["train"]
            held = carve([row.label for row, _ in pool], [group for _, group in pool], most)
            parts[name] = [m for at, m in enumerate(pool) if at in held]
            parts["train"] = [m for at, m in enumerate(pool) if at not in held]
            carved.append(name)
    all_classes: list[str] = []
    for name in SPLITS:
        all_classes += in_order({row.label for row, _ in parts[name]}.difference(all_classes))
    classes = in_order({row.label for row, _ in parts["train"]})
    splits = {name: _split(part, all_classes) for name, part in parts.items()}
    return Manifest(classes, all_classes, splits, carved, [], Audit([], [], []))


def _split(members: Sequence[tuple[Row, int]], all_classes: Sequence[str]) -> Split:
    rows = [row for row, _ in members]
    numbers = {name: number for number, name in enumerate(all_classes)}
    groups: dict[int, int] = {}
    pairs = hashlib.sha256()
    for row in rows:
        pairs.update(row.id + row.label.encode() + b"\0")
    return Split(
        ids=np.frombuffer(b"".join(row.id for row in rows), np.uint8).reshape(-1, 16),
        labels=np.array([numbers[row.label] for row in rows], np.int64),
        groups=np.array([groups.setdefault(group, len(groups)) for _, group in members], np.int64),
        sizes=np.array([(row.width, row.height) for row in rows], np.int64),
        names=[row.name for row in rows],
        fingerprint=pairs.hexdigest()[:16],
    )
