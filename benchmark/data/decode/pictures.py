"""Decoding an image, identifying it by its content, and resizing it."""

import hashlib
import io
import math
import os
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from benchmark.api.datasets import ImageSource
from benchmark.data.decode import scale
from benchmark.data.decode.convert import (
    Pixels,
    as_image,
    as_rgb,
    flattened,
    hash_bytes,
    hash_pixels,
    is_deep,
    orientation_of,
    turned,
)
from benchmark.data.decode.limits import (
    DECODED_PIXELS,
    FILE_BYTES,
    MAX_FILE_BYTES,
    MAX_PIXELS,
    OversizedImage,
    UnreadableImage,
    check_size,
)
from benchmark.data.decode.plain import decode_plain
from benchmark.data.decode.rasters import Raster, open_raster
from benchmark.errors import DataError

SMALLEST_REDUCTION = 64
"""A picture is never decoded at a reduced size whose shorter side is under this."""

_SMALL_FILE_BYTES = 1 << 20
_KEPT_PIXELS = 512 * 512

# The C library keeps freed blocks of up to 32 MB for each thread, but hands larger ones back to the system.
Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]

# MAX_PIXELS takes the place of the first, and the others are about metadata that training does not need.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin|pydicom\.")

type PixelFormat = Mapping[str, Any]
"""`bands`, counted from 1, and the `range` of raw values from black to white. Either may be None."""

_JUDGED_ALONE: PixelFormat = {"bands": None, "range": None}


class Picture(NamedTuple):
    """A decoded image, and what decoding it found out."""

    pixels: Pixels
    """They are reduced by `reduction(min(width, height), needed)`."""

    id: bytes
    width: int
    height: int

    raw: bool = False
    """The pixels were made from raw values, so they depend on the pixel format."""

    range: tuple[float, float] | None = None
    """The robust range of the raw values, if they have more than 8 bits."""

    transparency: bool | None = None
    """For an 8-bit image with four bands, whether the fourth looks like transparency."""

    unreduced: Pixels | None = None
    """The pixels at full size, if they had to be decoded at that size and are few enough to keep."""

    @property
    def image(self) -> Image.Image:
        return as_image(self.pixels)


def decode(
    source: ImageSource, size: int, crop: float | None, pixel_format: PixelFormat | None = None
) -> NDArray[np.uint8]:
    """Return size × size × 3 pixels: the whole image, or its central square of `crop` × the shorter side.

    `pixel_format` is that of the dataset that a model was trained on. Without one the image is judged alone:
    if it is deep, it is scaled by the nominal range of its type.
    """
    pixel_format = _JUDGED_ALONE if pixel_format is None else pixel_format
    return fit(load(source, side_needed(size, crop), pixel_format).pixels, size, crop).copy()


def side_needed(size: int, crop: float | None) -> float:
    """Return the shorter side that a picture needs, to give `size` pixels after the crop."""
    return size / (crop or 1)


def reduction(shorter_side: int, needed: float) -> int:
    """Return the factor by which a picture shrinks while it is decoded. JPEG offers these at little cost."""
    times = shorter_side // math.ceil(max(needed, SMALLEST_REDUCTION))
    return 8 if times >= 8 else 4 if times >= 4 else 2 if times >= 2 else 1


def reduced(pixels: Pixels, needed: float) -> Pixels:
    """Shrink a picture that was decoded at full size by its `reduction`."""
    factor = reduction(min(pixels.shape[:2] if isinstance(pixels, np.ndarray) else pixels.size), needed)
    return as_image(pixels).reduce(factor) if factor > 1 else pixels


def fit(pixels: Pixels, size: int, crop: float | None) -> NDArray[np.uint8]:
    """Crop and resize to size × size × 3. An array that has that shape already is returned as it is."""
    if isinstance(pixels, np.ndarray) and pixels.shape == (size, size, 3) and crop in (None, 1):
        return pixels
    image = as_image(pixels)
    width, height = image.size
    box = (0.0, 0.0, float(width), float(height))
    if crop is not None:
        side = crop * min(width, height)
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.array(as_rgb(image.resize((size, size), Image.Resampling.BICUBIC, box)))


