"""Parquet files that hold the images' bytes, as the Hugging Face Hub lays them out."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmark.api.datasets import Column, ImageSource, Sample
from benchmark.data.labels import SplitName, assign_splits, split_mentioned
from benchmark.data.readers.column_names import PLAIN_NAMES, plain
from benchmark.data.readers.columns import LABEL_PARTS, LabelColumn, TableColumns, labels_of
from benchmark.data.readers.label_cells import UNLABELLED
from benchmark.data.readers.layout import Answer, ImageFile, Layout, Reading, UnclearLayoutError, excluding
from benchmark.data.readers.parquet_tables import class_names, features_of, holds_bytes, opened, read_columns
from benchmark.data.readers.path_labels import apply_pattern, gives_labels
from benchmark.errors import DataError, suggest
from benchmark.text import some

_BATCH_BYTES = 32 << 20
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+.*")


def embedded_images(path: Path) -> int:
    """Return the number of images whose bytes a parquet file holds."""
    with opened(path) as file:
        has_bytes = any(holds_bytes(column.type) for column in file.schema_arrow)
        return int(file.metadata.num_rows) if has_bytes and _first_has_bytes(file) else 0


def _first_has_bytes(file: Any) -> bool:
    """The Hub's image columns may give only a path, and leave the bytes empty."""
    names = [column.name for column in file.schema_arrow if holds_bytes(column.type)]
    rows = (row for batch in file.iter_batches(1, columns=names) for row in batch.to_pylist())
    return not all(
        isinstance(cell, dict) and cell.get("path") and not cell["bytes"] for cell in next(rows, {}).values()
    )


class _Shard(NamedTuple):
    """What one file holds, apart from the images."""

    image_column: str
    columns: TableColumns
    labels: LabelColumn
    has_whole_names: bool
    """Whether each label is one class, even if it holds a comma, as the Hub's class names are."""


def read_parquet(files: Mapping[str, str], reading: Reading) -> Layout:
    """Read the files, given by path and name. None is opened until the samples are needed."""
    splits = _splits(files, reading)

    def samples() -> Iterator[Sample]:
        shards = [_read_shard(Path(path), files[path], split, reading) for path, split in splits.items()]
        several = False if all(shard.has_whole_names for shard in shards) else reading.several_labels
        all_labels = labels_of([shard.labels for shard in shards], several)
        for path, shard, labels in zip(splits, shards, all_labels, strict=True):
            images, groups = _images(Path(path), shard.image_column), shard.columns.groups()
            rows = zip(images, labels, shard.columns.splits(splits[path]), strict=True)
            for at, ((content, file_name), label, split) in enumerate(rows):
                if split == "other":
                    continue
                row = ImageFile("", file_name, label, split, groups[at] if groups else "")
                if reading.label_pattern:
                    (row,) = apply_pattern([row], reading.label_pattern)
                yield Sample(
                    image=content,
                    label=None if row.label == UNLABELLED else row.label,
                    split=row.split,
                    group=row.group,
                    name=f"{files[path]} row {at + 1}" + f" ({file_name})" * bool(file_name),
                )

    return reading.layout(samples, [Path(path) for path in splits])


def _split_part(name: str) -> str:
    """Return the part that names the split in `data/train-00000-of-00002.parquet` or `train/0.parquet`."""
    parts = _SHARD_NUMBER.sub("", name.removesuffix(".parquet")).split("/")
    return next(filter(split_mentioned, reversed(parts)), "")


def _splits(files: Mapping[str, str], reading: Reading) -> dict[str, SplitName | None]:
    """Return the files to read, each with its split if they have more than one."""
    marks = {path: _split_part(name) for path, name in files.items()}
    assigned = assign_splits(set(marks.values()))
    if not any(marks.values()) or len(files) == 1:
        return dict.fromkeys(files)
    if others := [name for path, name in files.items() if marks[path] not in assigned]:
        reading.warnings.append(f"Ignored, as no train, validation or test split: {some(others)}.")
    splits: dict[str, SplitName | None] = {
        path: assigned[mark] for path, mark in marks.items() if mark in assigned
    }
    folders = sorted({files[path].rpartition("/")[0] for path, split in splits.items() if split == "train"})
    if len(folders) > 1:
        roots = [re.sub(r"/train[^/]*$", "", folder) for folder in folders]
        raise UnclearLayoutError(
            f"The dataset holds training data in several folders: {some(folders)}.",
            *(
                Answer(f"read only {root}", excluding(r for r in roots if r != root), reading.root / root)
                for root in roots[:3]
            ),
        )
    if not folders and others:
        answers = (Answer(f"go on without {name}", excluding([name])) for name in others[:3])
        raise UnclearLayoutError(f"It is unclear which of {some(others)} is the train split.", *answers)
    return splits if len(set(splits.values())) > 1 else dict.fromkeys(splits)


def _read_shard(path: Path, name: str, split: SplitName | None, reading: Reading) -> _Shard:
    with opened(path) as file:
        image, features = _image_column(file, path, reading), features_of(file, path)
        table = read_columns(file, path, name)
    chosen: dict[Column, str] = {part: text for part, text in reading.columns.items() if part != "image"}
    columns = TableColumns(table, None, chosen)
    is_held_out = split in ("validation", "test")
    if not is_held_out:
        columns.check_chosen()
    typed = [column for column in table.header if class_names(features.get(column))]
    label = columns.labels()
    if len(typed) == 1 and (not label or label.is_indicators) and not any(map(chosen.get, LABEL_PARTS)):
        columns = TableColumns(table, None, {**chosen, "label": typed[0]})
        label = columns.labels()
    # Test images are often published with no label, and with only an id beside each.
    other = columns.only_other()
    if not label and other and not (is_held_out and len(set(other.cells)) == len(other.cells)):
        label = other
    if not (label or is_held_out or gives_labels(reading.label_pattern)):
        raise columns.no_label_column()
    label = label or LabelColumn("", [""] * len(table.lines))
    return _Shard(image, columns, label, "names" in features.get(label.name, {}) or not any(label.cells))


def _image_column(file: Any, path: Path, reading: Reading) -> str:
    names = [column.name for column in file.schema_arrow if holds_bytes(column.type)]
    if not names:
        raise UnclearLayoutError(
            f"{path} holds no images' bytes, and there are no image files beside it.",
            Answer("say which folder holds the images", ["--images", "FOLDER"]),
        )
    wanted = [plain(chosen)] if (chosen := reading.columns.get("image")) else PLAIN_NAMES["image"]
    if found := [name for usual in wanted for name in names if plain(name) == usual]:
        return str(found[0])
    if len(names) == 1 and not chosen:
        return str(names[0])
    if chosen:
        raise DataError(f"{path} has no column of images called '{chosen}'. {suggest(chosen, names)}")
    answers = (Answer(f"use {name}", ["--column", f"image={name}"]) for name in names[:5])
    raise UnclearLayoutError(f"{path} has several columns of images: {some(names)}.", *answers)


def _images(path: Path, column: str) -> Iterator[tuple[ImageSource, str]]:
    """Yield each image, and the name of the file that it came from if that is recorded."""
    with opened(path) as file:
        rows = max(1, min(1024, _BATCH_BYTES * file.metadata.num_rows // path.stat().st_size))
        for batch in file.iter_batches(rows, columns=[column], use_threads=False):
            for cell in batch.column(0).to_pylist():
                content, source = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, "")
                name = re.split(r"[/\\]", source or "")[-1]
                if content and content.startswith(np.lib.format.MAGIC_PREFIX):
                    yield np.load(io.BytesIO(content)), name
                else:
                    yield content or b"", name
