"""Opening a dataset: the data layer's front door."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL

from benchmark import cache
from benchmark.data.labels import SplitName
from benchmark.data.manifest import Audit, Manifest, Split, load_manifest, save_manifest
from benchmark.data.parallel import Progress, silent, throttled
from benchmark.data.readers.sources import Source, find_source
from benchmark.errors import DataError
from benchmark.store.keys import key_of

__all__ = ["Audit", "Dataset", "Progress", "Split", "SplitName", "check_source", "open_dataset"]

INDEX_REVISION = 3
"""Raise it when the same source would get another index or manifest."""

PIXELS_REVISION = 1
"""Raise it when the same image would get other pixels."""


class Dataset:
    """Labelled images in three splits, none of them empty."""

    def __init__(self, source: Source, manifest: Manifest) -> None:
        self._source = source
        self.name = source.name
        self.source = source.address
        """What opens it again: a plugin's name or an absolute path."""
        self.classes = manifest.classes
        """The training classes, which are a network's outputs."""
        self.all_classes = manifest.all_classes
        """`classes`, then those that train lacks."""
        self.splits = manifest.splits
        self.train = manifest.splits["train"]
        self.validation = manifest.splits["validation"]
        self.test = manifest.splits["test"]
        self.carved = manifest.carved
        self.validation_carved = "validation" in manifest.carved
        self.notes = [*source.notes, *manifest.notes]
        """What the user must be told before training."""
        self.audit = manifest.audit
        self.fingerprint = key_of(*(split.fingerprint for split in self.splits.values()))
        self.image_size = int(np.median(self.train.sizes.min(axis=1)))
        """The median shorter side of the training images."""
        counts = np.bincount(self.train.labels)
        self.imbalance = float(counts.max() / counts.min())

    def pixels(
        self, split: SplitName, size: int, crop: float | None, progress: Progress | None = None
    ) -> Path:
        """A .npy file of uint8, N × size × size × 3, as `decode` gives them. Its name is a content key."""
        if size < 1 or not (crop is None or 0 < crop <= 1):
            raise DataError(f"Images need a size of 1 or more and a crop in (0, 1], not {size} and {crop}.")
        images = self.splits[split]
        key = key_of(images.images_key, size, crop and float(crop), PIXELS_REVISION, PIL.__version__)
        path = cache.claim("pixels", f"{key}.npy")
        if not _is_whole(path):
            from benchmark.data.images.index import open_index
            from benchmark.data.images.pixels import write_pixels

            with cache.in_use():
                folder = _index_folder(self._source)
                with cache.making(cache.claim("pixels", path.name)), cache.making(folder):
                    if not _is_whole(path):  # unless another command wrote it while this one waited
                        with open_index(folder) as index:
                            report = throttled(progress or silent)
                            write_pixels(path, images, size, crop, self._source, index, report)
        return path


def check_source(name: str, options: Mapping[str, Any] | None = None) -> None:
    """Refuse a misspelt plugin, a bad argument or option, or a missing path, without reading any data."""
    find_source(name, options, silent)


def open_dataset(
    name: str, options: Mapping[str, Any] | None = None, progress: Progress | None = None
) -> Dataset:
    """`name` is `plugin`, `plugin:argument`, `file.py`, `file.py:Class` or a path."""
    source = find_source(name, options, throttled(progress or silent))
    with cache.in_use():
        state, total = source.state()
        folder = _index_folder(source)
        path = folder / "manifest.npz"
        if not (manifest := load_manifest(path, state)):
            with cache.making(folder):
                manifest = load_manifest(path, state) or _make_manifest(source, path, state, total)
    return Dataset(source, manifest)


def _make_manifest(source: Source, path: Path, state: str, total: int | None) -> Manifest:
    # Imported here, so that reopening a dataset loads no decoder.
    from benchmark.data.build_manifest import survey
    from benchmark.data.images.index import open_index

    with open_index(path.parent) as index:
        manifest = survey(source, index, total)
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