def load(source: ImageSource, needed: float = 0, pixel_format: PixelFormat | None = None) -> Picture:
    """Decode and identify an image, keeping a shorter side of at least `needed` if it has one."""
    if isinstance(source, Image.Image):
        source = from_pillow(source)
    try:
        if isinstance(source, bytes):
            return _load_bytes(source, needed, pixel_format or {})
        if isinstance(source, str | Path):
            return _load_file(source, needed, pixel_format or {})
        return _load_array(source, needed, pixel_format or {})
    except MemoryError:
        raise
    except Exception as error:  # decoders raise all sorts on damaged files
        raise _explained(error, str(source) if isinstance(source, str | Path) else "An image") from error


def from_pillow(image: object) -> Path | NDArray[Any]:
    """Return the file of a PIL image that has only been opened, or else its upright pixels."""
    if not isinstance(image, Image.Image):
        raise DataError(
            f"An image must be a path, bytes, a PIL image or an array, not {type(image).__name__}."
        )
    if isinstance(image, ImageFile.ImageFile) and image.filename and image.tile and not image.tell():
        return Path(os.fsdecode(image.filename))
    try:
        check_size(*image.size)
        upright = turned(image, orientation_of(image))
        return np.asarray(upright if is_deep(upright) else as_rgb(flattened(upright)))
    except MemoryError:
        raise
    except Exception as error:
        raise _explained(error, "An image") from error


def _explained(error: Exception, name: str) -> UnreadableImage:
    if isinstance(error, UnreadableImage):
        return type(error)(error.reason, name)
    if isinstance(error, Image.DecompressionBombError):
        return OversizedImage(f"it is past the limit of {MAX_PIXELS:,} pixels", name)
    if isinstance(error, UnidentifiedImageError):
        return UnreadableImage("not an image, or one whose start is damaged", name)
    if isinstance(error, FileNotFoundError):
        return UnreadableImage("missing file", name)
    if isinstance(error, OSError) and error.filename:
        return UnreadableImage(str(error.strerror).lower(), name)
    return UnreadableImage(f"truncated or damaged ({str(error).strip()})", name)


def _load_file(path: str | Path, needed: float, pixel_format: PixelFormat) -> Picture:
    size = os.stat(path).st_size  # noqa: PTH116  (a Path costs as much as decoding a small image)
    if size > MAX_FILE_BYTES:
        raise OversizedImage(f"its {size:,} bytes are past the limit of {MAX_FILE_BYTES:,}")
    if not size:  # also a pipe or a device, which must not be opened
        raise UnreadableImage("empty file")
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if size <= _SMALL_FILE_BYTES:
            return _load_bytes(file.read(size), needed, pixel_format)
        with FILE_BYTES.holding(size):
            return _load_bytes(file.readall(), needed, pixel_format)


def _load_bytes(content: bytes, needed: float, pixel_format: PixelFormat) -> Picture:
    if not content:
        raise UnreadableImage("empty file")
    unreduced_below = 0 if pixel_format.get("bands") else 2 * max(needed, SMALLEST_REDUCTION)
    if (pixels := decode_plain(content, unreduced_below)) is not None:
        image_id = hash_bytes(content) if content[0] == 0xFF else hash_pixels(pixels)
        return Picture(pixels, image_id, pixels.shape[1], pixels.shape[0], unreduced=pixels)
    if not pixel_format:  # models that were stored without one saw what Pillow makes of a file
        try:
            return _load_with_pillow(content, needed, pixel_format)
        except UnidentifiedImageError:
            pass
    if not (unread := open_raster(content)):
        return _load_with_pillow(content, needed, pixel_format)
    with DECODED_PIXELS.holding(unread.width * unread.height * unread.bands):
        return _from_raster(unread.read(), needed, pixel_format)


