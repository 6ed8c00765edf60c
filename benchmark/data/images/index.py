"""What is known of each image of a source, kept so that no unchanged image is examined twice."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmark import cache
from benchmark.api.datasets import ImageSource
from benchmark.data.decode import OversizedImage, UnreadableImage, load
from benchmark.data.parallel import mapped
from benchmark.data.readers.sources import CheckedSample, signature
from benchmark.data.splits.near_duplicates import THUMBNAIL_BYTES, thumbnail
from benchmark.errors import DataError

_TINY_PIXELS = 64 * 64
_USEFUL_SIDE = 224
_SAVE_SECONDS = 2
_ROOM_FOR_PREVIEWS = 5 << 30

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA cache_size = -100000;
CREATE TABLE IF NOT EXISTS facts (signature BLOB PRIMARY KEY, id, width, height) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS previews (id BLOB PRIMARY KEY, width, height, rgb);
CREATE TABLE IF NOT EXISTS thumbnails (id BLOB PRIMARY KEY, bytes);
"""


class Facts(NamedTuple):
    id: bytes
    width: int
    height: int


class _Job(NamedTuple):
    item: CheckedSample
    signature: bytes
    known: Facts | None


class _Finding(NamedTuple):
    facts: Facts
    preview: tuple[int, int, bytes] | None
    thumbnail: bytes | None


class Index:
    """Besides facts, it keeps a preview where decoding again would cost far more than reading one back:
    the pixels of a tiny image, and those of a large one at an eighth of its size."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._seen: set[bytes] = set()

    def examine(
        self, items: Iterable[CheckedSample], thumbnails: bool
    ) -> Iterator[tuple[CheckedSample, Facts | str]]:
        """Each item with its facts, or with the reason why it cannot be read."""
        saved, roomy = time.monotonic(), cache.has_space(_ROOM_FOR_PREVIEWS)
        work = partial(_examine, thumbnails=thumbnails)
        for job, found in mapped(work, map(self._job, items), _weight, picklable=True):
            if isinstance(found, _Finding):
                self._remember(job.signature, found if roomy else found._replace(preview=None))
                found = found.facts
            if time.monotonic() > saved + _SAVE_SECONDS:
                self._database.commit()
                saved, roomy = time.monotonic(), cache.has_space(_ROOM_FOR_PREVIEWS)
            yield job.item, found

    def preview(self, image_id: bytes) -> Image.Image | None:
        row = self._database.execute("SELECT width, height, rgb FROM previews WHERE id = ?", (image_id,))
        found = row.fetchone()
        return Image.frombytes("RGB", found[:2], found[2]) if found else None

    def thumbnails(self, ids: Iterable[bytes]) -> NDArray[np.uint8]:
        """A row for each image, for `find_bursts`."""
        joined = bytearray()
        for image_id in ids:
            joined += self._database.execute(
                "SELECT bytes FROM thumbnails WHERE id = ?", (image_id,)
            ).fetchone()[0]
        return np.frombuffer(joined, np.uint8).reshape(-1, THUMBNAIL_BYTES)

    def forget_unseen(self) -> None:
        """Drop the images that `examine` did not meet, which have been edited or removed."""
        known = self._database.execute("SELECT signature FROM facts")
        if gone := [row for row in known if row[0] not in self._seen]:
            self._database.executemany("DELETE FROM facts WHERE signature = ?", gone)
            for table in ("previews", "thumbnails"):
                self._database.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM facts)")

    def _job(self, item: CheckedSample) -> _Job:
        mark = signature(item.image)
        self._seen.add(mark)
        row = self._database.execute("SELECT id, width, height FROM facts WHERE signature = ?", (mark,))
        known = row.fetchone()
        # A known image is let go at once, so that a batch of them weighs nothing.
        return _Job(item._replace(image=b""), mark, Facts(*known)) if known else _Job(item, mark, None)

    def _remember(self, mark: bytes, found: _Finding) -> None:
        self._database.execute("INSERT OR IGNORE INTO facts VALUES (?, ?, ?, ?)", (mark, *found.facts))
        if found.thumbnail:
            self._database.execute(
                "INSERT OR IGNORE INTO thumbnails VALUES (?, ?)", (found.facts.id, found.thumbnail)
            )
        if found.preview:
            row = (found.facts.id, *found.preview)
            self._database.execute("INSERT OR IGNORE INTO previews VALUES (?, ?, ?, ?)", row)


@contextmanager
def open_index(folder: Path) -> Iterator[Index]:
    """The caller holds `cache.making(folder)`. What was examined is kept even if the rest is interrupted."""
    cache.require_space(0)
    folder.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / "images.sqlite")) as database:
            database.executescript(_SCHEMA)
            try:
                yield Index(database)
            finally:
                database.commit()
    except sqlite3.Error as error:
        raise DataError(
            f"The cache in {folder} cannot be used: {error}. Run `bench cache --clear`."
        ) from None


def bytes_of(image: ImageSource) -> int:
    if not isinstance(image, str | Path):
        return len(image) if isinstance(image, bytes) else np.asarray(image).nbytes
    try:
        return Path(image).stat().st_size
    except (OSError, ValueError):
        return 0


def _weight(job: _Job) -> int:
    return 0 if job.known else bytes_of(job.item.image)


def _examine(job: _Job, thumbnails: bool) -> Facts | _Finding | str:
    if settled := job.item.problem or job.known:
        return settled
    try:
        picture = load(job.item.image)
    except OversizedImage as error:
        raise DataError(f"{job.item.name} is too large: {error.reason}. Shrink or remove it.") from None
    except UnreadableImage as error:
        return error.reason
    image = picture.image
    keep = picture.width * picture.height <= _TINY_PIXELS or min(image.size) >= _USEFUL_SIDE
    facts = Facts(picture.id, picture.width, picture.height)
    return _Finding(
        facts, (*image.size, image.tobytes()) if keep else None, thumbnail(image) if thumbnails else None
    )
