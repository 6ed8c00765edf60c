"""The prediction for one image, and lists of them as a table, JSON or CSV."""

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
from benchmark.tables import Grid, GridColumn, as_text

NOT_SURE = "(not sure)"


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one image. A field that does not apply is `None`."""

    path: str | None
    """This is `None` for an image that was not given as a file."""
    top: dict[str, float]
    """The likeliest classes with their probabilities, likeliest first."""
    error: str | None = None
    """Why the image could not be read."""
    label: str | None = None
    """The likeliest class, unless a threshold decides otherwise or the model is not sure."""
    confidence: float | None = None
    """The probability of `label`, or of the label that was withheld."""
    labels: list[str] | None = None
    """For multi-label data, every label that reaches its threshold, likeliest first."""
    positive: bool | None = None
    """For an entry with positive classes, whether `positive_probability` reaches the threshold."""
    positive_probability: float | None = None
    sure: bool | None = None
    """If a minimum accuracy was asked for, whether held-out images support it for this answer."""
    novelty: float | None = None
    """How unlike the training images this one is: about 0 for a typical one, and 1 for the oddest 1%."""
    unfamiliar: bool | None = None
    """Whether `novelty` is above 1."""
    heat_map: str | None = None
    """The file that `bench predict --explain` wrote."""


def expanded(images: ImageSource | Iterable[ImageSource]) -> Iterator[ImageSource]:
    """Yield one image or many, with each folder replaced by the images at any depth in it."""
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


def render(
    predictions: Sequence[Prediction],
    fields: Sequence[str],
    kind: Literal["table", "json", "csv"],
    width: int,
) -> str:
    """Return the predictions as text. `fields` names the optional ones that JSON and CSV rows get."""
    if kind == "table":
        return _as_table(predictions, width)
    keys = ["path", "label", "confidence", "top", "error", *fields]
    rows = [{key: getattr(prediction, key) for key in keys} for prediction in predictions]
    if kind == "json":
        for row in rows:
            row["top"] = [{"label": label, "confidence": share} for label, share in row["top"].items()]
        return as_json(rows)
    depth = max(len(prediction.top) for prediction in predictions)
    return as_csv([_with_runners_up(row, depth) for row in rows])


def _with_runners_up(row: dict[str, Any], depth: int) -> dict[str, Any]:
    """Replace `top` by the columns `label_2`, `confidence_2` and so on, for the other classes."""
    cells = {key: row.pop(key) for key in ("path", "label", "confidence")}
    others = ((label, share) for label, share in row.pop("top").items() if label != cells["label"])
    for place in range(2, depth + 1):
        cells[f"label_{place}"], cells[f"confidence_{place}"] = next(others, (None, None))
    return cells | row


def _as_table(predictions: Sequence[Prediction], width: int) -> str:
    rows = []
    for prediction in predictions:
        for place, (label, confidence) in enumerate(_lines(prediction)):
            first = [
                prediction.path or "",
                _yes_or_no(prediction),
                "unfamiliar" * bool(prediction.unfamiliar),
            ]
            path, positive, note = [""] * 3 if place else first
            rows.append((path, label, confidence, positive, note))
    columns = [
        GridColumn(header, [row[at] for row in rows], text=at != 2, key=at == 0)
        for at, header in enumerate(("Image", "Label", "Confidence", "Positive", "Note"))
    ]
    return as_text([Grid("", [column for column in columns if any(column.cells)])], width)


def _lines(prediction: Prediction) -> list[tuple[str, str]]:
    """Return the label and confidence cells of one image: its answer, and then the other likely classes."""
    if prediction.error:
        return []
    shares = {label: f"{share:.1%}" for label, share in prediction.top.items()}
    if prediction.labels is not None:
        answer = [(label, shares.pop(label)) for label in prediction.labels] or [("(none)", "")]
        shares = {f"(not {label})": share for label, share in shares.items()}
    elif prediction.label is not None:
        shares.pop(prediction.label, None)
        answer = [(prediction.label, f"{prediction.confidence:.1%}")]
    else:
        answer = [(NOT_SURE, "")]
    return answer + (list(shares.items()) if len(prediction.top) > 1 else [])


def _yes_or_no(prediction: Prediction) -> str:
    if prediction.positive is None:
        return ""
    return f"{'yes' if prediction.positive else 'no'} ({prediction.positive_probability:.1%})"
