"""Datasets that are given as Python objects: a DataFrame, arrays, or a torch dataset.

A run happens in a process of its own, so the data is stored in the cache as a parquet file.
"""

import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import cache
from benchmark.api.datasets import Sample
from benchmark.data.labels import split_named
from benchmark.data.readers.archives import cached_folder
from benchmark.data.readers.arrays import array_labels, array_samples, bands_last
from benchmark.data.readers.column_names import usual_part
from benchmark.data.readers.layout import Reading
from benchmark.data.readers.text_table import as_cell
from benchmark.errors import DataError

_FIRST_ROWS = 64
_BATCH_BYTES = 16 << 20
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_EXPECTED = (
    "Give a path, a DataFrame, a pair of images and labels, a torch dataset, or a dict of those by split, "
    "such as {'train': (x, y), 'test': (x_test, y_test)}."
)

_Row = dict[str, Any]


def as_source(data: Any, name: str | None = None) -> str:
    """Return a name for `data` that `open_dataset` accepts in any process. Equal data gets the same name."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    parts = data if _is_by_split(data) else {None: data}
    parts = {split: parts[split] for split in sorted(parts, key=lambda key: split_named(str(key)) != "train")}
    first = next(iter(parts.values()))
    rows = (row | {"split": split} if split else row for split, part in parts.items() for row in _rows(part))
    with (
        cache.in_use(),
        tempfile.TemporaryDirectory(dir=cache.claim("inputs", "new").parent, suffix=".partial") as folder,
    ):
        written = Path(folder) / "data.parquet"
        _write(rows, written, has_whole_names=not hasattr(first, "iloc"))
        with written.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        kind = "arrays" if isinstance(first, tuple | list | Mapping) else type(first).__name__
        file_name = re.sub(r"[/\\:\0]", "-", name or f"{kind}-{key[:6]}").lstrip(".")[:100] + ".parquet"
        entry = f"{key}-{hashlib.sha256(file_name.encode()).hexdigest()[:8]}"
        return str(
            cached_folder("inputs", entry, lambda target: written.replace(target / file_name)) / file_name
        )


def _is_by_split(data: Any) -> bool:
    return isinstance(data, Mapping) and bool(data) and all(split_named(str(key)) for key in data)


def _rows(data: Any) -> Iterator[_Row]:
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        frame = data.astype(object).where(data.notna(), None)
        return (dict(zip(map(str, frame.columns), row, strict=True)) for row in frame.itertuples(index=False))
    if isinstance(data, Mapping):
        return map(
            _sample_row, array_samples({str(k): np.asarray(_plain(v)) for k, v in data.items()}, Reading())
        )
    if isinstance(data, tuple | list) and len(data) == 2 and not isinstance(data[0], Sample):
        return _pair_rows(*data)
    if isinstance(data, np.ndarray) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise DataError(f"bench cannot read a dataset from a lone {type(data).__name__}. {_EXPECTED}")
    if hasattr(data, "batch_size") and hasattr(data, "dataset"):  # a DataLoader
        return _rows(data.dataset)
    return _item_rows(data)


def _sample_row(sample: Sample) -> _Row:
    return {"image": sample.image, "label": sample.label, "group": sample.group} | (
        {"split": sample.split} if sample.split else {}
    )


def _pair_rows(images: Any, labels: Any) -> Iterator[_Row]:
    if not (hasattr(images, "__len__") and hasattr(labels, "__len__")):
        raise DataError(f"A pair must hold all the images and all the labels. {_EXPECTED}")
    if len(images) != len(labels):
        raise DataError(f"There are {len(images):,} images but {len(labels):,} labels.")
    names = list(labels.columns) if hasattr(labels, "columns") else None
    if hasattr(labels, "shape") and np.ndim(labels) == 2:
        labels = array_labels(np.asarray(_plain(labels)), names).cells
    return ({"image": image, "label": label} for image, label in zip(images, labels, strict=True))


def _item_rows(data: Any) -> Iterator[_Row]:
    """Go once through a torch or Hugging Face dataset, or any other sequence of samples."""
    whole = data
    while hasattr(whole, "dataset"):  # a Subset
        whole = whole.dataset
    classes, features = getattr(whole, "classes", None), getattr(data, "features", None)
    if getattr(whole, "target_transform", None):
        classes = None
    items = (
        (data[at] for at in range(len(data)))
        if hasattr(data, "__len__") and not isinstance(data, Iterable)
        else data
    )
    if hasattr(data, "imgs") and not (data.transform or data.target_transform):  # an ImageFolder
        items = ((Path(path).read_bytes(), label) for path, label in data.imgs)
    for item in items:
        if isinstance(item, Sample):
            yield _sample_row(item)
        elif isinstance(item, Mapping):
            described = features if isinstance(features, Mapping) else {}
            names = {
                key: getattr(getattr(kind, "feature", kind), "names", None) for key, kind in described.items()
            }
            yield {key: _named(cell, names[key]) if names.get(key) else cell for key, cell in item.items()}
        elif isinstance(item, tuple | list) and len(item) >= 2:
            label = item[1]
            if hasattr(label, "shape") and np.ndim(label) == 1:
                label = array_labels(np.asarray(_plain(label))[None], classes).cells[0]
            yield {"image": item[0], "label": _named(label, classes)}
        else:
            raise DataError(
                f"Each item of a dataset must be an image and its label, not {type(item).__name__}."
            )


def _named(label: Any, classes: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list):
        return [_named(item, classes) for item in label]
    if classes is None or not isinstance(label, int):
        return label
    return classes[label] if 0 <= label < len(classes) else None


def _plain(value: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    if not hasattr(value, "detach"):
        return value
    return (value.float() if value.is_floating_point() else value).detach().cpu().numpy()


def _is_picture(value: Any) -> bool:
    is_encoded = isinstance(value, bytes) or (isinstance(value, dict) and bool(value.get("bytes")))
    return is_encoded or hasattr(value, "getbands") or len(getattr(value, "shape", ())) >= 2


def _write(rows: Iterator[_Row], path: Path, has_whole_names: bool) -> None:
    """`has_whole_names` says that a label with a comma is one name, since a list would be given as a list."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    start = list(islice(rows, _FIRST_ROWS))
    if not start:
        raise DataError("The dataset has no images.")
    if getattr(start[0].get("image"), "ndim", None) == 1:
        raise DataError(
            "Each image is a flat row. Reshape them to N × height × width, with or without bands."
        )
    pictures = {key for row in start for key, cell in row.items() if _is_picture(cell)}
    # `ToTensor` divides bytes by 255. Undoing that gives the very images that their files would give.
    divided = {key for key in pictures if all(_is_divided(_plain(row[key])) for row in start)}
    has_whole_names &= not any(_is_list(row.get("label")) for row in start)
    features: dict[str, Any] = {"label": {"names": []}} if has_whole_names else {}
    schema = pa.schema(
        [(key, pa.binary() if key in pictures else pa.string()) for key in start[0]],
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    batch: list[_Row] = []
    size = 0
    with pq.ParquetWriter(path, schema) as writer:
        for row in chain(start, rows):
            if has_whole_names and _is_list(row.get("label")):
                raise DataError("Some labels are lists and others are not. Give a list for every image.")
            batch.append({key: _encoded(row.get(key), key in divided) for key in pictures})
            batch[-1] |= {key: _text(row.get(key), key) for key in start[0] if key not in pictures}
            size += sum(len(cell or "") for cell in batch[-1].values())
            if size > _BATCH_BYTES:
                cache.require_space(size)
                writer.write_table(pa.Table.from_pylist(batch, schema))
                batch, size = [], 0
        writer.write_table(pa.Table.from_pylist(batch, schema))


def _is_list(label: Any) -> bool:
    return isinstance(label, list | tuple | set | frozenset) or bool(getattr(label, "ndim", 0))


def _is_divided(image: Any) -> bool:
    if not (isinstance(image, np.ndarray) and image.dtype.kind == "f" and image.size):
        return False
    return bool(
        image.min() >= 0 and image.max() <= 1 and np.allclose(image * 255, np.rint(image * 255), atol=1e-3)
    )


def _encoded(image: Any, is_divided: bool) -> bytes | None:
    if image is None or isinstance(image, bytes | dict):
        return image["bytes"] if isinstance(image, dict) else image
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    buffer = io.BytesIO()
    if hasattr(image, "getbands"):
        from PIL import ImageOps

        ImageOps.exif_transpose(image).save(
            buffer, "PNG" if image.mode in _PNG_MODES else "TIFF", compress_level=1
        )
        return buffer.getvalue()
    array: NDArray[Any] = bands_last(np.asarray(_plain(image)))
    if is_divided:
        if array.min() < 0 or array.max() > 1:
            raise DataError(
                "The first images have values from 0 to 1, but later ones do not. Use one scale for all."
            )
        array = np.rint(array * 255).astype(np.uint8)
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def _text(value: Any, column: str) -> str:
    """Write a cell as a table would have it, with a path made absolute and a list as JSON."""
    if _is_picture(value):
        raise DataError(
            f"The column '{column}' starts with paths or text, but later holds images. Use one form."
        )
    cell = as_cell(list(value) if isinstance(value, set | frozenset) else _named(value, None))
    if not isinstance(cell, str):
        return json.dumps(cell)
    if "." in cell and usual_part(column) != "label" and os.path.isfile(cell):  # noqa: PTH113
        return str(Path(cell).absolute())
    return cell
