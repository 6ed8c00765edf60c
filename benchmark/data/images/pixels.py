"""Writing a split's images, decoded and resized, as one array on disk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmark import cache
from benchmark.data.decode import UnreadableImage, fit, load, reduction, side_needed
from benchmark.data.images.index import Index, bytes_of
from benchmark.data.labels import some
from benchmark.data.manifest import Manifest
from benchmark.data.parallel import Progress, mapped
from benchmark.data.readers.sources import CheckedSample, Source
from benchmark.errors import DataError
from benchmark.folders import replacing

Decoded = Iterator[tuple[bytes, NDArray[np.uint8]]]


def write_pixels(
    path: Path,
    split: Manifest,
    size: int,
    crop: float | None,
    source: Source,
    index: Index,
    progress: Progress,
) -> None:
    shape = (len(split.ids), size, size, 3)
    cache.require_space(int(np.prod(shape)))
    # Images are placed by id, so a source may change its order, and an edited image cannot slip in.
    missing: dict[bytes, list[int]] = {}
    for row, image_id in enumerate(split.ids):
        missing.setdefault(image_id.tobytes(), []).append(row)

    def decoded() -> Decoded:
        yield from _from_previews(split, list(missing.items()), size, crop, index)
        if missing:
            yield from _from_source({split.names[rows[0]] for rows in missing.values()}, size, crop, source)

    with replacing(path) as partial, partial.open("wb") as file:
        # Written, not mapped: a full disk is then an error rather than a crash.
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        start, done = file.tell(), 0
        for image_id, pixels in decoded():
            for row in missing.pop(image_id, []):
                file.seek(start + row * pixels.nbytes)
                file.write(pixels.data)
                done += 1
                progress(f"Resizing {source.name} to {size} px", done, len(split.ids))
        if missing:
            raise DataError(
                f"{source.name} has changed since it was opened: "
                f"{some(split.names[rows[0]] for rows in missing.values())}. Run the command again. "
                "A dataset plugin must give the same samples, under the same names, every time."
            )


def _from_previews(
    split: Manifest, wanted: list[tuple[bytes, list[int]]], size: int, crop: float | None, index: Index
) -> Decoded:
    shorter = split.sizes.min(axis=1).tolist()
    needed = side_needed(size, crop)
    fitting = {side for side in set(shorter) if reduction(side, needed) == reduction(side, 0)}
    previews = (
        (image_id, preview)
        for image_id, rows in wanted
        if shorter[rows[0]] in fitting and (preview := index.preview(image_id))
    )

    def resize(job: tuple[bytes, Image.Image]) -> NDArray[np.uint8]:
        return fit(job[1], size, crop)

    for job, pixels in mapped(resize, previews, lambda job: 3 * (job[1].width * job[1].height + size**2)):
        yield job[0], pixels


def _from_source(names: set[str], size: int, crop: float | None, source: Source) -> Decoded:
    def decode(item: CheckedSample) -> tuple[bytes, NDArray[np.uint8]] | None:
        try:
            picture = load(item.image, side_needed(size, crop))
        except UnreadableImage:
            return None  # the caller names whatever is still missing at the end
        return picture.id, fit(picture.image, size, crop)

    items = (item for item in source.items() if item.name in names or item.name.startswith("#"))
    results = mapped(decode, items, lambda item: bytes_of(item.image) + 3 * size**2)
    return (result for _, result in results if result)
