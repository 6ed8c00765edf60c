"""A CSV or TSV file that lists images and their labels."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmark.api.datasets import Column, Sample
from benchmark.data.files import IMAGE_SUFFIXES
from benchmark.data.labels import SPLITS, SplitName, split_named
from benchmark.data.readers.columns import check_columns, match_columns
from benchmark.data.readers.layout import Layout
from benchmark.data.readers.locator import Locator
from benchmark.errors import DataError, suggest

TABLE_SUFFIXES = (".csv", ".tsv")
MAX_TABLE_BYTES = 500_000_000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: list[str]
    columns: dict[Column, int]
    first_line: int

    def rows(self) -> Iterator[tuple[int, dict[Column, str]]]:
        """Each row's line number and cells."""
        for line, cells in _lines(self.path, self.delimiter):
            # The header comes again where files were joined, and a lone cell that is no path is a remark.
            if line < self.first_line or cells == self.header or _is_remark(cells):
                continue
            if len(cells) > len(self.header):
                raise DataError(
                    f"{self.path}, line {line}: {len(cells)} cells, where the header has {len(self.header)}. "
                    f'Put "quotes" around a value that contains {self.delimiter!r}.'
                )
            yield line, {part: cells[at] if at < len(cells) else "" for part, at in self.columns.items()}

    def samples(self, split: SplitName | None) -> Iterator[Sample]:
        locator = Locator(self.path, [row["image"] for _, row in islice(self.rows(), 100)])
        for line, row in self.rows():
            if "split" in row and not split_named(row["split"]):
                raise DataError(
                    f"{self.path}, line {line}: '{row['split']}' in the column "
                    f"'{self.header[self.columns['split']]}' is not a split. {suggest(row['split'], SPLITS)}"
                )
            image, name = locator.locate(row["image"])
            yield Sample(
                image=image,
                label=row["label"],
                split=row.get("split", split),
                group=row.get("group"),
                name=name or f"{self.path.name} line {line}",
            )


def read_tables(tables: Sequence[tuple[Table, SplitName | None]], notes: Sequence[str] = ()) -> Layout:
    def samples() -> Iterator[Sample]:
        for table, split in tables:
            yield from table.samples(split)

    return Layout(samples, notes)


def open_table(path: Path, chosen: Mapping[Column, str]) -> Table:
    """Find the delimiter and the header, which may lie under a title."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is past the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
    tops = [
        (delimiter, line, cells)
        for delimiter in _DELIMITERS
        for line, cells in islice(_lines(path, delimiter, strict=False), _HEADER_WITHIN)
    ]
    if not tops:
        raise DataError(f"{path} is empty.")
    delimiter, line, header = max(
        tops, key=lambda top: (len(match_columns(top[2], chosen).keys() & {"image", "label"}), len(top[2]))
    )
    columns = match_columns(header, chosen)
    if not (chosen or {"image", "label"} <= columns.keys()) and (bare := _two_columns(path, tops)):
        return bare
    check_columns(columns, header, chosen, f"The header of {path}")
    return Table(path, delimiter, header, columns, line + 1)


def _two_columns(path: Path, tops: Sequence[tuple[str, int, list[str]]]) -> Table | None:
    """A path and one other cell need no header to be understood."""
    for delimiter, line, cells in tops:
        is_path = [cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells]
        if is_path in ([True, False], [False, True]):
            columns: dict[Column, int] = {"image": is_path.index(True), "label": is_path.index(False)}
            return Table(path, delimiter, ["", ""], columns, line)
    return None


def _is_remark(cells: list[str]) -> bool:
    return len(cells) == 1 and not any(suffix in cells[0].lower() for suffix in IMAGE_SUFFIXES)


def _lines(path: Path, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, without blanks around or after their cells."""
    line = 1
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            for row in reader:
                cells = [cell.strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if strict and _swallows_rows(cells):
                    raise csv.Error("a quote is never closed")
                if cells:
                    yield line, cells
                line = reader.line_num + 1
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        if strict:
            raise DataError(f"{path}, line {line}: {error}.") from None


def _swallows_rows(cells: list[str]) -> bool:
    later_lines = (cell.partition("\n")[2].lower() for cell in cells if "\n" in cell)
    return any(suffix in lines for lines in later_lines for suffix in IMAGE_SUFFIXES)
