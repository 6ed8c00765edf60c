"""Finding and wording what the user should know about a dataset before training on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.data.labels import SPLITS, in_order, likeness
from benchmark.data.manifest import TEST, TRAIN, VALIDATION, Assignment, Manifest, class_counts, id_keys
from benchmark.data.splits.groups import members_of_repeated
from benchmark.errors import DataError
from benchmark.text import plural, some

FEW_TEST_IMAGES = 5


@dataclass(frozen=True)
class Audit:
    """The images that were left out, and those that repeat each other."""

    skipped: list[dict[str, str]]
    """The `path` and `reason` of each image left out."""

    duplicates: list[dict[str, list[str]]]
    """For each set of identical images, the `paths`, `splits` and `labels` of its members."""

    bursts: list[list[str]]
    """The paths in each set of near-duplicates."""

    conflicts: list[dict[str, list[str]]]
    """Like `duplicates`, for each set of copies or near-duplicates whose labels differ."""


def audit_images(manifest: Manifest, assignment: Assignment) -> Audit:
    keys = id_keys(manifest.ids)

    def described(members: list[int]) -> dict[str, list[str]]:
        members = sorted(members, key=lambda at: assignment[at])
        return {
            "paths": [manifest.names[at] for at in members],
            "splits": [SPLITS[assignment[at]] for at in members],
            "labels": manifest.label_texts(np.array(members)),
        }

    twins = members_of_repeated(manifest.twins)
    return Audit(
        manifest.skipped,
        duplicates=[described(copies) for copies in members_of_repeated(keys)],
        bursts=[[manifest.names[at] for at in same] for same in twins if len(set(keys[same])) > 1],
        conflicts=[same for same in map(described, twins) if len(set(same["labels"])) > 1],
    )


def refuse_many_skipped(name: str, skipped: Sequence[Mapping[str, str]], readable: int) -> None:
    total = len(skipped) + readable
    if not total:
        raise DataError(f"{name} has no images.")
    if len(skipped) > min(5 + total / 10, total / 2):
        raise DataError(
            f"{len(skipped):,} of the {total:,} images of {name} cannot be used, which is too many to leave "
            f"out: {_reasons(skipped)}. Repair or remove them."
        )


def refuse_unlearnable(name: str, manifest: Manifest) -> None:
    """Refuse a dataset whose training images are none, or all have the same label."""
    train = manifest.labels[manifest.given == TRAIN]
    if not len(train):
        present = " and ".join(SPLITS[split] for split in np.unique(manifest.given))
        raise DataError(f"{name} has no training images: all of its images are marked as {present}.")
    if (train == train[0]).all():
        if train.ndim == 2:
            raise DataError(f"{name} has nothing to learn: all of its training images have the same labels.")
        only = manifest.label_names[train[0]]
        raise DataError(f"{name} needs two classes or more to train on, but has only '{only}'.")


def refuse_empty_splits(name: str, assignment: Assignment, splits: Sequence[int]) -> None:
    for split in splits:
        if split not in assignment:
            raise DataError(
                f"{name} is too small to spare a {SPLITS[split]} split: each class must keep something to "
                "train on. A class needs three independent images, and copies, near-duplicates or a group "
                "count as one."
            )


def warnings_about(manifest: Manifest, assignment: Assignment, audit: Audit) -> Iterator[str]:
    """Yield the findings that may make the scores mean less than they seem to."""
    if audit.skipped:
        yield f"Left out {plural(len(audit.skipped), 'image')}: {_reasons(audit.skipped)}."
    if crossing := [same for same in audit.duplicates if len(set(same["splits"])) > 1]:
        yield f"Identical images are in more than one split in {_cases(crossing)}."
    if audit.conflicts:
        yield f"The same picture is under more than one label in {_cases(audit.conflicts)}."
    counts = _counts(manifest, assignment)
    for split in (VALIDATION, TEST):
        if unknown := in_order(counts[split].keys() - counts[TRAIN].keys()):
            where = f"Classes in {SPLITS[split]} but not in train"
            yield f"{where}, whose images all count as wrong: {some(unknown)}."
    spellings: dict[str, list[str]] = {}
    for label in in_order(manifest.label_names):
        spellings.setdefault(likeness(label), []).append(label)
    if alike := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
        yield f"Labels that look the same but are separate classes: {some(alike)}."


def notes_about(manifest: Manifest, assignment: Assignment, audit: Audit) -> Iterator[str]:
    """Yield the findings that need no action."""
    if audit.bursts:
        images = plural(sum(map(len, audit.bursts)), "near-identical image")
        yield f"Found {images} in {plural(len(audit.bursts), 'set')}. Carving never divides a set."
    counts = _counts(manifest, assignment)
    for split in (VALIDATION, TEST):
        if absent := in_order(counts[TRAIN].keys() - counts[split].keys()):
            yield f"Classes with no {SPLITS[split]} images: {some(absent)}."
    if few := in_order(label for label, number in counts[TEST].items() if number < FEW_TEST_IMAGES):
        yield f"Classes with under {FEW_TEST_IMAGES} test images, whose own scores say little: {some(few)}."


def _counts(manifest: Manifest, assignment: Assignment) -> list[dict[str, int]]:
    """Return, for each split, the number of images of each class that it has."""
    names = manifest.label_names
    counts = (class_counts(manifest.labels[assignment == split], len(names)) for split in range(len(SPLITS)))
    return [{names[at]: int(numbers[at]) for at in np.flatnonzero(numbers)} for numbers in counts]


def _cases(sets: Sequence[Mapping[str, list[str]]]) -> str:
    return f"{plural(len(sets), 'case')}: {some((' = '.join(same['paths'][:3]) for same in sets), 2)}"


def _reasons(skipped: Sequence[Mapping[str, str]]) -> str:
    return some((f"{image['path']} ({image['reason']})" for image in skipped), 10)
