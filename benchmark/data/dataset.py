"""Opening a dataset, and the `Dataset` that the rest of bench works with."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from numpy.typing import NDArray

from benchmark import cache
from benchmark.api.datasets import FileDataset
from benchmark.data.labels import SPLITS, SplitName
from benchmark.data.manifest import (
    TEST,
    TRAIN,
    VALIDATION,
    Assignment,
    Integers,
    Labels,
    Manifest,
    class_counts,
    fingerprint_of,
    load_manifest,
    save_manifest,
)
from benchmark.data.parallel import Progress, silent, throttled
from benchmark.data.readers.sources import CheckedSample, Source, find_source
from benchmark.data.splits.audit import (
    Audit,
    audit_images,
    notes_about,
    refuse_empty_splits,
    refuse_unlearnable,
    warnings_about,
)
from benchmark.data.splits.groups import renumbered
from benchmark.data.splits.growth import continue_splits
from benchmark.data.splits.leaks import Leaks
from benchmark.data.splits.split import assign_folds, carve_splits
from benchmark.errors import DataError
from benchmark.store.keys import key_of
from benchmark.store.results import Results

__all__ = [
    "Audit",
    "Dataset",
    "Progress",
    "Split",
    "SplitName",
    "check_source",
    "open_dataset",
    "open_unsplit",
]

INDEX_REVISION = 8
"""Raise it when the same source would get another index or manifest."""

PIXELS_REVISION = 1
"""Raise it when the same image would get other pixels."""


@dataclass(frozen=True, eq=False)
class Split:
    """Some of a dataset's images, in the dataset's order."""

    indices: Integers
    """The images' rows in the dataset's arrays, and in the file that `Dataset.prepared` gives."""

    dataset: Dataset

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def ids(self) -> NDArray[np.uint8]:
        return self.dataset.ids[self.indices]

    @cached_property
    def labels(self) -> Labels:
        return self.dataset.labels[self.indices]

    @cached_property
    def groups(self) -> Integers:
        """Numbered from 0 within this split. To compare across splits, use the dataset's `groups`."""
        return renumbered(self.dataset.groups[self.indices])

    @cached_property
    def sizes(self) -> Integers:
        return self.dataset.sizes[self.indices]

    @cached_property
    def names(self) -> list[str]:
        return [self.dataset.names[at] for at in self.indices.tolist()]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the images and their labels. That of train also covers any pixel format."""
        key = fingerprint_of(self.ids, self.dataset.manifest.label_texts(self.indices))
        pixel_format = self.dataset.pixel_format
        return key_of(key, pixel_format) if pixel_format and self is self.dataset.train else key


class Dataset:
    """One table of labelled images, sorted by id, and its division into train, validation and test."""

    def __init__(
        self,
        source: Source,
        manifest: Manifest,
        assignment: Assignment,
        warnings: Sequence[str] = (),
        pixel_format: dict[str, Any] | None = None,
        parent: Dataset | None = None,
    ) -> None:
        """`parent` is the dataset whose images a fold divides anew."""
        self._source, self._warnings, self._parent = source, warnings, parent
        self.manifest = manifest
        self.name = source.name
        self.source = source.address
        """What opens it again: a plugin's name or an absolute path."""
        self.ids, self.names, self.sizes = manifest.ids, manifest.names, manifest.sizes
        self.groups = manifest.groups
        """Images with equal numbers are not independent: they are twins, or in one of the user's groups."""
        self.assignment = assignment
        """Each image's split, as a position in `SPLITS`."""
        self.multi_label = manifest.labels.ndim == 2
        self.carved: list[SplitName] = ["test", "validation"] if parent else manifest.carved
        self.validation_carved = "validation" in self.carved

        order, trained = manifest.class_order(parent.assignment if parent else assignment)
        self.all_classes = [manifest.label_names[at] for at in order]
        """`classes`, then those that train lacks."""
        self.classes = self.all_classes if parent or self.multi_label else self.all_classes[:trained]
        """The classes that are a network's outputs."""
        self.labels: Labels = (
            manifest.labels[:, order] if self.multi_label else np.argsort(order)[manifest.labels]
        )
        """N positions in `all_classes`, or N × classes booleans for multi-label data."""

        if "test" in self.carved:  # it divides a group only if an earlier run fixed it before that was known
            twins = manifest.groups
        elif source.plugin.has_bursts() or isinstance(source.plugin, FileDataset):
            twins = manifest.twins
        else:  # the splits of a published dataset stay as they are
            twins = np.arange(len(self))
        self.leaks = Leaks(self.names, assignment, twins)
        train, validation, test = (np.flatnonzero(assignment == split) for split in (TRAIN, VALIDATION, TEST))
        self.validation_twins = self.leaks.rows(VALIDATION)
        """The rows of the given validation images that are not used, because they have a twin in train."""
        self.test_twins = np.searchsorted(test, self.leaks.rows(TEST))
        """The positions within the test split of the images that have a twin in train or validation."""
        self.train, self.test = Split(train, self), Split(test, self)
        self.validation = Split(np.setdiff1d(validation, self.validation_twins), self)
        self.splits = dict(zip(SPLITS, (self.train, self.validation, self.test), strict=True))

        self.pixel_format = manifest.pixel_format(train) if pixel_format is None else pixel_format
        """The `bands` and `range` of values that `decode` needs. It is empty for ordinary 8-bit images."""
        self.image_size: int = parent.image_size if parent else int(np.median(self.train.sizes.min(axis=1)))
        """The median shorter side of the training images."""
        counts = class_counts(self.train.labels, 0)
        self.imbalance = float(counts.max() / counts[counts > 0].min()) if counts.any() else 1.0

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def fingerprint(self) -> str:
        return key_of(*(split.fingerprint for split in self.splits.values()))

    @cached_property
    def audit(self) -> Audit:
        return audit_images(self.manifest, self.assignment)

    @cached_property
    def warnings(self) -> list[str]:
        """The findings that bear on whether the scores can be trusted."""
        others = warnings_about(self.manifest, self.assignment, self.audit)
        return [*self.leaks.warnings(), *self._warnings, *self.manifest.warnings, *others]

    @cached_property
    def notes(self) -> list[str]:
        """The other findings, which need no action."""
        lesser = notes_about(self.manifest, self.assignment, self.audit)
        return [*self._source.notes, *self.manifest.notes, *lesser]

    def samples(self) -> Iterator[CheckedSample]:
        """Go through the source again, in its own order."""
        return self._source.items()

    def folds(self, k: int) -> list[Dataset]:
        """Return k divisions of all the images. Each image is in the test split of exactly one."""
        folds = assign_folds(self.manifest.labels, self.groups, k)
        return [self._testing_on(folds == fold) for fold in range(k)]

    def whole(self) -> Dataset:
        """Return the division with no test images, for the model that is deployed after cross-validation."""
        return self._testing_on(np.zeros(len(self), bool))

    def with_pixel_format(self, pixel_format: dict[str, Any]) -> Dataset:
        """Return the same images and splits, to be decoded as a stored model needs them."""
        return Dataset(
            self._source, self.manifest, self.assignment, self._warnings, pixel_format, self._parent
        )

    def prepared(self, size: int, crop: float | None, progress: Progress | None = None) -> Path:
        """Return a .npy file of all images as `decode` gives them, N × size × size × 3, named by content."""
        if size < 1 or not (crop is None or 0 < crop <= 1):
            raise DataError(f"Images need a size of 1 or more and a crop in (0, 1], not {size} and {crop}.")
        decoder = (self.pixel_format, PIXELS_REVISION, PIL.__version__)
        path = cache.claim(
            "pixels", f"{key_of(self.manifest.images_key, size, crop and float(crop), decoder)}.npy"
        )
        if not _is_whole(path):
            from benchmark.data.images.index import open_index
            from benchmark.data.images.pixels import PixelWriter

            with cache.in_use():
                folder = _index_folder(self._source)
                with cache.making(cache.claim("pixels", path.name)), cache.making(folder):
                    if not _is_whole(path):  # unless another command wrote it while this one waited
                        writer = PixelWriter(self.manifest, size, crop, self.pixel_format)
                        with open_index(folder) as index:
                            writer.write(path, self._source, index, throttled(progress or silent))
        return path

    def _testing_on(self, tested: NDArray[np.bool_]) -> Dataset:
        given = np.where(tested, TEST, TRAIN).astype(np.int8)
        assignment = carve_splits(self.manifest.labels, self.groups, given, ["validation"])
        refuse_empty_splits(self.name, assignment, [VALIDATION])
        return Dataset(self._source, self.manifest, assignment, (), self.pixel_format, parent=self)


