"""Reading CSV, text, Excel, JSON and parquet files as tables of text."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from benchmark.data.files import IMAGE_SUFFIXES
from benchmark.data.labels import Label
from benchmark.data.readers.column_names import usual_part
from benchmark.data.readers.json_records import read_json_records
from benchmark.data.readers.parquet_tables import opened, read_columns
from benchmark.data.readers.text_table import TextTable, as_cell, from_columns, has_image_suffix
from benchmark.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")
MAX_TABLE_BYTES = 500_000_000
_HEADER_WITHIN = 30
_DELIMITERS = ",;\t|"
_PATH_FIRST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\s+(.*)", re.IGNORECASE)

_Lines = Iterable[tuple[int, list[str]]]


def read_tables(path: Path, name: str) -> list[TextTable]:
    """Return the tables in a file: one for each sheet, or for each way to divide the lines of a list."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise _too_large(path)
    suffix = path.suffix.lower()
    try:
        if suffix == ".xlsx":
            return _read_workbook(path, name)
        if suffix == ".parquet":
            with opened(path) as file:
                return [read_columns(file, path, name, image_paths=True)]
        if "json" in suffix:
            records = read_json_records(path)
            keys = list(dict.fromkeys(key for record in records[:1000] for key in record))[:200]
            return [
                from_columns(
                    name, {key: [record.get(key) for record in records] for key in keys}, len(records)
                )
            ]
        return _read_text(path, name)
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _too_large(path: Path) -> DataError:
    return DataError(f"{path} is past the limit of {MAX_TABLE_BYTES:,} bytes for a table.")


def _read_workbook(path: Path, name: str) -> list[TextTable]:
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_TABLE_BYTES:
                raise _too_large(path)
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state a wrong size.
                rows = ([str(as_cell(value)) for value in row] for row in sheet.values)
                sheets[sheet.title] = list(_filled(enumerate(rows, start=1)))
    except DataError:
        raise
    except Exception as error:  # openpyxl's errors have no common base
        raise DataError(f"{path} is not a readable Excel workbook: {error}") from None
    sheets = {title: lines for title, lines in sheets.items() if lines}
    return [_table(name, lines, title if len(sheets) > 1 else "") for title, lines in sheets.items()]


def _read_text(path: Path, name: str) -> list[TextTable]:
    tops = {mark: list(islice(_split_lines(path, mark), _HEADER_WITHIN + 20)) for mark in _DELIMITERS}
    if not tops[","]:
        raise DataError(f"{path} is empty.")
    delimiter = max(tops, key=lambda mark: _fit(tops[mark]))
    fit = _fit(tops[delimiter])
    with path.open(encoding="utf-8-sig") as file:
        is_spaced = fit[0] < 2 and any(
            _PATH_FIRST.match(line.strip()) for line in islice(file, _HEADER_WITHIN)
        )
    if not is_spaced and fit[-1] > 1:
        faults: list[str] = []
        lines = list(_split_lines(path, delimiter, faults))
        return [_table(name, lines, fault="".join(faults[:1]), delimiter=delimiter)]
    texts = enumerate(map(str.strip, path.read_text(encoding="utf-8-sig").split("\n")), start=1)
    whole = [(line, [text]) for line, text in texts if text and not text.startswith("#")]
    unquoted = [(line, [text.strip('"')]) for line, (text,) in whole]
    if not any(len(text.split()) > 1 for _, (text,) in whole):
        return [_table(name, unquoted)]
    return [_table(name, _split_at_spaces(whole))] + [_table(name, unquoted)] * (not is_spaced)


