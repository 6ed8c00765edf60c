"""The test images that the deployed model got wrong most confidently."""

import io
from dataclasses import dataclass

from PIL import Image

from benchmark.errors import StoreError
from benchmark.leaderboard.row import Row
from benchmark.leaderboard.stats.influence import Array

LARGEST_LOSSLESS = 64


@dataclass(frozen=True)
class Mistake:
    name: str
    truth: str
    guess: str
    confidence: float
    picture: bytes
    media_type: str
    side: int


def confident_mistakes(row: Row) -> list[Mistake] | None:
    """`None` if the results folder has no pictures for this entry."""
    entry, results = row.entry, row.results
    if not (entry.study and entry.data and entry.test_set):
        return None
    path = results.attachment_path(entry.study, entry.finals[0], "mistakes")
    if not path.exists():
        return None
    kept = results.arrays(entry.study, entry.finals[0], "mistakes")
    said = results.arrays(entry.study, entry.finals[0], "predictions")
    tests = results.test_set(entry.test_set)
    try:
        return [
            Mistake(
                tests.names[index],
                tests.classes[tests.labels[index]],
                entry.data.classes[said["top"][index, 0]],
                float(said["probability"][index, 0]),
                *_encoded(pixels),
            )
            for index, pixels in zip(kept["index"], kept["pixels"], strict=True)
        ]
    except (KeyError, IndexError, TypeError, ValueError):
        raise StoreError(f"{path} does not fit its test set.") from None


def _encoded(pixels: Array) -> tuple[bytes, str, int]:
    picture, content = Image.fromarray(pixels), io.BytesIO()
    kind = "png" if max(picture.size) <= LARGEST_LOSSLESS else "jpeg"
    picture.save(content, kind, quality=85)
    return content.getvalue(), f"image/{kind}", max(picture.size)
