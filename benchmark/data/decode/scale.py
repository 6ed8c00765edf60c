"""From an image's raw values to 8 bits: choosing its bands, and mapping a range onto black to white."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.data.decode.limits import UnsupportedImage
from benchmark.data.decode.rasters import Raster

_SAMPLED_PIXELS = 1 << 16
_CLIPPED_SHARE = 0.001
_USUAL_NO_DATA = (-99999, -32768, -32767, -9999, 9999, 32767, 65535)
_HUGE = 1e19
_NO_DATA_GAP = 2
_MEASURED_LEVELS = 16


def chosen_bands(raster: Raster, bands: Sequence[int] | None) -> NDArray[Any]:
    """Return the one or three bands to show. `bands` counts from 1."""
    values = raster.values
    count = values.shape[2]
    if count == 1 and max(bands or [1]) <= 3:  # grey has the same red, green and blue
        return values
    if bands:
        if max(bands) > count:
            raise UnsupportedImage(f"it has no band {max(bands)}, as it has only {count}")
        return values[..., [band - 1 for band in bands]]
    if count in (3, 4) or (count == 2 and raster.alpha):
        return values[..., : 1 if count == 2 else 3]
    raise UnsupportedImage(
        f"it has {count} bands. Choose three for red, green and blue, or one for grey, counting from 1: "
        f"for example --bands {'4,3,2' if count > 3 else '1'}"
    )


def is_transparency(values: NDArray[Any]) -> bool:
    """Return whether the last band looks like transparency rather than a measurement, such as infrared.

    Transparency is mostly fully on or off, unless it is all that there is to see.
    """
    sample = _sampled(values)
    colours, last = sample[..., :-1], sample[..., -1]
    extreme = (last == 0) | (last == opaque(values))
    return bool(extreme.mean() >= 0.5 or (colours == colours[0, 0]).all())


def opaque(values: NDArray[Any]) -> float:
    """Return the alpha of a fully opaque pixel."""
    return float(np.iinfo(values.dtype).max) if values.dtype.kind in "iu" else 1.0


def robust_range(values: NDArray[Any], no_data: float | None) -> tuple[float, float] | None:
    """Return the range of an image's measurements, without its outliers. None if it has no measurements."""
    sample = np.sort(_sampled(values), axis=None)
    if (
        values.dtype == np.uint16 and sample[0] < sample[-1] and not (sample % 257).any()
    ):  # widened from 8 bits
        return 0.0, 65535.0
    sample = sample[sample != no_data].astype(np.float64)
    sample = sample[(np.abs(sample) < _HUGE) & ~np.isin(sample, _USUAL_NO_DATA)]
    if not len(sample):
        return None
    levels = np.unique(sample)
    # Any other value that fills the gaps, such as 0 among temperatures in kelvin, lies far below the rest.
    if len(levels) > _MEASURED_LEVELS:
        sample = sample[sample >= levels[1] - _NO_DATA_GAP * (levels[-1] - levels[1])]
    clipped = math.ceil(_CLIPPED_SHARE * (len(sample) - 1)) if len(levels) > _MEASURED_LEVELS else 0
    return float(sample[clipped]), float(sample[-1 - clipped])


def nominal_range(values: NDArray[Any]) -> tuple[float, float]:
    """Return 0 to 1 for floats and 0 to 65,535 for integers, widened to hold all the values."""
    finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    return min(float(finite.min()), 0.0), max(
        float(finite.max()), 1.0 if values.dtype.kind == "f" else 65535.0
    )


def eight_bits(values: NDArray[Any], black: float, white: float, no_data: float | None) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, and clip. Missing measurements become 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = values.astype(np.float32)
        scaled -= black
        scaled *= 255 / (white - black or 1)
    scaled[np.isnan(scaled) | (values == no_data if no_data is not None else False)] = 0
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _sampled(values: NDArray[Any]) -> NDArray[Any]:
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _SAMPLED_PIXELS))
    return values[::step, ::step]
