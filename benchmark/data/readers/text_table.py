"""The form that a table has once it is read, whatever its file's format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmark.data.files import IMAGE_SUFFIXES
from benchmark.data.labels import Label


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are text, or lists of text."""

    name: str
    """What messages call it."""

    header: list[str]
    """The columns' names, or their numbers from 1 if the table has no header."""

    columns: list[list[Label]]
    lines: Sequence[int]
    """The number of each row's line in the file."""

    sheet: str = ""
    """The sheet's name, in a workbook that has several."""

    fault: str = ""
    """What is wrong with a row. It matters only if the table turns out to list the images."""

    @property
    def has_header(self) -> bool:
        return self.header[:1] != ["1"]

    def text(self, at: int) -> list[str]:
        return [cell if isinstance(cell, str) else ",".join(cell) for cell in self.columns[at]]


def has_image_suffix(cell: Label) -> bool:
    return isinstance(cell, str) and cell.lower().endswith(IMAGE_SUFFIXES)


def as_cell(value: Any) -> Label:
    """Turn a typed value into text. pandas turns whole numbers into floats beside a gap, so 7.0 is 7."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple):
        return tuple(str(as_cell(item)) for item in value)
    if isinstance(value, dict) and ("path" in value or "choices" in value):
        return as_cell(value.get("path") or value.get("choices"))
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def from_columns(name: str, columns: Mapping[str, Iterable[Any]], rows: int) -> TextTable:
    cells = [list(map(as_cell, values)) for values in columns.values()]
    return TextTable(name, list(columns), cells, range(1, rows + 1))
