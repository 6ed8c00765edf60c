"""What is asked of a classifier, and its answers in each output format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from benchmark.api.datasets import ImageSource
from benchmark.data.files import find_images
from benchmark.errors import DataError
from benchmark.leaderboard.render.files import as_csv, as_json
from benchmark.tables import Column, Grid, as_text


@dataclass(frozen=True)
class Prediction:
    path: str | None
    """`None` for an image that was not given as a file."""
    top: dict[str, float]
    """The likeliest classes with their probabilities, likeliest first."""
    error: str | None = None
    """Why the image could not be read."""

    @property
    def label(self) -> str | None:
        return next(iter(self.top), None)

    @property
    def confidence(self) -> float | None:
        return next(iter(self.top.values()), None)


def expanded(images: "ImageSource | Iterable[ImageSource]") -> Iterator[ImageSource]:
    """One image or many, with each folder replaced by the images at any depth in it."""
    is_batch = isinstance(images, np.ndarray) and images.ndim == 4
    is_one = isinstance(images, str | bytes | Path | Image.Image | np.ndarray) and not is_batch
    given: Any = [images] if is_one else images
    for image in given:
        if not isinstance(image, str | bytes | Path | Image.Image | np.ndarray):
            raise DataError(
                f"An image must be a path, bytes, a PIL image or an array, not {type(image).__name__}."
            )
        if not (isinstance(image, str | Path) and Path(image).is_dir()):
            yield image
        elif found := find_images(Path(image)):
            yield from found
        else:
            raise DataError(f"There are no images in {image}.")


def render(predictions: Sequence[Prediction], kind: Literal["table", "json", "csv"], width: int) -> str:
    if kind == "json":
        return as_json([_as_dict(prediction) for prediction in predictions])
    depth = max(len(prediction.top) for prediction in predictions)
    if kind == "csv":
        return as_csv([_as_cells(prediction, depth) for prediction in predictions])
    rows = [
        ("" if place else prediction.path or "", label, f"{probability:.1%}")
        for prediction in predictions
        for place, (label, probability) in enumerate(prediction.top.items())
    ]
    columns = [
        Column(header, [row[at] for row in rows], text=at < 2, key=at == 0)
        for at, header in enumerate(("Image", "Label", "Confidence"))
    ]
    return as_text([Grid("", columns)], width)


def _as_dict(prediction: Prediction) -> dict[str, Any]:
    return {
        "path": prediction.path,
        "label": prediction.label,
        "confidence": prediction.confidence,
        "top": [{"label": label, "confidence": share} for label, share in prediction.top.items()],
        "error": prediction.error,
    }


def _as_cells(prediction: Prediction, depth: int) -> dict[str, Any]:
    cells: dict[str, Any] = {"path": prediction.path}
    ranked = iter(prediction.top.items())
    for suffix in ["", *(f"_{place}" for place in range(2, depth + 1))]:
        cells[f"label{suffix}"], cells[f"confidence{suffix}"] = next(ranked, (None, None))
    return cells | {"error": prediction.error}
