"""What the user should know about a dataset before training on it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from benchmark.data.labels import SplitName, count, in_order, likeness, some
from benchmark.data.manifest import Audit, Row
from benchmark.errors import DataError

FEW_TEST_IMAGES = 5

Parts = Mapping[SplitName, Sequence[Row]]


def refuse_many_skipped(name: str, skipped: Sequence[Mapping[str, str]], readable: int) -> None:
    total = len(skipped) + readable
    if not total:
        raise DataError(f"{name} has no images.")
    if len(skipped) > min(5 + total / 10, total / 2):
        raise DataError(
            f"{len(skipped):,} of the {total:,} images of {name} cannot be used, which is too many to leave "
            f"out: {_reasons(skipped)}. Repair or remove them."
        )


def find_duplicates(parts: Parts) -> list[dict[str, list[str]]]:
    copies = Counter(row.id for rows in parts.values() for row in rows)
    found: dict[bytes, dict[str, list[str]]] = {}
    for split, rows in parts.items():
        for row in rows:
            if copies[row.id] > 1:
                members = found.setdefault(row.id, {"paths": [], "splits": [], "labels": []})
                for key, value in (("paths", row.name), ("splits", split), ("labels", row.label)):
                    members[key].append(value)
    return list(found.values())


def describe_findings(parts: Parts, audit: Audit) -> Iterator[str]:
    if audit.skipped:
        yield f"Left out {count(len(audit.skipped), 'image')}: {_reasons(audit.skipped)}."
    yield from _duplicates(audit)
    if audit.bursts:
        images = count(sum(map(len, audit.bursts)), "near-identical image")
        yield f"Found {images} in {count(len(audit.bursts), 'burst')}. Each burst stays in one split."
    homes = Counter(group for rows in parts.values() for group in {row.group for row in rows} if group)
    if divided := in_order(group for group, number in homes.items() if number > 1):
        yield f"Groups that the given splits divide, which flatters scores: {some(divided)}."
    yield from _classes({split: Counter(row.label for row in rows) for split, rows in parts.items()})


def _reasons(skipped: Sequence[Mapping[str, str]]) -> str:
    return some((f"{image['path']} ({image['reason']})" for image in skipped), 10)


def _duplicates(audit: Audit) -> Iterator[str]:
    for key, problem in (("splits", "in more than one split"), ("labels", "under more than one label")):
        if found := [" = ".join(d["paths"][:3]) for d in audit.duplicates if len(set(d[key])) > 1]:
            yield f"Identical images are {problem} in {count(len(found), 'case')}: {some(found, 2)}."


def _classes(counts: Mapping[SplitName, Counter[str]]) -> Iterator[str]:
    train = counts["train"]
    for split in ("validation", "test"):
        if unknown := in_order(counts[split].keys() - train.keys()):
            yield f"Classes in {split} but not in train, whose images all count as wrong: {some(unknown)}."
        if absent := in_order(train.keys() - counts[split].keys()):
            yield f"Classes with no {split} images: {some(absent)}."
    if few := in_order(label for label, number in counts["test"].items() if number < FEW_TEST_IMAGES):
        yield f"Classes with under {FEW_TEST_IMAGES} test images, whose own scores say little: {some(few)}."
    spellings: dict[str, list[str]] = {}
    for label in in_order(set().union(*counts.values())):
        spellings.setdefault(likeness(label), []).append(label)
    if alike := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
        yield f"Labels that look the same but are separate classes: {some(alike)}."
