"""Going through the files of a folder for tables that list its images, or that may hold their labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchmark.data.files import Tree, file_name, file_stem
from benchmark.data.labels import Label, clean, parse_split, split_mentioned
from benchmark.data.readers.column_names import usual_part
from benchmark.data.readers.columns import find_columns
from benchmark.data.readers.layout import Answer, Reading, UnclearLayoutError, excluding
from benchmark.data.readers.listings import ImageListing, NoImagesError, read_listings, split_of_file
from benchmark.data.readers.locator import Locator
from benchmark.data.readers.table_files import TABLE_SUFFIXES, read_tables
from benchmark.data.readers.text_table import TextTable, has_image_suffix
from benchmark.errors import DataError
from benchmark.text import some

_UNREAD_SUFFIXES = (".xls", ".ods", ".mat", ".pkl", ".npy", ".xml", ".yaml", ".yml", ".arrow")
_ALWAYS_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
_TELLING_WORDS = re.compile(r"label|annotation|split|ground.?truth|setid", re.IGNORECASE)
_NO_DATA = re.compile(r"submission|^readme|^licen[sc]e", re.IGNORECASE)
_START_BYTES = 1 << 20


def find_listings(
    tree: Tree, images: Mapping[str, str], locator: Locator, reading: Reading
) -> list[ImageListing]:
    """Return the tables under `tree` that list images. Stop at a file that may hold labels but is unread."""
    files = tree.named_files((*TABLE_SUFFIXES, *_UNREAD_SUFFIXES))
    names = {key for image in images for key in (file_stem(image), file_name(image))} if files else set()
    listings: list[ImageListing] = []
    lost: dict[str, NoImagesError] = {}
    unread: dict[str, str] = {}
    unmatched: dict[str, str] = {}
    for file, name in ((Path(path), name) for path, name in files.items()):
        # A file that is named after an image describes that image alone.
        if (file.stem in names and file.suffix != ".csv") or _NO_DATA.search(file.stem) or not file.is_file():
            continue
        try:
            is_table = file.suffix.lower() in TABLE_SUFFIXES and file.stat().st_size
            tables = (
                [_by_image(table, tree, reading) for table in read_tables(file, name)] if is_table else []
            )
            tables = [table for table in tables if split_of_file(name) or not _is_key(table, len(images))]
            listings += (found := read_listings(tables, file, name, locator, reading))
        except NoImagesError as error:
            lost[name] = error
        except UnclearLayoutError:
            raise
        except DataError as error:
            if file.suffix.lower() in _ALWAYS_TABLES or _is_telling(file) or _names_images(file, names):
                unread[name] = str(error)
        else:
            doubt = f"{name} may hold labels or splits, but bench cannot match it to the images."
            if not found and _may_matter(file, names, len(images)):
                unread[name] = doubt
            elif any(_has_labels(table) and len(table.lines) >= len(images) / 2 for table in tables):
                unmatched[name] = doubt
    if unread := unread | ({} if listings or not images else unmatched):
        without = Answer(f"go on without {some(unread)}", excluding(unread))
        raise UnclearLayoutError(next(iter(unread.values())), without)
    for name, problem in lost.items():
        if not listings or split_of_file(name):
            has_other_labels = bool(listings) or sum(bool(folder.images) for folder in tree.descend()) > 1
            without = Answer(f"go on without {some(lost)}", excluding(lost))
            raise UnclearLayoutError(str(problem), *problem.answers, *[without] * has_other_labels)
    used = {listing.name for listing in listings}
    if unused := [
        name for name in files.values() if name.lower().endswith(_ALWAYS_TABLES) and name not in used
    ]:
        reading.notes.append(f"Ignored a table that labels none of the images: {clean(some(unused, 2))}.")
    return list(_without_extras(listings, reading))


def _has_labels(table: TextTable) -> bool:
    return "label" in map(usual_part, table.header)


def _is_key(table: TextTable, images: int) -> bool:
    """Tell whether a table numbers a few things, such as the classes. It would match `1.jpg` by chance."""
    return (
        0 < len(table.lines) < images / 4
        and all(map(str.isdecimal, table.text(0)))
        and len(set(table.columns[:2][-1])) == len(table.lines)
        and not any(has_image_suffix(column[0]) for column in table.columns)
    )


def _by_image(table: TextTable, tree: Tree, reading: Reading) -> TextTable:
    """Turn a table with a row for each folder, such as a patient's, into one with a row for each image."""
    chosen = find_columns(table, reading.columns.get("image") or "\0")
    says = [at for at, name in enumerate(table.header) if usual_part(name) in ("label", "split")]
    has_paths = any(has_image_suffix(cell) for column in table.columns for cell in column[:1])
    # Where every folder has a label of its own, the table only gives the classes other names.
    if has_paths or not (chosen or any(len(set(table.columns[at])) < len(table.lines) for at in says)):
        return table
    folders: dict[Label, list[Tree]] = {}
    for folder in tree.descend():
        folders.setdefault(clean(folder.name), []).append(folder)
    for at in chosen or (
        at for at, name in enumerate(table.header) if usual_part(name) not in ("label", "split")
    ):
        keys, name = table.columns[at], table.header[at]
        if len(set(keys)) < len(keys) or sum(key in folders for key in keys) <= len(keys) / 2:
            continue
        if not (chosen or usual_part(name) == "group"):
            raise UnclearLayoutError(
                f"'{name}' in {table.name} names folders, so its rows may apply to their images.",
                Answer("apply each row to the images in its folder", ["--column", f"image={name}"]),
                Answer("go on without it", excluding([table.name])),
            )
        rows = [
            (row, i) for row, key in enumerate(keys) for f in folders.get(key, ()) for i in f.all_images()
        ]
        columns = [[column[row] for row, _ in rows] for column in table.columns]
        header = [*table.header[:at], "group", *table.header[at + 1 :], name if chosen else "path"]
        return replace(
            table,
            header=header,
            columns=[*columns, [image for _, image in rows]],
            lines=[table.lines[row] for row, _ in rows],
        )
    return table