def check_source(name: str, options: Mapping[str, Any] | None = None) -> None:
    """Refuse a misspelt plugin, a bad argument or option, or a missing path, without reading any data."""
    find_source(name, options, silent)


def open_dataset(
    name: str,
    options: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    results: Results | None = None,
) -> Dataset:
    """Open `plugin`, `plugin:argument`, `file.py`, `file.py:Class` or a path, to train on it.

    With `results`, a carved test split keeps to what earlier runs in that folder trained and tested on.
    """
    source, manifest = _read(name, options, progress)
    refuse_unlearnable(source.name, manifest)
    refuse_empty_splits(source.name, manifest.assignment, [TEST, VALIDATION])
    assignment, warnings = manifest.assignment, list[str]()
    if results:
        assignment, warnings = continue_splits(results, manifest, source.name, source.address)
    dataset = Dataset(source, manifest, assignment, warnings)
    dataset.leaks.refuse_many(source.name, "test" in manifest.carved)
    return dataset


def open_unsplit(
    name: str, options: Mapping[str, Any] | None = None, progress: Progress | None = None
) -> Dataset:
    """Open any labelled images, however few, to score or audit them. All of them are in `train`."""
    source, manifest = _read(name, options, progress)
    return Dataset(source, manifest, np.full(len(manifest.ids), TRAIN, np.int8))


def _read(name: str, options: Mapping[str, Any] | None, progress: Progress | None) -> tuple[Source, Manifest]:
    source = find_source(name, options, throttled(progress or silent))
    with cache.in_use(), _collector_paused():
        state, total = source.state()
        folder = _index_folder(source)
        if not (manifest := load_manifest(folder, state)):
            with cache.making(folder):
                manifest = load_manifest(folder, state) or _make_manifest(source, folder, state, total)
    return source, manifest


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the cycle collector from going over every image's row again and again as the table grows."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 1 << 30)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _make_manifest(source: Source, folder: Path, state: str, total: int | None) -> Manifest:
    # Imported here, so that reopening a dataset loads no decoder.
    from benchmark.data.build_manifest import build_manifest
    from benchmark.data.images.index import open_index

    with open_index(folder) as index:
        manifest = build_manifest(source, index, total)
    save_manifest(manifest, folder, state)
    return manifest


def _index_folder(source: Source) -> Path:
    return cache.claim("index", key_of(source.key, INDEX_REVISION, PIL.__version__))


def _is_whole(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except OSError, ValueError, EOFError:
        return False
    return True
