"""Opening a dataset, and the `Dataset` that the rest of bench works with."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from numpy.typing import NDArray

from benchmark import cache
from benchmark.data.labels import SPLITS, SplitName, in_order
from benchmark.data.manifest import (
    TEST,
    TRAIN,
    VALIDATION,
    Assignment,
    Integers,
    Labels,
    Manifest,
    class_counts,
    load_manifest,
    save_manifest,
)
from benchmark.data.parallel import Progress, silent, throttled
from benchmark.data.readers.sources import Source, find_source
from benchmark.data.splits.audit import Audit, audit_images, notes_about, warnings_about
from benchmark.data.splits.groups import renumbered
from benchmark.data.splits.split import assign_folds, carve_splits
from benchmark.errors import DataError
from benchmark.folders import replacing
from benchmark.store.keys import key_of
from benchmark.store.results import Results

__all__ = ["Audit", "Dataset", "Progress", "Split", "SplitName", "check_source", "open_dataset"]

INDEX_REVISION = 4
"""Raise it when the same source would get another index or manifest."""

PIXELS_REVISION = 1
"""Raise it when the same image would get other pixels."""


@dataclass(frozen=True, eq=False)
class Split:
    """Some of a dataset's images, in the dataset's order."""

    indices: Integers
    """The images' rows in the dataset's arrays, and in the file that `Dataset.prepared` gives."""

    dataset: "Dataset"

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
        """A hash of the images, their labels, and the pixel format if there is one."""
        classes = [name.encode() for name in self.dataset.all_classes]
        if self.dataset.multi_label:
            labels = [b"\1".join(sorted(classes[at] for at in row.nonzero()[0])) for row in self.labels]
        else:
            labels = [classes[at] for at in self.labels.tolist()]
        ids = self.ids.tobytes()
        rows = b"".join(ids[16 * at : 16 * at + 16] + label + b"\0" for at, label in enumerate(labels))
        key = hashlib.sha256(rows).hexdigest()[:16]
        return key_of(key, self.dataset.pixel_format) if self.dataset.pixel_format else key


class Dataset:
    """One table of labelled images, sorted by id, and its division into train, validation and test."""

    def __init__(
        self, source: Source, manifest: Manifest, assignment: Assignment, whole_of: "Dataset | None" = None
    ) -> None:
        """`whole_of` is the dataset whose images a fold divides anew."""
        self._source, self.manifest = source, manifest
        self.name = source.name
        self.source = source.address
        """What opens it again: a plugin's name or an absolute path."""
        self.ids, self.names, self.sizes = manifest.ids, manifest.names, manifest.sizes
        self.groups = manifest.groups
        """Images with equal numbers are not independent: they are twins, or in one of the user's groups."""
        self.assignment = assignment
        """Each image's split, as a position in `SPLITS`."""
        self.multi_label = manifest.labels.ndim == 2
        self.pixel_format: dict[str, Any] = whole_of.pixel_format if whole_of else {}
        """The bands and scale that `decode` needs. It is empty for ordinary 8-bit images."""
        self.carved: list[SplitName] = ["test", "validation"] if whole_of else manifest.carved
        self.validation_carved = "validation" in self.carved

        order, trained = _class_order(manifest, whole_of.assignment if whole_of else assignment)
        self.all_classes = [manifest.label_names[at] for at in order]
        """`classes`, then those that train lacks."""
        self.classes = self.all_classes if whole_of or self.multi_label else self.all_classes[:trained]
        """The classes that are a network's outputs."""
        self.labels: Labels = (
            manifest.labels[:, order] if self.multi_label else np.argsort(order)[manifest.labels]
        )
        """N positions in `all_classes`, or N × classes booleans for multi-label data."""

        train, validation, test = (np.flatnonzero(assignment == split) for split in (TRAIN, VALIDATION, TEST))
        twins = manifest.twins if source.plugin.has_bursts() else np.arange(len(assignment))
        repeated = np.isin(twins[validation], twins[train])
        self.validation_twins = validation[repeated]
        """The rows of the given validation images that are not used, because they have a twin in train."""
        self.test_twins = np.flatnonzero(np.isin(twins[test], twins[assignment != TEST]))
        """The positions within the test split of the images that have a twin in train or validation."""
        self.train, self.validation = Split(train, self), Split(validation[~repeated], self)
        self.test = Split(test, self)
        self.splits = dict(zip(SPLITS, (self.train, self.validation, self.test), strict=True))

        self.image_size: int = whole_of.image_size if whole_of else int(np.median(self.train.sizes.min(1)))
        """The median shorter side of the training images."""
        counts = class_counts(self.train.labels, 0)
        self.imbalance = float(counts.max() / counts[counts > 0].min())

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
        return [*self.manifest.warnings, *warnings_about(self.manifest, self.assignment, self.audit)]

    @cached_property
    def notes(self) -> list[str]:
        """The other findings, which need no action."""
        lesser = notes_about(self.manifest, self.assignment, self.audit)
        return [*self._source.notes, *self.manifest.notes, *lesser]

    def folds(self, k: int) -> list["Dataset"]:
        """Return k divisions of all the images. Each image is in the test split of exactly one."""
        folds = assign_folds(self.manifest.labels, self.groups, k)
        return [self._testing_on(folds == fold) for fold in range(k)]

    def whole(self) -> "Dataset":
        """Return the division with no test images, for the model that is deployed after cross-validation."""
        return self._testing_on(np.zeros(len(self), bool))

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
            from benchmark.data.images.pixels import write_pixels

            with cache.in_use():
                folder = _index_folder(self._source)
                with cache.making(cache.claim("pixels", path.name)), cache.making(folder):
                    if not _is_whole(path):  # unless another command wrote it while this one waited
                        with open_index(folder) as index:
                            report = throttled(progress or silent)
                            write_pixels(path, self.manifest, size, crop, self._source, index, report)
        return path

    def pixels(
        self, split: SplitName, size: int, crop: float | None, progress: Progress | None = None
    ) -> Path:
        """Return a .npy file with one split's rows of `prepared`."""
        images, whole = self.splits[split], self.prepared(size, crop, progress)
        path = cache.claim("pixels", f"{key_of(whole.name, images.indices.tolist())}.npy")
        if not _is_whole(path):
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, np.load(whole, mmap_mode="r")[images.indices])
        return path

    def _testing_on(self, tested: NDArray[np.bool_]) -> "Dataset":
        given = np.where(tested, TEST, TRAIN).astype(np.int8)
        assignment = carve_splits(self.manifest.labels, self.groups, given, ["validation"], self.name)
        return Dataset(self._source, self.manifest, assignment, whole_of=self)


