"""Putting together what folders, tables and file names say about a dataset's images.

Each image gets one label, split and group. Where two sources disagree, bench stops and asks.
"""

import filecmp
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

from benchmark.data.labels import Label, clean_label, in_order, likeness
from benchmark.data.readers.columns import LABEL_PARTS, LabelColumn, RowSplit, labels_of
from benchmark.data.readers.label_cells import UNLABELLED
from benchmark.data.readers.layout import Answer, ImageFile, Reading, UnclearLayoutError, excluding
from benchmark.data.readers.listings import ImageListing
from benchmark.text import some

NEARLY_ALL = 0.9


def label_columns(
    listings: Sequence[ImageListing], classes: Mapping[str, str], reading: Reading
) -> dict[ImageListing, LabelColumn]:
    """Return the label column of each table that has one. `classes` maps images to their class folders."""
    names = set(classes.values())
    found = {listing: column for listing in listings if (column := listing.columns.labels(names))}
    if any(part in reading.columns for part in LABEL_PARTS):
        return found
    headed = [listing for listing in found if listing.columns.table.has_header]
    covered = {path for listing in headed for path in listing.paths}
    known = {cell for listing in headed for cell in found[listing].cells}
    for listing in listings:
        is_new = not any(path in classes for path in listing.paths)
        is_open = listing not in found and covered.isdisjoint(listing.paths)
        column = listing.columns.only_other() if is_open else None
        if not column or (listing.columns.table.has_header and not is_new):
            continue
        # The column may hold ids or captions, or something else that a test table gives in place of labels.
        cells, rows = set(column.cells), len(column.cells)
        if (len(cells) < rows or (is_new and rows <= 50)) and not (known and known.isdisjoint(cells)):
            found[listing] = column
    return found


def check_unlabelled(listings: Iterable[ImageListing], classes: Mapping[str, str]) -> None:
    """Stop at a table beside class folders that has no known label column, but one that could be."""
    for listing in listings:
        folders = [classes.get(path) for path in listing.paths]
        columns = listing.columns.table.columns
        if len(set(folders) - {None}) < 2 and listing.file.parent.name in folders:
            continue  # It describes one class, as a file of bounding boxes does.
        candidates = listing.columns.candidates()
        pairs = ({(cell, f) for cell, f in zip(columns[at], folders, strict=True) if f} for at in candidates)
        if candidates and not any(map(_is_one_to_one, pairs)):
            raise UnclearLayoutError(
                f"{listing.name} lists the images, and may give them other labels than their folders do.",
                *listing.columns.label_answers(),
                Answer("take the labels from the folders", _folder_labels(listing)),
            )


def _folder_labels(listing: ImageListing) -> list[str]:
    """Keep a table that also gives splits or groups."""
    if any(listing.splits) or listing.columns.groups():
        return ["--column", "label="]
    return excluding([listing.name])


def _is_one_to_one(pairs: set[tuple[Label, str]]) -> bool:
    cells, folders = {cell for cell, _ in pairs}, {folder for _, folder in pairs}
    if any(cell in folders and cell != folder for cell, folder in pairs):
        return False
    return len(pairs) == len(cells) == len(folders) > 0


def join_folders(
    files: Sequence[ImageFile], columns: Mapping[ImageListing, LabelColumn], root: str, reading: Reading
) -> list[ImageFile] | None:
    """Add the tables' labels to those of the class folders under `root`, or return None to use tables."""
    if not columns:
        return list(files)
    classes = {file.path: clean_label(file.label) for file in files if file.label}
    spellings = {likeness(name): name for name in set(classes.values())}
    families: dict[str, list[ImageListing]] = {}
    for listing, column in columns.items():
        families.setdefault(f"{listing.file.suffix} {column.name}", []).append(listing)
    added: dict[str, str] = {}
    for family in families.values():
        rows = [
            (path, cell[0] if isinstance(cell, tuple) and len(cell) == 1 else cell)
            for listing in family
            for path, cell in zip(listing.paths, columns[listing].cells, strict=True)
            if cell
        ]
        shared = {path for path, _ in rows if path in classes}
        pairs = {(cell, classes[path]) for path, cell in rows if path in shared}
        meanings = dict(pairs)
        others = {
            path: meanings.get(c) or spellings.get(likeness(str(c))) for path, c in rows if path not in shared
        }
        is_whole = len(shared) >= NEARLY_ALL * len(classes)
        is_above = all(
            not one.name.startswith(root) and one.file.suffix in (".csv", ".tsv") for one in family
        )
        if (is_whole and is_above) or (pairs and any(map(reading.columns.get, LABEL_PARTS))):
            return None
        if (_is_one_to_one(pairs) or not pairs) and sum(map(bool, others.values())) >= len(others) / 2:
            added |= {path: others[path] or str(cell) for path, cell in rows if path in others}
        elif is_whole and _cuts_across(pairs, columns[family[0]].name):
            reading.notes.append(f"The labels are those of {family[0].name}, not the names of the folders.")
            return None
        else:
            tables = [listing.name for listing in family]
            raise UnclearLayoutError(
                f"The labels in {some(tables, 3)} differ from the names of the class folders.",
                Answer("take the labels from the table", ["--column", f"label={columns[family[0]].name}"]),
                Answer(
                    "take them from the folders",
                    _folder_labels(family[0]) if len(family) == 1 else excluding(tables),
                ),
            )
    joined = [file._replace(label=file.label or added.pop(file.path, "")) for file in files]
    known = {
        path for listing in columns for path, found in zip(listing.paths, listing.found, strict=True) if found
    }
    return joined + [
        ImageFile(path, reading.name_of(path), label) for path, label in added.items() if path in known
    ]


