"""Reading the raw values of images that are not ordinary 8-bit pictures: deep, many-band and DICOM."""

import io
import logging
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from benchmark.data.decode.limits import MAX_FILE_BYTES, OversizedImage, UnsupportedImage, check_size

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_ORIENTATION_TAG, _GDAL_NO_DATA_TAG = 274, 42113

# The loggers would print a line for each odd tag of each file. Faults in the pixels are raised.
for _name in ("PIL", "tifffile", "imagecodecs"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Raster:
    """An image's values, in which larger is brighter."""

    values: NDArray[Any]
    """Height × width × bands."""

    no_data: float | None = None
    """The value that the file declares to mean a missing measurement."""

    orientation: int = 1
    """As in EXIF."""

    alpha: bool = False
    """The file says that the last band is transparency."""


@dataclass(frozen=True)
class UnreadRaster:
    """An image of which only the header has been read, so that memory can be reserved for the rest."""

    width: int
    height: int
    bands: int
    read: Callable[[], Raster]

    def __post_init__(self) -> None:
        check_size(self.width, self.height)
        if self.width * self.height * self.bands > MAX_FILE_BYTES:
            raise OversizedImage(f"its {self.bands:,} bands hold over the limit of {MAX_FILE_BYTES:,} values")


def open_raster(content: bytes) -> UnreadRaster | None:
    """Open a file whose values Pillow would change or refuse. Return None for any other."""
    if content[128:132] == b"DICM":
        return _open_dicom(content)
    if content.startswith(_TIFF_STARTS):
        return _open_tiff(content)
    if content.startswith(b"\x89PNG") and content[24:26] in (b"\x10\2", b"\x10\4", b"\x10\6"):
        width, height = struct.unpack(">II", content[16:24])  # of 16-bit colour, Pillow keeps the top 8 bits
        return UnreadRaster(width, height, 4, lambda: Raster(imagecodecs.png_decode(content), alpha=True))
    return None


def _open_tiff(content: bytes) -> UnreadRaster | None:
    import tifffile

    file = tifffile.TiffFile(io.BytesIO(content))
    page = file.pages.first
    alpha = any(page.extrasamples)
    # Scientific software writes bands as pages, and describes them in the first page.
    series = file.series[0] if file.is_shaped or file.is_imagej or file.is_ome else None
    stack = series if series and len(series) > 1 and series.axes in ("QYX", "CYX") else None
    usual_bands = {_WHITE_IS_ZERO: [1], _BLACK_IS_ZERO: [1 + alpha], _RGB: [3, 3 + alpha]}
    if page.photometric not in usual_bands:  # a palette, CMYK or the like
        return None
    if not stack and page.dtype in ("u1", "?") and page.samplesperpixel in usual_bands[page.photometric]:
        return None
    shape = (stack or page).shape
    band_axis = int(np.argmin(shape)) if stack else page.axes.find("S")
    height, width = (side for axis, side in enumerate(shape) if axis != band_axis)

    def read() -> Raster:
        values = (stack or page).asarray(maxworkers=1)
        values = values[..., None] if values.ndim == 2 else np.moveaxis(values, band_axis, -1)
        no_data = float(page.tags.valueof(_GDAL_NO_DATA_TAG) or "nan")
        if page.photometric == _WHITE_IS_ZERO:
            white = 2**page.bitspersample - 1 if values.dtype.kind == "u" else -1
            values, no_data = white - values, white - no_data
        return Raster(values, no_data, int(page.tags.valueof(_ORIENTATION_TAG, 1)), alpha)

    return UnreadRaster(width, height, math.prod(shape) // max(width * height, 1), read)


def _open_dicom(content: bytes) -> UnreadRaster:
    try:
        import pydicom
        from pydicom import pixels
    except ImportError:
        raise UnsupportedImage(
            """it is DICOM, which needs `pip install ".[dicom]"` in bench's source"""
        ) from None

    header = pydicom.dcmread(io.BytesIO(content))

    def read() -> Raster:
        try:
            values = pixels.pixel_array(header, index=0)
        except (RuntimeError, NotImplementedError) as error:  # pydicom names the packages that would do
            if "plugins are missing" not in str(error):
                raise
            raise UnsupportedImage(" ".join(str(error).split())) from None
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return Raster(pixels.apply_color_lut(values, header)[..., :3])
        if values.ndim == 3:
            return Raster(values)
        padding = values == header.get("PixelPaddingValue", np.nan)
        if header.PhotometricInterpretation == "MONOCHROME1":  # mirrored within the range of stored values
            values = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - values
        if values.dtype != np.uint8:
            values = np.where(padding, np.nan, pixels.apply_modality_lut(values, header)).astype(np.float32)
        return Raster(values[..., None])

    return UnreadRaster(header.Columns, header.Rows, header.SamplesPerPixel, read)
