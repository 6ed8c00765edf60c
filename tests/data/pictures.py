"""Small synthetic pictures, and the layouts that people keep them in."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark.data.dataset import Dataset


def scene(seed: int, size: tuple[int, int] = (40, 32)) -> Image.Image:
    """Smooth blotches of colour, unlike those of any other seed."""
    blotches = np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def encoded(image: Image.Image, kind: str = "PNG", **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def scenes(counts: Mapping[str, int], start: int = 0) -> dict[str, bytes]:
    """Distinct images by path, so many in each folder."""
    names = [f"{folder}/{number}.png" for folder, total in counts.items() for number in range(total)]
    return {name: encoded(scene(seed)) for seed, name in enumerate(names, start)}


def write(root: Path, files: Mapping[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def hub_parquet(rows: list[tuple[bytes, int]], classes: list[str], label: str = "label") -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {"image": {"_type": "Image"}, label: {"_type": "ClassLabel", "names": classes}}
    table = pa.table(
        {"image": [{"bytes": image, "path": None} for image, _ in rows], label: [at for _, at in rows]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def sizes(dataset: Dataset) -> list[int]:
    return [len(split) for split in dataset.splits.values()]


def homes(dataset: Dataset) -> dict[str, str]:
    """Each image's split, by name."""
    return {image: name for name, split in dataset.splits.items() for image in split.names}


def labels(dataset: Dataset) -> dict[str, str]:
    """Each image's class, by name."""
    return {
        image: dataset.all_classes[label]
        for split in dataset.splits.values()
        for image, label in zip(split.names, split.labels, strict=True)
    }


def noted(dataset: Dataset, *words: str) -> bool:
    return any(all(word in note for word in words) for note in dataset.warnings + dataset.notes)