def _is_telling(file: Path) -> bool:
    return bool(_TELLING_WORDS.search(file.stem) or split_mentioned(file.stem))


def _names_images(file: Path, names: set[str]) -> bool:
    with file.open("rb") as opened:
        text = opened.read(_START_BYTES).decode(errors="replace")
    return len({word for word in re.findall(r"[\w.()-]+", text) if has_image_suffix(word)} & names) >= 10


def _may_matter(file: Path, names: set[str], images: int) -> bool:
    """Tell whether a file that lists no image looks like labels or splits all the same."""
    suffix = file.suffix.lower()
    if suffix in (".xls", ".ods") or _names_images(file, names):
        return True
    if suffix in (".mat", ".pkl", ".npy"):
        return _is_telling(file)
    if suffix not in (".csv", ".tsv", ".txt") or not _is_telling(file):
        return False
    with file.open("rb") as opened:
        return images <= sum(1 for line in opened if line.strip()) <= images + 1


def _without_extras(listings: Sequence[ImageListing], reading: Reading) -> Iterator[ImageListing]:
    """Leave out `test_ood.csv` beside `test.csv`, and `trainval.txt` beside `train.txt`."""
    kinds = {listing: parse_split(listing.file.stem) for listing in listings}
    exact = {
        (split, listing.file.suffix): listing for listing, (split, others) in kinds.items() if not others
    }
    for listing, (split, others) in kinds.items():
        main = exact.get((split, listing.file.suffix)) if split and others else None
        if main and split == "train" and "trainval" in others:
            reading.notes.append(f"Ignored {listing.name}, since {main.name} gives the training images.")
        elif main and split != "train" and set(listing.paths).isdisjoint(main.paths):
            reading.warnings.append(f"Ignored {listing.name}, since {main.name} is the {split} split.")
        else:
            yield listing
