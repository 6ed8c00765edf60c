"""Carving the test split of a dataset that has changed since earlier runs in the same results folder."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmark.data.manifest import TEST, TRAIN, VALIDATION, Assignment, Manifest
from benchmark.data.splits.audit import refuse_empty_splits
from benchmark.data.splits.saved import SavedSplits, counterparts, infer_splits, load_splits, load_thumbnails
from benchmark.data.splits.split import Mask, carve_splits, hold_out
from benchmark.errors import DataError, StoreError
from benchmark.store.records import Entry
from benchmark.store.results import Results
from benchmark.text import plural


class _EarlierUse(NamedTuple):
    """Which of today's images an earlier run trained or validated on, and which it was tested on."""

    trained: Mask
    tested: Mask
    cross_validated: bool = False


def continue_splits(
    results: Results, manifest: Manifest, name: str, address: str
) -> tuple[Assignment, list[str]]:
    """Return splits in which test images stay so and no image that was trained on joins them, and warnings.

    Splits that the source gives are the user's decision, and are returned as they are.
    """
    if "test" not in manifest.carved:
        return manifest.assignment, []
    entries = [entry for entry in reversed(results.entries()) if entry.data]
    records, warnings = _records(results, entries)
    usual = manifest.assignment == TEST
    same_images = (saved for saved, folds in records if not folds and np.array_equal(saved.ids, manifest.ids))
    if rerun := next(same_images, None):
        test = rerun.assignment == TEST
    else:
        uses = list(_earlier_uses(results, entries, records, manifest, address))
        test = _test_images(manifest, uses) if uses else usual
        if 2 * test.sum() < usual.sum() and any(use.cross_validated for use in uses):
            test = _test_images(manifest, [use for use in uses if not use.cross_validated])
            warnings.append(
                "A cross-validated model in this results folder was trained on the test images too. "
                "Its own scores come from its folds, and it is never scored on these images."
            )
    if np.array_equal(test, usual):
        return manifest.assignment, warnings
    if not test.any():
        raise DataError(
            f"No image of {name} can be a test image, because models in {results.root} were trained on them. "
            "Give this run a new --results folder."
        )
    if 2 * test.sum() < usual.sum():
        warnings.append(
            f"The test split has only {plural(int(test.sum()), 'image')}, because models in this results "
            f"folder may have been trained on the others. A new --results folder would get {usual.sum():,}."
        )
    given = np.where(test, TEST, TRAIN).astype(np.int8)
    assignment = carve_splits(manifest.labels, manifest.groups, given, ["validation"])
    refuse_empty_splits(name, assignment, [VALIDATION])
    return assignment, warnings


def _records(results: Results, entries: list[Entry]) -> tuple[list[tuple[SavedSplits, bool]], list[str]]:
    """Return each distinct record with whether it was cross-validated, and a warning for each damaged one."""
    keys = {
        entry.data.splits: bool(entry.data.folds) for entry in entries if entry.data and entry.data.splits
    }
    records, warnings = [], []
    for key, folds in keys.items():
        try:
            records.append((load_splits(results, key), folds))
        except StoreError as error:
            warnings.append(str(error))
    return records, warnings


def _earlier_uses(
    results: Results,
    entries: list[Entry],
    records: list[tuple[SavedSplits, bool]],
    manifest: Manifest,
    address: str,
) -> Iterator[_EarlierUse]:
    """Yield the uses that concern any of today's images, newest first."""
    for saved, folds in records:
        tested = (saved.assignment == TEST) & (not folds)
        try:
            thumbnails = load_thumbnails(results, saved)
        except StoreError:
            thumbnails = None  # the images themselves are still known by their ids
        was_trained, was_tested = counterparts(manifest, saved, thumbnails, ~tested, tested)
        use = _EarlierUse(was_trained, was_tested, folds)
        if use.trained.any() or use.tested.any():
            yield use
    unrecorded = {entry.test_set: entry for entry in entries if entry.data and not entry.data.splits}
    for entry in unrecorded.values():
        try:
            inferred = infer_splits(results, entry, manifest, address)
        except StoreError:
            continue  # the board reports the damaged test set
        if inferred:
            yield _EarlierUse(*inferred)


def _test_images(manifest: Manifest, uses: list[_EarlierUse]) -> Mask:
    """Keep the earlier test images, and bring each class up to its share with images that no run has used."""
    groups = manifest.groups
    trained, tested = np.zeros(len(groups), bool), np.zeros(len(groups), bool)
    # Runs disagree only if they carved at once or had given splits. The one with most of these images wins.
    for use in sorted(uses, key=lambda use: (use.cross_validated, -(use.trained | use.tested).sum())):
        trained |= use.trained & ~tested
        tested |= use.tested & ~trained
    barred = np.isin(groups, groups[trained])
    required = np.isin(groups, groups[tested]) & ~barred
    # A test image that has since been tied to a trained one stays, and `Dataset` counts it as a twin.
    return hold_out(manifest.labels, groups, required=required, barred=barred) | tested
