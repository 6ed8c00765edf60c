"""A table that lists images: which column names them, and the file that each row stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmark.data.files import file_stem
from benchmark.data.labels import (
    SPLITS,
    SplitName,
    parse_split,
    split_mentioned,
    split_named,
    words,
)
from benchmark.data.readers.column_names import PLAIN_NAMES, plain, usual_part
from benchmark.data.readers.columns import RowSplit, TableColumns, find_columns
from benchmark.data.readers.layout import Answer, Reading, UnclearLayoutError, spread
from benchmark.data.readers.locator import EXAMPLES, Locator, SeveralFoldersError
from benchmark.data.readers.text_table import TextTable, has_image_suffix
from benchmark.errors import DataError, suggest
from benchmark.text import some

_OTHER_IMAGES = re.compile(r"mask|seg|url|thumb", re.IGNORECASE)


@dataclass(eq=False)
class ImageListing:
    """A table that lists images."""

    file: Path
    name: str
    """The file's name from the dataset's folder."""

    columns: TableColumns
    cells: list[str]
    """The image column, as it is written."""

    paths: list[str]
    found: list[bool]
    splits: Sequence[RowSplit]

    @cached_property
    def variant(self) -> str:
        """Its name without the split, which `train1.csv` shares with `test1.csv` but not `train2.csv`."""
        parts = re.split(r"([\W\d_]+|(?<=[a-z])(?=[A-Z]))", f"{self.name} {self.columns.table.sheet}")
        return "".join(part for part in parts if not (split_named(part) and not parse_split(part)[1])).lower()

    @property
    def is_own(self) -> bool:
        """Whether `bench inspect --format csv` wrote it."""
        table = self.columns.table
        return (
            table.header == ["path", "label", "split", "group"]
            and set(table.columns[2]) == set(SPLITS)
            and all(map(str.isdecimal, table.text(3)))
            and all(Path(cell).is_absolute() for cell in self.cells[:EXAMPLES])
        )


class NoImagesError(UnclearLayoutError):
    """A table names image files, but they cannot be found."""


def read_listings(
    tables: Sequence[TextTable],
    file: Path,
    name: str,
    locator: Locator,
    reading: Reading,
    alone: bool = False,
) -> list[ImageListing]:
    """Return those of a file's tables that list images. `alone` says that the user named this very file."""
    listings: list[ImageListing] = []
    for table in tables:
        if (image := _image_column(table, file, locator, reading)) is None:
            continue
        if table.fault:
            raise DataError(f"{table.name}, {table.fault}")
        columns = TableColumns(table, image, reading.columns)
        if alone and not table.sheet:
            columns.check_chosen()
        split = split_mentioned(table.sheet) or (None if alone else split_of_file(name))
        try:
            listings.append(_listing(file, name, columns, image, split, locator))
        except SeveralFoldersError:
            # Bare numbers that fit several folders are the keys of some other table.
            if alone or table.has_header or not all(map(str.isdecimal, table.text(image))):
                raise
        if not table.sheet:
            break
    if listings or not tables:
        return listings
    table, chosen = tables[0], reading.columns.get("image")
    if alone and chosen and not find_columns(table, chosen):
        raise DataError(f"{table.name} has no column '{chosen}'. {suggest(chosen, table.header)}")
    if named := _path_columns(table) or (_usual_columns(table) if alone else []):
        raise _no_images(table, named[0], locator)
    return []


def _no_images(table: TextTable, at: int, locator: Locator) -> NoImagesError:
    cells = table.text(at)
    folder = locator.namesake_folder(spread(cells, EXAMPLES))
    return NoImagesError(
        f"{len(cells):,} of the {len(cells):,} images that {table.name} lists cannot be used: "
        f"{some((f'{cell} (missing file)' for cell in cells), 2)}.",
        Answer("use the files of those names in another folder", ["--images", folder])
        if folder
        else Answer("say which folder holds them", ["--images", "FOLDER"]),
    )