def _cuts_across(pairs: set[tuple[Label, str]], column: str) -> bool:
    """Tell whether the folders are such things as sites or patients, which say nothing about labels."""
    labels, folders = {label for label, _ in pairs}, {likeness(folder) for _, folder in pairs}
    is_meant = column.lower() in ("label", "labels", "class") or all(
        re.search(r"\d", name) for name in folders
    )
    is_unrelated = folders.isdisjoint(likeness(str(label)) for label in labels)
    return is_meant and is_unrelated and len(pairs) > len(labels) > 1


def files_from_tables(columns: Mapping[ImageListing, LabelColumn], reading: Reading) -> list[ImageFile]:
    """Return a row for each row of the tables, leaving out what a second table only repeats."""
    listings = sorted(columns, key=lambda listing: -len(listing.paths))
    _check_one_dataset(listings, columns)
    labels: dict[ImageListing, list[Label]] = {}
    kinds = {listing: "" if column.is_indicators else column.name for listing, column in columns.items()}
    for kind in dict.fromkeys(kinds.values()):
        family = [listing for listing in listings if kinds[listing] == kind]
        found = (
            labels_of([columns[one] for one in family], reading.several_labels)
            if not family[0].is_own
            else [_own_labels(one.columns.table.text(1)) for one in family]
        )
        labels |= zip(family, found, strict=True)
    if any(isinstance(label, tuple) for found in labels.values() for label in set(found)):
        labels = {one: list(map(_as_list, found)) for one, found in labels.items()}
    owners = _agreed(listings, labels.__getitem__, "labels") if len(listings) > 1 else {}
    files = [
        ImageFile(path, _name(path, cell, found, reading) or f"{one.name} line {line}", label, split)
        for one in _by_name(listings)
        for path, cell, found, label, split, line in zip(
            one.paths, one.cells, one.found, labels[one], one.splits, one.columns.table.lines, strict=True
        )
        if split != "other" and (path not in owners or owners[path][1].variant == one.variant)
    ]
    return _gather_rows(files, columns[listings[0]].name, reading)


def _as_list(label: Label) -> Label:
    return (label,) if isinstance(label, str) and label not in ("", UNLABELLED) else label


def _own_labels(cells: list[str]) -> list[Label]:
    """Read labels as `bench inspect` writes them: as JSON lists, or as whole names that are safe to open."""
    if all(cell == "[]" or cell.startswith('["') for cell in cells):
        return [tuple(json.loads(cell)) for cell in cells]
    return [re.sub("^'(?=[-=+@＝＋－＠])", "", cell) for cell in cells]


def _by_name(listings: Iterable[ImageListing]) -> list[ImageListing]:
    return sorted(listings, key=lambda listing: listing.name)


def _name(path: str, cell: str, found: bool, reading: Reading) -> str:
    return reading.name_of(path) if found else cell.replace("\\", "/")


def _check_one_dataset(listings: Sequence[ImageListing], columns: Mapping[ImageListing, LabelColumn]) -> None:
    """Stop if the tables seem to describe different datasets, or copies of one."""
    for one, other in combinations(listings[:20], 2):
        outer, inner = sorted((one, other), key=lambda listing: len(listing.name))
        is_inside = outer.file.parent in inner.file.parent.parents and outer.file.name == inner.file.name
        if is_inside and filecmp.cmp(one.file, other.file, shallow=False) and one.paths != other.paths:
            folder = inner.name.rpartition("/")[0]
            raise UnclearLayoutError(
                f"{folder} looks like another copy of the dataset.",
                Answer("leave it out", excluding([folder])),
            )
    first, *others = listings
    placed = {path for one in listings for path, split in zip(one.paths, one.splits, strict=True) if split}
    known = set(columns[first].cells)
    strays = [
        one
        for one in listings
        if not any(one.splits)
        and (
            placed.isdisjoint(one.paths)
            if placed
            else one is not first and _is_unrelated(one, first, known, columns)
        )
    ]
    if strays and others:
        raise UnclearLayoutError(
            f"Several tables list images and labels: {some(one.name for one in _by_name(listings))}.",
            Answer(
                f"go on without {some(one.name for one in strays)}", excluding(one.name for one in strays)
            ),
            *(Answer(f"read only {one.name}", _all_but([one], listings), one.file) for one in strays[:3]),
        )