def check_source(name: str, options: Mapping[str, Any] | None = None) -> None:
    """Refuse a misspelt plugin, a bad argument or option, or a missing path, without reading any data."""
    find_source(name, options, silent)


def open_dataset(
    name: str,
    options: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    results: Results | None = None,
) -> Dataset:
    """Open `plugin`, `plugin:argument`, `file.py`, `file.py:Class` or a path."""
    source = find_source(name, options, throttled(progress or silent))
    with cache.in_use():
        state, total = source.state()
        folder = _index_folder(source)
        path = folder / "manifest.npz"
        if not (manifest := load_manifest(path, state)):
            with cache.making(folder):
                manifest = load_manifest(path, state) or _make_manifest(source, path, state, total)
    return Dataset(source, manifest, manifest.assignment)


def _class_order(manifest: Manifest, assignment: Assignment) -> tuple[list[int], int]:
    """Return the order of the classes, and how many of them train has.

    They are listed split by split, so that test labels cannot change the number of another split's class.
    """
    numbers = {name: number for number, name in enumerate(manifest.label_names)}
    counts = [
        class_counts(manifest.labels[assignment == split], len(numbers)) for split in range(len(SPLITS))
    ]
    first_split = np.argmax(np.array(counts) > 0, axis=0)
    order = sorted((numbers[name] for name in in_order(numbers)), key=lambda number: first_split[number])
    return order, int(np.count_nonzero(counts[TRAIN]))


def _make_manifest(source: Source, path: Path, state: str, total: int | None) -> Manifest:
    # Imported here, so that reopening a dataset loads no decoder.
    from benchmark.data.build_manifest import build_manifest
    from benchmark.data.images.index import open_index

    with open_index(path.parent) as index:
        manifest = build_manifest(source, index, total)
    save_manifest(manifest, path, state)
    return manifest


def _index_folder(source: Source) -> Path:
    return cache.claim("index", key_of(source.key, INDEX_REVISION, PIL.__version__))


def _is_whole(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True
