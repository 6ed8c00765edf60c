"""Writing a dataset's images, decoded and resized, as one array on disk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmark import cache
from benchmark.data.decode.limits import UnreadableImage, UnsupportedImage
from benchmark.data.decode.pictures import PixelFormat, fit, load, reduced, reduction, side_needed
from benchmark.data.images.index import Index, bytes_of
from benchmark.data.manifest import Manifest, id_list
from benchmark.data.parallel import Progress, mapped
from benchmark.data.readers.sources import CheckedSample, Source
from benchmark.errors import DataError
from benchmark.folders import replacing
from benchmark.text import some

Resized = tuple[bytes, NDArray[np.uint8]]
"""An image's id, and its pixels."""


@dataclass
class PixelWriter:
    """Places the images by id, so a source may change its order, and an edited image cannot slip in."""

    manifest: Manifest
    size: int
    crop: float | None
    pixel_format: PixelFormat

    def __post_init__(self) -> None:
        self._missing: dict[bytes, list[int]] = {}
        for row, image_id in enumerate(id_list(self.manifest.ids)):
            self._missing.setdefault(image_id, []).append(row)

    def write(self, path: Path, source: Source, index: Index, progress: Progress) -> None:
        total, what = len(self.manifest.ids), f"Resizing {source.name} to {self.size} px"
        shape = (total, self.size, self.size, 3)
        cache.require_space(math.prod(shape))
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        # The file is written, not mapped, because a full disk is then an error rather than a crash.
        with replacing(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            start, done = file.tell(), 0
            for image_id, pixels in chain(self._from_previews(index), self._from_source(source)):
                for row in self._missing.pop(image_id, []):
                    file.seek(start + row * pixels.nbytes)
                    file.write(np.ascontiguousarray(pixels).data)
                    done += 1
                    progress(what, done, total)
            if self._missing:
                raise DataError(
                    f"{source.name} has changed since it was opened: {some(self._missing_names())}. "
                    "Run the command again. A dataset plugin must give the same samples, under the same "
                    "names, every time."
                )

    def _missing_names(self) -> list[str]:
        return [self.manifest.names[rows[0]] for rows in self._missing.values()]

    def _from_previews(self, index: Index) -> Iterator[Resized]:
        if self.pixel_format.get("bands"):
            return
        shorter, needed = self.manifest.sizes.min(axis=1).tolist(), side_needed(self.size, self.crop)
        fitting = {side for side in set(shorter) if reduction(side, needed) == reduction(side, 0)}

        def resize(preview: Resized) -> NDArray[np.uint8] | None:
            image_id, pixels = preview
            if not (rows := self._missing.get(image_id)):
                return None
            if min(pixels.shape[:2]) == shorter[rows[0]]:
                return fit(reduced(pixels, needed), self.size, self.crop)
            return fit(pixels, self.size, self.crop) if shorter[rows[0]] in fitting else None

        resized = mapped(resize, index.previews(), lambda preview: preview[1].nbytes + 3 * self.size**2)
        yield from ((preview[0], pixels) for preview, pixels in resized if pixels is not None)

    def _from_source(self, source: Source) -> Iterator[Resized]:
        if not (names := set(self._missing_names())):
            return
        samples = (sample for sample in source.items() if sample.name in names or sample.name.startswith("#"))
        results = mapped(self._decode, samples, lambda sample: bytes_of(sample.image) + 3 * self.size**2)
        yield from (result for _, result in results if result)

    def _decode(self, sample: CheckedSample) -> Resized | None:
        try:
            picture = load(sample.image, side_needed(self.size, self.crop), self.pixel_format)
            image_id = picture.id
            if image_id not in self._missing:  # the format of a model from other data may give another id
                image_id = load(sample.image, 0, {"bands": self.manifest.bands}).id
        except UnsupportedImage as error:
            raise UnsupportedImage(error.reason, sample.name) from None
        except UnreadableImage:
            return None  # `write` names whatever is still missing at the end
        return image_id, fit(picture.pixels, self.size, self.crop)
