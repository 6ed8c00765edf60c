"""Images and labels as NumPy arrays, in a .npz file as MedMNIST has them or in .npy files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.api.datasets import Column, Sample
from benchmark.data.labels import Label, SplitName, parse_split, split_named, words
from benchmark.data.parallel import Progress
from benchmark.data.readers.archives import unpacked
from benchmark.data.readers.column_names import usual_part
from benchmark.data.readers.columns import LABEL_PARTS, LabelColumn, labels_of
from benchmark.data.readers.label_cells import UNLABELLED
from benchmark.data.readers.layout import Answer, Layout, Reading, UnclearLayoutError, excluding
from benchmark.data.readers.text_table import as_cell
from benchmark.errors import DataError
from benchmark.text import some

_NAME_LISTS = (["classes"], ["class", "names"], ["label", "names"], ["target", "names"], ["names"])

_Arrays = dict[str, NDArray[Any]]


def read_arrays(files: Mapping[str, str], reading: Reading, progress: Progress) -> Layout:
    """Read the files, given by path and name. None is opened until the samples are needed."""
    books = [path for path in files if path.lower().endswith(".npz")]
    splits = [parse_split(Path(path).stem)[0] for path in books]
    if len(books) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise UnclearLayoutError(
            f"There are several files of arrays: {some(files[path] for path in books)}.",
            *(
                Answer(f"read {files[path]}", excluding(files[p] for p in books if p != path), Path(path))
                for path in books[:3]
            ),
        )

    def samples() -> Iterator[Sample]:
        arrays: _Arrays = {}
        for path in map(Path, files):
            # Unpacked arrays are mapped from the disk, so they need not fit in memory.
            members = sorted(unpacked(path, progress).glob("*.npy")) if str(path) in books else [path]
            prefix = f"{path.stem}_" if len(books) > 1 else ""
            arrays |= {prefix + member.stem: _load(member, path) for member in members}
        return array_samples(arrays, reading)

    return reading.layout(samples, [Path(path) for path in files])


def _load(member: Path, file: Path) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.load(member, mmap_mode="r")
    except (ValueError, OSError, EOFError) as error:
        raise DataError(
            f"{file}: the array '{member.stem}' must hold plain numbers or text. {error}"
        ) from None
    return array


def array_samples(arrays: _Arrays, reading: Reading) -> Iterator[Sample]:
    """Yield the samples of named arrays, such as `train_images` and `train_labels`, or `x` and `y`."""
    names = next((a for key, a in arrays.items() if words(key) in _NAME_LISTS and _is_names(a)), None)
    parts: dict[SplitName | None, _Arrays] = {}
    for key, array in arrays.items():
        split, others = parse_split(key)
        if "ood" in others.split():
            if (warning := f"Ignored the array {key}, which is no split.") not in reading.warnings:
                reading.warnings.append(warning)
        elif array is not names and array.ndim:
            parts.setdefault(split, {})[key] = array
    found = {split: part for split, part in parts.items() if any(a.ndim > 2 for a in part.values())}
    if not found:
        shapes = some(f"{key} {array.shape}" for key, array in arrays.items())
        raise DataError(f"No array holds images, as N × height × width with or without bands: {shapes}.")
    if None in found and len(found) > 1:
        raise DataError(
            f"Some arrays of images are named for a split, but these are not: {some(found[None])}."
        )
    keys = {
        split: _pick(part, "image", [k for k, a in part.items() if a.ndim > 2], reading)
        for split, part in found.items()
    }
    rows = {
        split: {
            key: array
            for key, array in part.items()
            if array.ndim < 3 and len(array) == len(part[keys[split]])
        }
        for split, part in found.items()
    }
    columns = [_label_column(found[split], rows[split], keys[split], names, reading) for split in found]
    for split, labels in zip(found, labels_of(columns, reading.several_labels), strict=True):
        groups, splits = (_cells(rows[split], part, reading) for part in ("group", "split"))
        for at, (image, label) in enumerate(zip(found[split][keys[split]], labels, strict=True)):
            yield Sample(
                image=bands_last(np.asarray(image)),
                label=None if label == UNLABELLED else label,
                split=None
                if reading.ignores_splits
                else splits[at]
                if splits
                else split
                if len(found) > 1
                else None,
                group=groups[at] if groups else None,
                name=f"{keys[split]} #{at}",
            )


def bands_last(image: NDArray[Any]) -> NDArray[Any]:
    """Turn PyTorch's bands × height × width into height × width × bands."""
    if image.ndim == 3 and image.shape[0] < min(image.shape[1:]) and image.shape[2] not in (1, 3, 4):
        return np.moveaxis(image, 0, -1)
    return image


