"""Decoding small JPEG, PNG and WebP files that have no metadata.

Pillow spends several times longer on the header of such a file than the codec spends on its pixels.
Calling the codec directly gives the same pixels.
"""

import re
import struct
from collections.abc import Callable

import imagecodecs
import numpy as np
from numpy.typing import NDArray

MAX_PLAIN_PIXELS = 1 << 20

# A JFIF segment and quantisation tables, and then at once the frame: 8-bit baseline, grey or colour.
_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF\0.{9}(?:\xff\xdb\0(?:\x43.{65}|\x84.{130}))+\xff\xc0\0[\x0b\x11]\x08(.{4})",
    re.DOTALL,
)
# The header (8-bit grey or RGB, not interlaced), and then at once the pixels.
_PNG = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR(.{8})\x08[\0\2]\0\0\0.{4}(.{4})IDAT", re.DOTALL)
_PNG_FRAMING_BYTES = 57
# One lossless frame. Its next 32 bits hold the width and height, less one, and then a flag for transparency.
_WEBP = re.compile(rb"RIFF.{4}WEBPVP8L.{4}\x2f(.{4})", re.DOTALL)


def decode_plain(content: bytes, below_side: float) -> NDArray[np.uint8] | None:
    """Return the pixels, or None unless this is such a file and its shorter side is under `below_side`."""
    decoder: Callable[[bytes], NDArray[np.uint8]]
    if (header := _JPEG.match(content)) and content.endswith(b"\xff\xd9"):
        sides, decoder = struct.unpack(">HH", header[1]), imagecodecs.jpeg8_decode
    elif (header := _PNG.match(content)) and len(content) == _PNG_FRAMING_BYTES + int.from_bytes(header[2]):
        sides, decoder = struct.unpack(">II", header[1]), imagecodecs.png_decode
    elif (header := _WEBP.match(content)) and (bits := int.from_bytes(header[1], "little")) < 1 << 28:
        sides, decoder = ((bits >> 14) + 1, (bits & 0x3FFF) + 1), imagecodecs.webp_decode
    else:
        return None
    return (
        decoder(content) if 0 < min(sides) < below_side and sides[0] * sides[1] <= MAX_PLAIN_PIXELS else None
    )