def split_of_file(name: str) -> SplitName | None:
    """Return the split that a table is named for, or else the split folder that it lies in."""
    *folders, last = name.split("/")
    return split_mentioned(file_stem(last)) or next(filter(None, map(split_named, reversed(folders))), None)


def _listing(
    file: Path, name: str, columns: TableColumns, image: int, split: SplitName | None, locator: Locator
) -> ImageListing:
    cells, splits = columns.table.text(image), columns.splits(split)
    listed = _with_folders(cells, columns, file, locator)
    paths, found = [""] * len(cells), [False] * len(cells)
    # Split by split, as `train/1.jpg` and `test/1.jpg` may both be listed as `1.jpg`.
    for part in dict.fromkeys(splits):
        rows = [row for row, home in enumerate(splits) if home == part]
        hint = None if part == "other" else part or split_mentioned(file.stem)
        for row, place in zip(rows, locator.locate([listed[row] for row in rows], file, hint), strict=True):
            paths[row], found[row] = place
    return ImageListing(file, name, columns, cells, paths, found, splits)


def _with_folders(cells: list[str], columns: TableColumns, file: Path, locator: Locator) -> list[str]:
    """Where names repeat, put in front of each the folder that another column gives, such as its class."""
    if len(set(cells)) < len(cells):
        for at in range(len(columns.table.header)):
            joined = [f"{folder}/{cell}" for folder, cell in zip(columns.table.text(at), cells, strict=True)]
            examples = set(spread(joined, EXAMPLES))
            if all(columns.table.columns[at]) and locator.count_found(list(examples), file) >= 0.9 * len(
                examples
            ):
                return joined
    return cells


def _path_columns(table: TextTable) -> list[int]:
    examples = (spread(cells, EXAMPLES) for cells in table.columns)
    return [at for at, cells in enumerate(examples) if sum(map(has_image_suffix, cells)) > len(cells) / 2]


def _usual_columns(table: TextTable) -> list[int]:
    return [at for at, name in enumerate(table.header) if usual_part(name) == "image" and table.lines]


def _image_column(table: TextTable, file: Path, locator: Locator, reading: Reading) -> int | None:
    """Return the column whose cells name files. Whole file names go before ids, which may match by chance."""
    if chosen := reading.columns.get("image"):
        columns = find_columns(table, chosen)[:1]
    else:
        columns = _path_columns(table) or [at for at in range(len(table.header)) if _may_be_ids(table, at)]
    ranks = {}
    for at in columns:
        examples = [str(cell) for cell in spread(table.columns[at], EXAMPLES)]
        found, name = locator.count_found(examples, file), plain(table.header[at])
        is_most = found > len(set(examples)) / 2
        if is_most or (found and any(map(has_image_suffix, examples))):
            usual = PLAIN_NAMES["image"]
            preference = -usual.index(name) if name in usual else -len(usual)
            ranks[at] = (is_most, not _OTHER_IMAGES.search(name), preference, found)
    best = [at for at, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and table.has_header and table.columns[best[0]] != table.columns[best[1]]:
        names = [table.header[at] for at in best]
        answers = (Answer(f"use {name}", ["--column", f"image={name}"]) for name in names[:5])
        raise UnclearLayoutError(f"{table.name} has several columns of images: {some(names)}.", *answers)
    return best[0] if best else None


def _may_be_ids(table: TextTable, at: int) -> bool:
    """Plain numbers count as ids only in a column that is named so, since `epoch` would match `1.jpg`."""
    examples, name = table.columns[at][:1000], table.header[at]
    if len(set(examples)) <= len(examples) / 10 or usual_part(name) in ("label", "split"):
        return False
    is_named = usual_part(name) == "image" or bool(
        {"id", "name", "file", "image", "number"} & set(words(name))
    )
    is_numbers = all(str(cell).replace(".", "").isdecimal() for cell in examples)
    return not is_numbers or is_named or (at == 0 and (not table.has_header or len(table.header) == 2))
