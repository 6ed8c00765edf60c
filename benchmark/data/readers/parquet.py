"""Parquet files as the Hugging Face Hub lays them out."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmark.api.datasets import Column, Sample
from benchmark.data.labels import SplitName, some, split_mentioned
from benchmark.data.readers.columns import check_columns, match_columns
from benchmark.data.readers.layout import Layout
from benchmark.errors import DataError

_BATCH_BYTES = 32 << 20


def read_parquet(root: Path, files: Sequence[Path], columns: Mapping[Column, str]) -> Layout:
    splits = {file: _split_of(file.relative_to(root)) for file in files}
    notes = []
    if any(splits.values()) and (others := [file for file in files if not splits[file]]):
        notes.append(f"Ignored, as no train, validation or test split: {some(file.name for file in others)}.")
        splits = {file: split for file, split in splits.items() if split}
    _check_one_configuration(root, splits)

    def samples() -> Iterator[Sample]:
        import pyarrow as pa

        for file, split in splits.items():
            try:
                yield from _samples(file, file.relative_to(root).as_posix(), split, columns)
            except (pa.ArrowException, OSError) as error:
                raise DataError(f"{file} is not a readable parquet file: {error}") from None

    return Layout(samples, notes, list(splits))


def _split_of(path: Path) -> SplitName | None:
    """As in `data/train-00000-of-00002.parquet` or `default/train/0000.parquet`."""
    return next(filter(None, map(split_mentioned, reversed(path.parts))), None)


def _check_one_configuration(root: Path, splits: Mapping[Path, SplitName | None]) -> None:
    folders = {file.parent.relative_to(root).as_posix() for file, split in splits.items() if split == "train"}
    if len(folders) > 1:
        raise DataError(
            f"{root} holds training data in several folders: {some(sorted(folders))}. "
            "Give one of them as the path or, for a Hub dataset, as the option `folder`."
        )


def _samples(path: Path, name: str, split: str | None, chosen: Mapping[Column, str]) -> Iterator[Sample]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        header = file.schema_arrow.names
        features = _features(file.schema_arrow.metadata, path)
        found = {**_typed_columns(header, features, chosen), **match_columns(header, chosen)}
        check_columns(found, header, chosen, str(path))
        columns = {part: header[position] for part, position in found.items()}
        class_names = features.get(columns["label"], {}).get("names")
        batch_rows = max(1, min(1024, _BATCH_BYTES * file.metadata.num_rows // path.stat().st_size))
        batches = file.iter_batches(batch_rows, columns=list(set(columns.values())), use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            where = f"{name} row {number}"
            cells = {part: row[column] for part, column in columns.items()}
            image, image_name = _image(cells["image"], path.parent)
            yield Sample(
                image=image,
                label=_label(cells["label"], class_names, where),
                split=split or cells.get("split"),
                group=cells.get("group"),
                name=f"{where} ({image_name})" if image_name else where,
            )


def _features(metadata: Mapping[bytes, bytes] | None, path: Path) -> dict[str, dict[str, Any]]:
    try:
        described = json.loads((metadata or {}).get(b"huggingface", b"{}"))
        features = described.get("info", {}).get("features") or {}
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    except (ValueError, AttributeError, RecursionError):
        raise DataError(f"{path} has damaged `huggingface` metadata, which holds its class names.") from None


def _typed_columns(
    header: Sequence[str], features: Mapping[str, Mapping[str, Any]], chosen: Mapping[Column, str]
) -> dict[Column, int]:
    """The only column of images, and the only one of classes, whatever they are called."""
    kinds: dict[Column, str] = {"image": "Image", "label": "ClassLabel"}
    found = {}
    for part, kind in kinds.items():
        fitting = [at for at, name in enumerate(header) if features.get(name, {}).get("_type") == kind]
        if len(fitting) == 1 and part not in chosen:
            found[part] = fitting[0]
    return found


def _image(cell: Any, folder: Path) -> tuple[bytes, str]:
    if isinstance(cell, dict) and "bytes" in cell:
        content, name = cell["bytes"], re.split(r"[/\\]", cell.get("path") or "")[-1]
    else:
        content, name = cell, ""
    if not isinstance(content, bytes | None):
        raise DataError(
            f"The parquet files in {folder} must hold images' bytes, not {type(content).__name__} values. "
            "To list image files by path, use a CSV."
        )
    return content or b"", name


def _label(cell: Any, class_names: Sequence[str] | None, where: str) -> str:
    if isinstance(cell, list | dict):
        raise DataError(f"{where} has several labels. bench needs one class for each image.")
    if cell is None or cell != cell or (class_names and cell == -1):  # -1 is the Hub's mark of a hidden label
        return ""
    if isinstance(cell, float) and cell.is_integer():  # pandas turns whole numbers to floats beside a gap
        cell = int(cell)
    if not (class_names and isinstance(cell, int)):
        return str(cell)
    if not 0 <= cell < len(class_names):
        raise DataError(f"{where} has the label {cell}, but the file names {len(class_names)} classes.")
    return class_names[cell]
