"""A database of what is known about each image of a source, so that no unchanged image is decoded twice."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark import cache
from benchmark.api.datasets import ImageSource
from benchmark.data.decode.limits import OversizedImage, UnreadableImage, UnsupportedImage
from benchmark.data.decode.pictures import PixelFormat, load
from benchmark.data.parallel import mapped
from benchmark.data.readers.sources import CheckedSample, signature
from benchmark.data.splits.similarity import THUMBNAIL_BYTES, thumbnail
from benchmark.errors import DataError

_TINY_PIXELS = 64 * 64
_USEFUL_SIDE = 224
_SAVE_SECONDS = 2
_ROOM_FOR_PREVIEWS = 5 << 30
_MOST_PREVIEW_BYTES = 2 << 30
_PAGE_BYTES = 16384

# Rows are only appended and scanned, since a key that is a hash makes each write and read a random one.
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS facts (signature, id, width, height, raw, low, high, transparency);
CREATE TABLE IF NOT EXISTS previews (id, height, width, pixels);
CREATE TABLE IF NOT EXISTS thumbnails (id, bytes);
"""


class Facts(NamedTuple):
    """What a `Picture` tells about its image. `low` and `high` are its range."""

    id: bytes
    width: int
    height: int
    raw: bool
    low: float | None
    high: float | None
    transparency: bool | None


class _NewImage(NamedTuple):
    facts: Facts
    preview: tuple[int, int, bytes] | None
    thumbnail: bytes | None


class Index:
    """The facts and the thumbnail of each image, and previews of some.

    A preview is kept where decoding again would cost far more than reading it back: the pixels of a small
    image, and those of a large one at an eighth of its size.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._seen: set[bytes] = set()
        self._unsaved: list[tuple[bytes, _NewImage]] = []
        self._unsaved_bytes = 0

    def examine(
        self, samples: Iterable[CheckedSample], bands: Sequence[int] | None, thumbnails: bool
    ) -> Iterator[tuple[CheckedSample, Facts | str]]:
        """Yield each sample with its facts, or with the reason why it cannot be read."""
        known = {row[0]: Facts(*row[1:]) for row in self._database.execute("SELECT * FROM facts")}
        pixel_format, suffix = {"bands": bands, "range": None}, repr(bands).encode()

        def work(job: tuple[CheckedSample, bytes]) -> Facts | _NewImage | str:
            sample, mark = job
            return sample.problem or known.get(mark) or _examine(sample, pixel_format, thumbnails)

        jobs = ((sample, signature(sample.image) + suffix) for sample in samples)
        saved = time.monotonic()
        for (sample, mark), found in mapped(work, jobs, lambda job: bytes_of(job[0].image)):
            self._seen.add(mark)
            if isinstance(found, _NewImage):
                self._unsaved.append((mark, found))
                self._unsaved_bytes += len(found.preview[2]) if found.preview else 0
                found = found.facts
                if time.monotonic() > saved + _SAVE_SECONDS or self._unsaved_bytes > cache.SPARE_BYTES // 2:
                    self.save()
                    saved = time.monotonic()
            yield sample, found
        self.save()

    def save(self) -> None:
        """Write what has been examined since the last call."""
        new, self._unsaved, self._unsaved_bytes = self._unsaved, [], 0
        [[size]] = self._database.execute("SELECT * FROM pragma_page_count")
        roomy = size * _PAGE_BYTES < _MOST_PREVIEW_BYTES and cache.has_space(_ROOM_FOR_PREVIEWS)
        with self._database as database:
            database.executemany(
                "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((mark, *found.facts) for mark, found in new),
            )
            database.executemany(
                "INSERT INTO thumbnails VALUES (?, ?)",
                ((found.facts.id, found.thumbnail) for _, found in new if found.thumbnail),
            )
            database.executemany(
                "INSERT INTO previews VALUES (?, ?, ?, ?)",
                ((found.facts.id, *found.preview) for _, found in new if found.preview and roomy),
            )

    def previews(self) -> Iterator[tuple[bytes, NDArray[np.uint8]]]:
        """Yield each preview's id and pixels, at full size or else as small as `load` gives them."""
        for image_id, height, width, pixels in self._database.execute("SELECT * FROM previews"):
            shape = (height, width) if len(pixels) == height * width else (height, width, 3)
            yield image_id, np.ndarray(shape, np.uint8, pixels)

    def thumbnails(self, ids: Sequence[bytes]) -> NDArray[np.uint8]:
        """Return a row for each of the distinct `ids`."""
        rows = {image_id: row for row, image_id in enumerate(ids)}
        table = np.zeros((len(ids), THUMBNAIL_BYTES), np.uint8)
        for image_id, content in self._database.execute("SELECT * FROM thumbnails"):
            if image_id in rows:
                table[rows[image_id]] = np.frombuffer(content, np.uint8)
        return table

    def forget_unseen(self) -> None:
        """Drop the images that `examine` did not meet, which have been edited or removed."""
        known = self._database.execute("SELECT rowid, signature FROM facts")
        if gone := [(row,) for row, mark in known if mark not in self._seen]:
            with self._database as database:
                database.executemany("DELETE FROM facts WHERE rowid = ?", gone)
                for table in ("previews", "thumbnails"):  # an image that was moved or touched has two rows
                    newest = f"SELECT max(rowid) FROM {table} WHERE id IN (SELECT id FROM facts) GROUP BY id"
                    database.execute(f"DELETE FROM {table} WHERE rowid NOT IN ({newest})")


@contextmanager
def open_index(folder: Path) -> Iterator[Index]:
    """The caller holds `cache.making(folder)`. What was examined is kept even if the rest is interrupted."""
    cache.require_space(0)
    folder.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / "images.sqlite")) as database:
            database.executescript(_SCHEMA)
            index = Index(database)
            try:
                yield index
            finally:
                index.save()
    except sqlite3.Error as error:
        raise DataError(f"The cache in {folder} cannot be used: {error}. {cache.REMEDY}") from None


def bytes_of(image: ImageSource) -> int:
    """Return the size of an image that is given as bytes or pixels, and 0 for a path."""
    if isinstance(image, str | Path):
        return 0
    return len(image) if isinstance(image, bytes) else np.asarray(image).nbytes


def _examine(sample: CheckedSample, pixel_format: PixelFormat, thumbnails: bool) -> _NewImage | str:
    try:
        picture = load(sample.image, 0, pixel_format)
    except OversizedImage as error:
        raise DataError(f"{sample.name} is too large: {error.reason}. Shrink or remove it.") from None
    except UnsupportedImage as error:
        raise UnsupportedImage(error.reason, sample.name) from None
    except UnreadableImage as error:
        return error.reason
    width, height, kept = picture.width, picture.height, picture.unreduced
    if not picture.raw and (width * height <= _TINY_PIXELS or min(width, height) >= 8 * _USEFUL_SIDE):
        kept = picture.pixels
    pixels = None if kept is None else np.asarray(kept)
    preview = None if pixels is None else (pixels.shape[0], pixels.shape[1], pixels.tobytes())
    low, high = picture.range or (None, None)
    facts = Facts(picture.id, width, height, picture.raw, low, high, picture.transparency)
    return _NewImage(facts, preview, thumbnail(picture.image) if thumbnails else None)
