"""What `bench inspect` says about a dataset: as plain data, as tables, and as a list of its images."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmark import cache
from benchmark.data.dataset import Dataset
from benchmark.data.labels import SPLITS
from benchmark.data.manifest import class_counts
from benchmark.data.readers.archives import cached_folder
from benchmark.data.readers.sources import CheckedSample
from benchmark.store.keys import key_of
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural

MOST_CLASSES = 20
MOST_IMAGES = 10


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Describe a dataset in values that JSON can hold."""
    splits, classes = dataset.splits.items(), dataset.all_classes
    counts = {name: class_counts(split.labels, len(classes)) for name, split in splits}
    by_area = dataset.sizes[np.argsort(dataset.sizes.prod(axis=1), kind="stable")]
    smallest, median, largest = by_area[[0, len(by_area) // 2, -1]].tolist()
    kind = plural(len(classes), "class") + (
        ", with several labels for an image" if dataset.multi_label else ""
    )
    state = f"It can be used, but see the {plural(len(dataset.warnings), 'warning')} below."
    return {
        "dataset": dataset.name,
        "verdict": f"{dataset.name} has {plural(len(dataset), 'image')} in {kind}. "
        + (state.replace(" 1 ", " ") if dataset.warnings else "It is ready to use."),
        "warnings": dataset.warnings,
        "images": len(dataset),
        "fingerprint": dataset.fingerprint,
        "multi_label": dataset.multi_label,
        "labels_per_image": float(dataset.labels.sum(axis=1).mean()) if dataset.multi_label else 1.0,
        "classes": classes,
        "training_classes": dataset.classes,
        "splits": {name: len(split) for name, split in splits},
        "split_fingerprints": {name: split.fingerprint for name, split in splits},
        "carved": dataset.carved,
        "class_counts": {
            label: {name: int(numbers[at]) for name, numbers in counts.items()}
            for at, label in enumerate(classes)
        },
        "imbalance": dataset.imbalance,
        "image_sizes": {"smallest": smallest, "median": median, "largest": largest},
        "pixel_format": dataset.pixel_format,
        "twins": {
            "validation": [dataset.names[at] for at in dataset.validation_twins],
            "test": [dataset.test.names[at] for at in dataset.test_twins],
        },
        **asdict(dataset.audit),
        "notes": [*dataset.warnings, *dataset.notes],
    }


def summary_grids(summary: dict[str, Any]) -> list[Grid]:
    """Lay out a summary with the verdict first, then what may affect the scores, and then the rest."""
    warnings = summary["warnings"]
    notes = summary["notes"][len(warnings) :]
    skipped = [[image["path"], image["reason"]] for image in summary["skipped"]]
    return [
        Grid(summary["verdict"], []),
        *[Grid("Warnings", [], [f"- {text}" for text in warnings])] * bool(warnings),
        _class_grid(summary),
        *_short_list("Left out", ["Image", "Reason"], skipped),
        *_short_list("Alike, but labelled differently", *_sets(summary["conflicts"])),
        *_short_list("Identical images", *_sets(summary["duplicates"])),
        *[Grid("Notes", [], [f"- {text}" for text in notes])] * bool(notes),
    ]


def _class_grid(summary: dict[str, Any]) -> Grid:
    counts, splits = summary["class_counts"], summary["splits"]
    shown, facts = list(counts), []
    if len(counts) > MOST_CLASSES:
        by_size = sorted(counts, key=lambda label: -counts[label]["train"])
        shown = by_size[:5] + by_size[-5:]
        facts.append(
            f"These are the 5 largest and 5 smallest of {len(counts):,} classes. --format json has all."
        )
    shares = (
        f"{name} {number:,}{' (carved)' * (name in summary['carved'])}" for name, number in splits.items()
    )
    sizes = (f"{which} {width} × {height}" for which, (width, height) in summary["image_sizes"].items())
    facts.append(f"Splits: {', '.join(shares)}")
    if twins := [f"{len(names):,} in {split}" for split, names in summary["twins"].items() if names]:
        facts.append(f"Held-out images that have a twin in an earlier split: {', '.join(twins)}")
    if summary["multi_label"]:
        facts.append(f"Labels for each image: {summary['labels_per_image']:.2f} on average")
    facts += [
        f"Image sizes: {', '.join(sizes)}",
        f"Largest training class to smallest: {summary['imbalance']:.1f} to 1",
        f"Fingerprint: {summary['fingerprint']}",
    ]
    numbers = (
        GridColumn(split.title(), [f"{counts[label][split]:,}" for label in shown]) for split in splits
    )
    return Grid("", [GridColumn("Class", shown, text=True, key=True, shorten=True), *numbers], facts)


def _sets(sets: Sequence[dict[str, list[str]]]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [path, str(number), split, label]
        for number, same in enumerate(sets, start=1)
        for path, split, label in zip(same["paths"], same["splits"], same["labels"], strict=True)
    ]
    return ["Image", "Set", "Split", "Class"], rows


def _short_list(title: str, headers: list[str], rows: list[list[str]]) -> list[Grid]:
    columns = [
        GridColumn(header, [row[at] for row in rows[:MOST_IMAGES]], text=True, key=not at)
        for at, header in enumerate(headers)
    ]
    more = [f"… and {len(rows) - MOST_IMAGES:,} more, which --format json lists."] * (len(rows) > MOST_IMAGES)
    return [Grid(title, columns, more)] if rows else []


def image_rows(dataset: Dataset) -> list[dict[str, Any]]:
    """Return the `path`, `label`, `split` and `group` of every image, as a table that bench reads back.

    Paths are absolute. Images that are not files, such as those of a parquet file, are saved in the cache.
    """
    classes = dataset.all_classes
    if dataset.multi_label:
        labels = [
            json.dumps([classes[at] for at in row.nonzero()[0]], ensure_ascii=False) for row in dataset.labels
        ]
    else:
        labels = [classes[at] for at in dataset.labels.tolist()]
    rows = zip(_paths(dataset), labels, dataset.assignment.tolist(), dataset.groups.tolist(), strict=True)
    return [
        {"path": path, "label": label, "split": SPLITS[split], "group": group}
        for path, label, split, group in sorted(rows, key=lambda row: (row[2], row[0]))
    ]


def file_paths(dataset: Dataset) -> list[str]:
    """Return the absolute path of each image that is a file, and an empty string for each of the others."""
    paths = [""] * len(dataset)
    with cache.in_use():
        for row, item in _with_rows(dataset):
            if isinstance(item.image, str | Path):
                paths[row] = os.path.abspath(item.image)  # noqa: PTH100  (links keep their names)
    return paths


def _paths(dataset: Dataset) -> list[str]:
    paths = file_paths(dataset)
    if not all(paths):
        wanted = ((row, item) for row, item in _with_rows(dataset) if not paths[row])
        key = key_of("images", dataset.manifest.images_key, [bool(path) for path in paths])
        with cache.in_use():
            for file in cached_folder("inputs", key, lambda folder: _save(wanted, folder)).iterdir():
                paths[int(file.stem)] = str(file)
    return paths


def _with_rows(dataset: Dataset) -> Iterator[tuple[int, CheckedSample]]:
    """Yield each of the source's samples with its row. Those that share a name are told apart by content."""
    from benchmark.data.decode import UnreadableImage, load

    uses = Counter([*dataset.names, *(image["path"] for image in dataset.audit.skipped)])
    rows: dict[tuple[str, bytes], list[int]] = {}
    for row, name in enumerate(dataset.names):
        # A plugin may change its order, and with it the names that only give a position.
        is_unique = uses[name] == 1 and not name.startswith("#")
        rows.setdefault((name, b"") if is_unique else ("", dataset.ids[row].tobytes()), []).append(row)
    for item in dataset.samples():
        key = (item.name, b"")
        if key not in rows and not item.problem:
            try:
                key = ("", load(item.image).id)
            except UnreadableImage:
                continue
        if rows.get(key):
            yield rows[key].pop(), item


def _save(items: Iterable[tuple[int, CheckedSample]], folder: Path) -> None:
    import tifffile
    from PIL import Image

    for row, item in items:
        if isinstance(item.image, bytes):
            cache.require_space(len(item.image))
            ending = {b"\x89P": "png", b"\xff\xd8": "jpg", b"RI": "webp", b"GI": "gif"}.get(
                item.image[:2], "tif"
            )
            (folder / f"{row}.{ending}").write_bytes(item.image)
            continue
        array = np.asarray(item.image)
        cache.require_space(array.nbytes)
        array = array[..., 0] if array.shape[2:] == (1,) else array
        if array.dtype == np.uint8 and array.shape[2:] in ((), (3,), (4,)):
            Image.fromarray(array).save(folder / f"{row}.png", compress_level=1)
        else:
            tifffile.imwrite(folder / f"{row}.tif", array, planarconfig="contig" if array.ndim == 3 else None)
