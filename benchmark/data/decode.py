"""The one decoder: any image to the upright RGB picture that a person sees."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from benchmark.api.datasets import ImageSource
from benchmark.errors import DataError

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30
BACKGROUND = (255, 255, 255)
SMALLEST_REDUCTION = 64
"""A picture is never decoded at a reduced size whose shorter side is under this."""

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.init()
# Named, because some of Pillow's other formats run outside programs.
_FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
    if name in Image.OPEN
]
# MAX_PIXELS takes the place of the first, and the second is about metadata that training does not need.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImage(DataError):
    """An image is missing or damaged."""

    def __init__(self, reason: str, name: str = "An image") -> None:
        super().__init__(f"{name} cannot be read: {reason}.")
        self.reason = reason


class OversizedImage(UnreadableImage):
    """An image is past a limit of size."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """Upright RGB, reduced by `reduction(min(width, height), needed)`."""

    id: bytes
    width: int
    height: int


def decode(
    source: ImageSource, size: int, crop: float | None, pixel_format: dict[str, object] | None = None
) -> NDArray[np.uint8]:
    """The image as size × size × 3: squashed whole, or its central square of `crop` × the shorter side."""
    return fit(load(source, side_needed(size, crop)).image, size, crop)


def side_needed(size: int, crop: float | None) -> float:
    return size / (crop or 1)


def reduction(shorter_side: int, needed: float) -> int:
    """The factor by which a picture shrinks while it is decoded. JPEG offers these at little cost."""
    least = max(needed, SMALLEST_REDUCTION)
    return next((factor for factor in (8, 4, 2) if shorter_side // factor >= least), 1)


def fit(image: Image.Image, size: int, crop: float | None) -> NDArray[np.uint8]:
    width, height = image.size
    box = (0.0, 0.0, float(width), float(height))
    if crop is not None:
        side = crop * min(width, height)
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC, box))


def load(source: ImageSource, needed: float = 0) -> Picture:
    """Decode and identify an image, keeping a shorter side of at least `needed` if it has one."""
    if isinstance(source, Image.Image):
        source = from_pillow(source)
    if isinstance(source, str | Path):
        with _explaining(str(source)):
            return _load(_read(Path(source)), needed)
    with _explaining("An image"):
        return _load(source, needed)


def from_pillow(image: object) -> Path | NDArray[np.uint8]:
    """The file of a PIL image that has only been opened, so that it counts as that file; else its pixels."""
    if not isinstance(image, Image.Image):
        raise DataError(
            f"An image must be a path, bytes, a PIL image or an array, not {type(image).__name__}."
        )
    if isinstance(image, ImageFile.ImageFile) and image.filename and image.tile and not image.tell():
        return Path(os.fsdecode(image.filename))
    with _explaining("An image"):
        _check_size(*image.size)
        return np.asarray(_upright_rgb(image))


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as error:
        raise type(error)(error.reason, name) from None
    except Image.DecompressionBombError:
        raise OversizedImage(f"it is past the limit of {MAX_PIXELS:,} pixels", name) from None
    except UnidentifiedImageError:
        raise UnreadableImage("not an image, or one whose start is damaged", name) from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise all sorts on damaged files
        raise UnreadableImage(f"truncated or damaged ({str(error).strip()})", name) from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise OversizedImage(f"its {width:,} × {height:,} pixels are past the limit of {MAX_PIXELS:,}")
    if not width * height:
        raise UnreadableImage("it has no pixels")


def _read(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise OversizedImage(f"its {size:,} bytes are past the limit of {MAX_FILE_BYTES:,}")
        return path.read_bytes() if size else b""
    except FileNotFoundError:
        raise UnreadableImage("missing file") from None
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from None


def _load(source: bytes | NDArray[np.uint8], needed: float) -> Picture:
    image = _open(source)
    width, height = image.size
    _check_size(width, height)
    factor = reduction(min(width, height), needed)
    if isinstance(source, bytes) and image.format in ("JPEG", "MPO"):
        image.draft(None, (width // factor, height // factor))
        upright = _upright_rgb(image)
        if upright.size != image.size:
            width, height = height, width
        return Picture(upright, hashlib.sha256(source).digest()[:16], width, height)
    upright = _upright_rgb(image)
    digest = hashlib.sha256(b"%dx%d" % upright.size)
    digest.update(upright.tobytes())
    return Picture(upright.reduce(factor) if factor > 1 else upright, digest.digest()[:16], *upright.size)


def _open(source: bytes | NDArray[np.uint8]) -> Image.Image:
    if isinstance(source, bytes):
        if not source:
            raise UnreadableImage("empty file")
        return Image.open(io.BytesIO(source), formats=_FORMATS)
    if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UnreadableImage(
            f"an array must be uint8 and height × width (× 1, 3 or 4), not {source.dtype} {source.shape}"
        )
    return Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)


def _upright_rgb(image: Image.Image) -> Image.Image:
    image.load()  # first, because the TIFF reader turns the picture itself and then drops the tag
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip everything above 255 to white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    usual_white = 1.0 if image.mode == "F" else 65535.0
    black, white = min(float(values.min()), 0.0), max(float(values.max()), usual_white)
    return Image.fromarray(np.rint((values - black) * (255 / (white - black))).astype(np.uint8))
