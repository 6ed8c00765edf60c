"""Turning what Pillow decoded into an upright grey or RGB picture, and hashing that."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

BACKGROUND = (255, 255, 255)
_HASHED_ROWS = 256

type Pixels = Image.Image | NDArray[np.uint8]
"""Upright 8-bit grey or RGB, in whichever form it was decoded to."""


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def orientation_of(image: Image.Image) -> int:
    image.load()  # first, because the TIFF reader turns the picture itself and then drops the tag
    found = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(found) if found in range(2, 9) else 1


def turned(image: Image.Image, orientation: int) -> Image.Image:
    if orientation == 1:
        return image
    # Pillow rewrites the other metadata as it turns an image, and fails on the odd tags of some cameras.
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(bare, in_place=True)
    return bare


def flattened(image: Image.Image) -> Image.Image:
    """Return the image as grey or RGB, laid on the background if it has transparency."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image if image.mode == "L" else as_rgb(image)


def as_rgb(image: Image.Image) -> Image.Image:
    return image if image.mode == "RGB" else image.convert("RGB")


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels


def hash_bytes(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def hash_pixels(pixels: Pixels) -> bytes:
    """Hash the size and the RGB values. A large image goes in strips, so that it is never copied whole."""
    if isinstance(pixels, np.ndarray) and pixels.ndim == 3:
        return hash_bytes(b"%dx%d" % (pixels.shape[1], pixels.shape[0]) + pixels.tobytes())
    image = as_image(pixels)
    digest = hashlib.sha256(b"%dx%d" % image.size)
    for top in range(0, image.height, _HASHED_ROWS):
        strip = image.crop((0, top, image.width, min(top + _HASHED_ROWS, image.height)))
        digest.update(as_rgb(strip).tobytes())
    return digest.digest()[:16]