def _is_unrelated(
    one: ImageListing, first: ImageListing, known: set[Label], columns: Mapping[ImageListing, LabelColumn]
) -> bool:
    if not set(one.paths).isdisjoint(first.paths):
        return False
    cells = set(columns[one].cells)
    return columns[one].name != columns[first].name or (len(cells) > 1 and known.isdisjoint(cells))


def _all_but(kept: Sequence[ImageListing], listings: Sequence[ImageListing]) -> list[str]:
    return excluding(in_order({one.name for one in listings} - {one.name for one in kept}))


def _agreed[T](
    listings: Sequence[ImageListing], values: Callable[[ImageListing], Sequence[T]], what: str
) -> dict[str, tuple[T, ImageListing]]:
    """Map each image to its value and the first table that gives one. Stop where two tables differ."""
    found: dict[str, tuple[T, ImageListing]] = {}
    for listing in listings:
        for path, value in zip(listing.paths, values(listing), strict=True):
            if not value and value != ():
                continue
            first, owner = found.setdefault(path, (value, listing))
            if first != value and owner.variant != listing.variant:
                answers = []
                for one in sorted((owner, listing), key=lambda one: one.variant):
                    kept = [other for other in listings if other.variant == one.variant]
                    dataset = one.file if len(kept) == 1 and what == "labels" else None
                    answers.append(
                        Answer(f"use {some(k.name for k in kept)}", _all_but(kept, listings), dataset)
                    )
                raise UnclearLayoutError(
                    f"Several tables list the images. "
                    f"{owner.name} and {listing.name} give them different {what}.",
                    *answers,
                )
    return found


def _gather_rows(files: list[ImageFile], column: str, reading: Reading) -> list[ImageFile]:
    """Read a table that has a row for each of an image's labels."""
    if len({file.path for file in files}) == len(files):
        return files
    labels: dict[tuple[str, str | None], set[str]] = {}
    for file in files:
        if file.label:
            names = [file.label] if isinstance(file.label, str) else file.label
            labels.setdefault((file.path, file.split), set()).update(names)
    if reading.several_labels:
        firsts = {(file.path, file.split): file for file in reversed(files)}
        return [
            file._replace(label=tuple(sorted(labels[key]))) if key in labels else file
            for key, file in reversed(firsts.items())
        ]
    repeated = sum(len(names) > 1 for names in labels.values())
    is_single = all(isinstance(file.label, str) for file in files)
    if is_single and reading.several_labels is None and repeated > max(2, len(labels) / 50):
        raise UnclearLayoutError(
            f"{repeated:,} images are listed in several rows, with different labels.",
            Answer("give each image all of its labels", ["--column", f"labels={column}"]),
            Answer("keep each row as an image with one label", ["--column", f"class={column}"]),
        )
    return files


def with_listed_parts(
    files: Sequence[ImageFile], listings: Sequence[ImageListing], reading: Reading, keep: bool
) -> list[ImageFile]:
    """Add the splits and groups that tables give. `keep` says that the files' own splits came from tables."""
    if not listings:
        return list(files)
    # An image that is listed for both training and testing is held out.
    ordered = sorted(listings, key=lambda one: "test" not in one.splits)
    splits: dict[str, tuple[RowSplit, ImageListing]] = _agreed(ordered, lambda one: one.splits, "splits")
    groups = _agreed(listings, lambda one: one.columns.groups() or [""] * len(one.paths), "groups")
    given = {split for split, _ in splits.values()}
    is_complete = "train" in given and len(given) > 1
    kept, unlisted = [], []
    for file in files:
        listed = splits.get(file.path, (None,))[0]
        split = (file.split or listed) if keep else (listed or file.split)
        if split == "other" or (is_complete and not split):
            unlisted.append(file.name)
        else:
            kept.append(ImageFile(file.path, file.name, file.label, split, groups.get(file.path, ("",))[0]))
    reading.leave_out("in no train, validation or test split", unlisted, warn=True)
    return kept
