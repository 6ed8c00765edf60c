"""The one decoder, which training and prediction share: any image to an upright 8-bit RGB picture."""

from benchmark.data.decode.limits import MAX_FILE_BYTES, MAX_PIXELS, OversizedImage, UnreadableImage
from benchmark.data.decode.pictures import decode, from_pillow, load

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "OversizedImage",
    "UnreadableImage",
    "decode",
    "from_pillow",
    "load",
]