def _load_with_pillow(content: bytes, needed: float, pixel_format: PixelFormat) -> Picture:
    # The two common formats are named alone, because loading all of Pillow's readers takes a while.
    common = content.startswith((b"\xff\xd8\xff", b"\x89PNG"))
    image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG") if common else _formats())
    width, height = image.size
    check_size(width, height)
    if image.format not in ("JPEG", "MPO") or pixel_format.get("bands"):
        with DECODED_PIXELS.holding(width * height):
            return _from_image(image, needed, pixel_format)
    factor = reduction(min(width, height), needed)
    image.draft(None, (width // factor, height // factor))
    # A progressive JPEG is held at full size until its last scan.
    with DECODED_PIXELS.holding(
        width * height if "progressive" in image.info else image.width * image.height
    ):
        upright = flattened(turned(image, orientation_of(image)))
    return Picture(
        upright, hash_bytes(content), *((width, height) if upright.size == image.size else (height, width))
    )


@cache
def _formats() -> tuple[str, ...]:
    """Return the formats that Pillow may try. They are named because some others run outside programs."""
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    Image.init()
    names = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
    return tuple(name for name in names if name in Image.OPEN)


def _load_array(array: NDArray[Any], needed: float, pixel_format: PixelFormat) -> Picture:
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3):
        raise UnreadableImage(
            f"an array must be of numbers and height × width (× bands), not {array.dtype} {array.shape}"
        )
    height, width = array.shape[:2]
    check_size(width, height)
    values = np.atleast_3d(array * np.uint8(255) if array.dtype == bool else array)
    ordinary = values.dtype == np.uint8 and values.shape[2] in (1, 3, 4) and not pixel_format.get("bands")
    pixels = values[..., 0] if values.shape[2] == 1 else values
    if ordinary and values.shape[2] != 4 and reduction(min(width, height), needed) == 1:
        return Picture(pixels, hash_pixels(pixels), width, height, unreduced=pixels)
    with DECODED_PIXELS.holding(width * height):
        if ordinary:
            return _from_image(Image.fromarray(pixels), needed, pixel_format)
        return _from_raster(Raster(values), needed, pixel_format)


def _from_image(image: Image.Image, needed: float, pixel_format: PixelFormat) -> Picture:
    orientation = orientation_of(image)
    if is_deep(image) or pixel_format.get("bands"):
        values = np.asarray(image if is_deep(image) or image.mode == "RGBA" else flattened(image))
        return _from_raster(Raster(np.atleast_3d(values), orientation=orientation), needed, pixel_format)
    transparency = scale.is_transparency(np.asarray(image)) if image.mode == "RGBA" else None
    if pixel_format is _JUDGED_ALONE and image.format == "TIFF" and transparency is False:
        image = image.convert("RGB")  # The fourth band is a measurement, such as infrared.
    upright = turned(flattened(image), orientation)
    picture = Picture(
        reduced(upright, needed), hash_pixels(upright), *upright.size, transparency=transparency
    )
    return picture._replace(unreduced=upright) if upright.width * upright.height <= _KEPT_PIXELS else picture


def _from_raster(raster: Raster, needed: float, pixel_format: PixelFormat) -> Picture:
    values, bands = raster.values, pixel_format.get("bands")
    shown, own_range = scale.chosen_bands(raster, bands), None
    if shown.dtype != np.uint8 and (not pixel_format or pixel_format is _JUDGED_ALONE):
        shown = scale.eight_bits(np.nan_to_num(shown, posinf=0, neginf=0), *scale.nominal_range(shown), None)
    elif shown.dtype != np.uint8:
        own_range = scale.robust_range(shown, raster.no_data)
        black, white = pixel_format.get("range") or own_range or (0, 1)
        shown = scale.eight_bits(shown, black, white, raster.no_data)
    if raster.alpha and not bands and values.shape[2] in (2, 4) and scale.is_transparency(values):
        alpha = scale.eight_bits(values[..., -1:], 0, scale.opaque(values), None)
        shown = np.concatenate([shown, alpha], axis=2)
    image = Image.fromarray(shown[..., 0] if shown.shape[2] == 1 else shown)
    upright = turned(flattened(image), raster.orientation)
    digest = hashlib.sha256(f"{values.dtype.name}{values.shape}{raster.orientation}".encode())
    digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return Picture(reduced(upright, needed), digest.digest()[:16], *upright.size, raw=True, range=own_range)