def _fit(top: Sequence[tuple[int, list[str]]]) -> tuple[int, int]:
    """Score a delimiter: 2 if it sets paths or a known header apart, then the usual number of cells."""
    rows = [cells for _, cells in top]
    several = [cells for cells in rows if len(cells) > 1]
    has_paths = sum(any(map(has_image_suffix, cells)) for cells in several) > len(rows) / 4
    is_known = any({"image", "label"} <= set(map(usual_part, cells)) for cells in several)
    width = Counter(map(len, several)).most_common(1)[0][0] if len(several) > len(rows) / 2 else 1
    return (2, max(width, 2)) if is_known or has_paths else (0, width)


def _split_at_spaces(lines: Sequence[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Split lines of a path and more. If the rest has varying lengths, it is one cell: `golden retriever`."""
    pairs = [
        (line, list(match.groups()) if (match := _PATH_FIRST.match(text)) else text.split(maxsplit=1))
        for line, (text,) in lines
    ]
    rests = [cells[1].split() for _, cells in pairs if len(cells) > 1]
    is_words = all(word.isalpha() for rest in rests for word in rest) and _PATH_FIRST.match(lines[0][1][0])
    if is_words or len(set(map(len, rests[1:]))) > 1:
        return pairs
    return [(line, cells[:1] + "".join(cells[1:]).split()) for line, cells in pairs]


def _split_lines(
    path: Path, delimiter: str, faults: list[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    def numbered() -> Iterator[tuple[int, list[str]]]:
        line = 1
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            try:
                for cells in reader:
                    if faults is not None and reader.line_num > line and _swallows_rows(cells):
                        raise csv.Error("a quote is never closed")
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                if faults is not None:
                    faults.append(f"line {line}: {error}.")

    return _filled(numbered())


def _swallows_rows(cells: list[str]) -> bool:
    later_lines = (cell.partition("\n")[2].lower() for cell in cells)
    return any(suffix in lines for lines in later_lines for suffix in IMAGE_SUFFIXES)


def _filled(lines: _Lines) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that hold anything, without blanks around or after their cells."""
    for line, row in lines:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _table(
    name: str, lines: Sequence[tuple[int, list[str]]], sheet: str = "", fault: str = "", delimiter: str = ","
) -> TextTable:
    header, start = _find_header([cells for _, cells in lines[: _HEADER_WITHIN + 20]])
    # The header comes again where files were joined, and a lone cell that is no path is a remark.
    rows = [
        (line, cells)
        for line, cells in lines[start:]
        if cells != header and (len(cells) > 1 or len(header) == 1 or has_image_suffix(cells[0]))
    ]
    if long := next(((line, cells) for line, cells in rows if len(cells) > len(header)), None):
        fault = fault or (
            f"line {long[0]}: {len(long[1])} cells, where the header has {len(header)}. "
            f'Put "quotes" around a value that contains {delimiter!r}.'
        )
    columns: list[list[Label]] = [
        [cells[at] if at < len(cells) else "" for _, cells in rows] for at in range(len(header))
    ]
    return TextTable(name, header, columns, [line for line, _ in rows], sheet, fault)


def _find_header(top: Sequence[list[str]]) -> tuple[list[str], int]:
    """Return the header, which may lie under a title or be missing, and where the data starts."""
    if not top:
        return [], 0
    first = next((at for at, cells in enumerate(top) if any(map(has_image_suffix, cells))), None)
    width = Counter(map(len, top[first or 0 :])).most_common(1)[0][0]
    above = top[: _HEADER_WITHIN if first is None else first]
    known = [(len({"image", "label"} & set(map(usual_part, cells))), len(cells)) for cells in above]
    if known and (best := max(known))[0] and best[1] >= min(width, 2):
        return above[known.index(best)], known.index(best) + 1
    if first is None:
        first = next(at for at, cells in enumerate(top) if len(cells) >= width)
        later = {cell for cells in top[first + 1 :] for cell in cells}
        if width > 1 and not any(cell in later or cell[-1:].isdigit() for cell in top[first][:2]):
            first += 1
    if first and len(top[first - 1]) >= width:
        return top[first - 1], first
    return [str(number) for number in range(1, width + 1)], first