def array_labels(array: NDArray[Any], names: Sequence[Any] | None = None) -> LabelColumn:
    """Read one label for each row, or a row of 0 and 1 with a column for each class."""
    classes = None if names is None else [_text(name) for name in names]
    if array.ndim == 2 and array.shape[1] > 1:
        if not np.isin(array, (0, 1)).all():
            raise DataError(f"Labels of the shape {array.shape} need a column of 0 and 1 for each class.")
        classes = (
            classes if classes and len(classes) == array.shape[1] else list(map(str, range(array.shape[1])))
        )
        return LabelColumn(
            "labels", [tuple(classes[at] for at in np.flatnonzero(row)) for row in array], True
        )
    values = array.reshape(len(array)).tolist()
    if (
        classes
        and array.dtype.kind in "iu"
        and 0 <= min(values, default=0) <= max(values, default=0) < len(classes)
    ):
        values = [classes[value] for value in values]
    cells: list[Label] = [as_cell(value.decode() if isinstance(value, bytes) else value) for value in values]
    return LabelColumn("labels", cells)


def _text(value: Any) -> str:
    return str(as_cell(value.decode() if isinstance(value, bytes) else value))


def _is_names(array: NDArray[Any]) -> bool:
    return array.ndim == 1 and array.dtype.kind in "US" and len(set(array.tolist())) == len(array)


def _role(key: str) -> str:
    """Return a name without its split: `train_labels` gives `labels`."""
    return "_".join(word for word in words(key) if not split_named(word))


def _part_of(key: str) -> str | None:
    role = _role(key)
    return "image" if role in ("x", "data") else usual_part(role) or usual_part(role.removesuffix("s"))


def _pick(arrays: _Arrays, part: Column, fitting: Sequence[str], reading: Reading) -> str:
    chosen = next(filter(None, map(reading.columns.get, LABEL_PARTS if part == "label" else [part])), None)
    if chosen:
        found = [key for key in fitting if chosen in (key, _role(key))]
    else:
        found = [key for key in fitting if _part_of(key) == part] or list(fitting)
    if len(found) != 1:
        shapes = some(f"{key} {array.shape}" for key, array in arrays.items())
        answers = (Answer(f"use {key}", ["--column", f"{part}={_role(key) or key}"]) for key in fitting[:5])
        raise UnclearLayoutError(
            f"It is unclear which array holds the {part} of each image: {shapes}.", *answers
        )
    return found[0]


def _label_column(
    arrays: _Arrays, rows: _Arrays, images: str, names: NDArray[Any] | None, reading: Reading
) -> LabelColumn:
    if len(arrays) == 1 and parse_split(images)[0] == "test":
        return LabelColumn("", [""] * len(arrays[images]))
    key = _pick(arrays, "label", [key for key in rows if _part_of(key) not in ("group", "split")], reading)
    return array_labels(rows[key], None if names is None else names.tolist())._replace(name=_role(key) or key)


def _cells(rows: _Arrays, part: Column, reading: Reading) -> list[str]:
    """Return the groups or the splits, if an array holds them."""
    chosen = reading.columns.get(part)
    keys = [
        key
        for key in rows
        if (
            chosen in (key, _role(key))
            if chosen is not None
            else usual_part(key) == part or _part_of(key) == part
        )
    ]
    return [_text(value) for value in rows[keys[0]].reshape(-1).tolist()] if keys and chosen != "" else []
