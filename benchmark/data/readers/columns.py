"""Finding which columns of a table hold the labels, the splits and the groups."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import Literal, NamedTuple

from benchmark.api.datasets import Column
from benchmark.data.labels import (
    SPLITS,
    Label,
    SplitName,
    likeness,
    split_mentioned,
    split_named,
    words,
)
from benchmark.data.readers.column_names import PLAIN_NAMES, plain, usual_part
from benchmark.data.readers.label_cells import is_no_label, read_labels
from benchmark.data.readers.layout import Answer, UnclearLayoutError, spread
from benchmark.data.readers.text_table import TextTable
from benchmark.errors import DataError, suggest
from benchmark.text import some

type RowSplit = SplitName | Literal["other"] | None
"""`other` is a part such as `test_ood`, in a column that also has `test` itself."""

LABEL_PARTS: tuple[Column, ...] = ("label", "labels", "class")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_NEVER_LABELS = re.compile(
    r"(image|file)?(width|height|size|channels|depth|format)|k?fold|roi.*|[xy](min|max|\d)?|[wh]"
    r"|licen[sc]e|author|photographer|annotator|credit|copyright|source|url|camera|date.*|version|notes?"
)


@lru_cache(maxsize=256)
def _truth(cell: Label) -> bool | None:
    """Read 1 and 0, true and false, or yes and no. Return None for anything else."""
    try:
        return {1.0: True, 0.0: False}.get(float(str(cell).replace(",", ".")))
    except ValueError:
        return _WORDS.get(str(cell).lower())


class LabelColumn(NamedTuple):
    name: str
    cells: list[Label]
    is_indicators: bool = False
    """Whether it was put together from a column of 0 and 1 for each class."""


def labels_of(columns: Sequence[LabelColumn], several: bool | None) -> list[list[Label]]:
    """Return the labels in the tables of one dataset. One that has none, or only -1, is unlabelled."""
    has_labels = [any(column.cells) and set(column.cells) != {"-1"} for column in columns]
    cells = [cell for column in compress(columns, has_labels) for cell in column.cells]
    first = next(compress(columns, has_labels), columns[0])
    if several is None and first.is_indicators and cells.count(()) > len(cells) / 20:
        several = True  # Rows of zeros are too common to be gaps, so they are images with no class.
    labels = read_labels(cells, first.name, several)
    return [
        [labels[cell] if has else "" for cell in c.cells] for c, has in zip(columns, has_labels, strict=True)
    ]


class TableColumns:
    """The columns of one table, apart from the one that holds or names its images."""

    def __init__(self, table: TextTable, image: int | None, chosen: Mapping[Column, str]) -> None:
        self.table, self._chosen = table, chosen
        self._image = image
        self._named = {part: find_columns(table, name) for part, name in chosen.items() if name}
        self._taken = {image, *(at for found in self._named.values() for at in found)}

    def check_chosen(self) -> None:
        """Refuse a column that the user named and the table lacks."""
        for part, found in self._named.items():
            if not found:
                name = self._chosen[part]
                raise DataError(
                    f"{self.table.name} has no column '{name}'. {suggest(name, self.table.header)}"
                )

    def has_chosen(self, part: Column) -> bool:
        return bool(self._named.get(part))

    def groups(self) -> list[str] | None:
        at = self._by_name("group")
        return None if at is None else self.table.text(at)

    def splits(self, of_file: SplitName | None) -> Sequence[RowSplit]:
        """Return each row's split: that of a column, or else the one that the file is named for."""
        rows = len(self.table.lines)
        if self._chosen.get("split") == "":
            return [None] * rows
        if flags := self._split_flags:
            rest: SplitName = "test" if "train" in flags.values() else "train"
            marks = [(self._truths(at), split) for at, split in flags.items()]
            return [next((split for truths, split in marks if truths[row]), rest) for row in range(rows)]
        if (at := self._split_column) is None:
            return [of_file] * rows
        cells = self.table.text(at)
        meanings = {cell: split_mentioned(cell) for cell in set(cells)}
        if of_file and not self.has_chosen("split") and (len(meanings) == 1 or not any(meanings.values())):
            return [of_file] * rows
        for line, cell in zip(self.table.lines, cells, strict=True):
            if not meanings[cell]:
                raise UnclearLayoutError(
                    f"{self.table.name}, line {line}: '{cell}' in the column '{self.table.header[at]}' "
                    f"is not a split. {suggest(cell, SPLITS)}",
                    Answer("ignore that column, and let bench make the splits", ["--column", "split="]),
                    *[
                        Answer(
                            "test on the rows with the rarer of 0 and 1",
                            ["--column", f"split={self.table.header[at]}"],
                        )
                    ]
                    * (at in self._binary),
                )
        exact = {split_named(cell) for cell in meanings}
        kept: dict[str, RowSplit] = {
            cell: split if split_named(cell) or split not in exact else "other"
            for cell, split in meanings.items()
        }
        return [kept[cell] for cell in cells]

    def labels(self, classes: Collection[str] = ()) -> LabelColumn | None:
        """Return the label column's name and cells. `classes` are those that folders have given, if any."""
        header = self.table.header
        if chosen := [part for part in LABEL_PARTS if part in self._chosen]:
            found = self._named.get(chosen[0], [])
        elif (at := self._by_name("label")) is not None:
            found = [at]
        else:
            found = self._indicators() or self._holding(classes)
        if not found:
            return None
        if len(found) > 1:
            return LabelColumn(",".join(header[at] for at in found), self._from_indicators(found), True)
        return LabelColumn(header[found[0]], self.table.columns[found[0]])

    def only_other(self) -> LabelColumn | None:
        """Return the one column that has no other part to play, as `labels` would."""
        if len(self._free) != 1 or len(self.table.header) - len(self._row_numbers) > 2 + len(self._splitting):
            return None
        cells = self.table.columns[self._free[0]]
        return LabelColumn(self.table.header[self._free[0]], cells)

    def candidates(self) -> list[int]:
        """Return the columns that could be labels, as they hold a few values many times."""
        sizes = {at: len(set(self.table.columns[at])) for at in self._free}
        return [
            at
            for at, size in sizes.items()
            if 1 < size <= len(self.table.lines) / 2
            and not _NEVER_LABELS.fullmatch(plain(self.table.header[at]))
        ]

    def label_answers(self) -> list[Answer]:
        """Offer each column that could be the label."""
        header, flags = self.table.header, self._flags
        answers = [
            Answer(
                f"use column {header[at]} ({some(sorted(set(self.table.text(at))), 3)[:60]})",
                ["--column", f"label={header[at]}"],
            )
            for at in (self.candidates() or self._free)
            if at not in flags or len(flags) < 3
        ]
        if len(flags) > 1:
            names = ",".join(header[at] for at in flags)
            answers.insert(
                0, Answer("take each column of 0 and 1 as a class", ["--column", f"label={names}"])
            )
        return answers[:6]

    def no_label_column(self) -> UnclearLayoutError:
        where = f"{self.table.name} has no label column among: {', '.join(self.table.header)[:200]}."
        return UnclearLayoutError(where, *self.label_answers())

    def _by_name(self, part: Column) -> int | None:
        if part in self._chosen:
            return next(iter(self._named.get(part, ())), None)
        names = [plain(name) if at not in self._taken else "" for at, name in enumerate(self.table.header)]
        for name in PLAIN_NAMES[part]:
            if names.count(name) > 1:
                twice = self.table.header[names.index(name)]
                raise DataError(
                    f"{self.table.name} has two columns called '{twice}'. Keep one as the {part}."
                )
            # Among columns of 0 and 1, `scene` or `set` is one more class.
            if name in names and (
                part == "label" or len(self._binary) < 3 or names.index(name) not in self._binary
            ):
                return names.index(name)
        return None

    @cached_property
    def _split_column(self) -> int | None:
        if (named := self._by_name("split")) is not None or "split" in self._chosen:
            return named
        found = []
        for at in set(range(len(self.table.header))) - self._taken - {self._by_name("label")}:
            splits = [split_named(str(cell)) for cell in spread(self.table.columns[at], 2000)]
            name = set(words(self.table.header[at]))
            is_named = ("split" in name or {"train", "test"} <= name) and len(set(self.table.columns[at])) > 1
            has_names = "train" in splits and len(set(splits)) > 1 and splits.count(None) < len(splits) / 2
            if is_named or has_names:
                found.append(at)
        if len(found) > 1:
            names = [self.table.header[at] for at in sorted(found)]
            answers = (Answer(f"use {name}", ["--column", f"split={name}"]) for name in names[:5])
            raise UnclearLayoutError(
                f"{self.table.name} has several columns of splits: {some(names)}.", *answers
            )
        return found[0] if found else None

    @cached_property
    def _split_flags(self) -> dict[int, SplitName]:
        """The columns of true and false that mark a split, such as `is_valid`."""
        header = self.table.header
        if (at := self._split_column) is not None:
            if at not in self._binary or not (self.has_chosen("split") or split_mentioned(header[at])):
                return {}
            truths = self._truths(at)
            return {at: split_mentioned(header[at]) or ("test" if sum(truths) < len(truths) / 2 else "train")}
        if "split" in self._chosen:
            return {}
        named = {
            at: split
            for at in self._binary
            if at not in self._taken and (split := split_mentioned(header[at]))
            if split_named(header[at]) or {"is", "in", "for", "split"} & set(words(header[at]))
        }
        # Among columns of classes, a lone `train` is the vehicle.
        others = [at for at in self._binary if at not in named]
        is_class = (
            [header[at].lower() for at in named] in (["train"], ["valid"])
            and self._by_name("label") is None
            and (len(others) > 1 or (len(others) == 1 and self._is_one_hot(self._binary)))
        )
        return {} if is_class else named

    @cached_property
    def _splitting(self) -> set[int]:
        return {
            at for at in (self._split_column, *self._split_flags, self._by_name("group")) if at is not None
        }

    @cached_property
    def _row_numbers(self) -> set[int]:
        return {at for at, name in enumerate(self.table.header) if plain(name) in ("", "unnamed0", "index")}

    @cached_property
    def _free(self) -> list[int]:
        used = self._taken | self._splitting | self._row_numbers
        return [at for at in range(len(self.table.header)) if at not in used]

    @cached_property
    def _binary(self) -> list[int]:
        columns = enumerate(self.table.columns)
        return [
            at for at, cells in columns if at != self._image and any(cells) and None not in map(_truth, cells)
        ]

    @property
    def _flags(self) -> list[int]:
        return [at for at in self._free if at in self._binary]

    def _truths(self, at: int) -> list[bool]:
        return [bool(_truth(cell)) for cell in self.table.columns[at]]

    def _is_one_hot(self, flags: Sequence[int]) -> bool:
        return all(sum(row) == 1 for row in zip(*map(self._truths, flags), strict=True))

    def _indicators(self) -> list[int]:
        """Return the columns of 0 and 1, if they are plainly a column for each class."""
        flags = self._flags
        if len(flags) < (2 if self.table.has_header else 3):
            return []
        if self._is_one_hot(flags):
            return flags
        others = [at for at in self._free if at not in flags]
        # A column with a few stray values is a class too, and reading it will name the first of them.
        marks = {at: list(map(_truth, filter(None, self.table.columns[at]))) for at in others}
        dirty = [at for at in others if marks[at].count(None) < len(marks[at]) / 5]
        rivals = [at for at in self.candidates() if at in others and not usual_part(self.table.header[at])]
        return [] if set(rivals) - set(dirty) else sorted(flags + dirty)

    def _from_indicators(self, found: Sequence[int]) -> list[Label]:
        for at in set(found).difference(self._binary):
            for line, cell in zip(self.table.lines, self.table.columns[at], strict=True):
                if _truth(cell) is None:
                    rest = ",".join(self.table.header[other] for other in found if other in self._binary)
                    raise UnclearLayoutError(
                        f"{self.table.name}, line {line}: '{cell}' in the column '{self.table.header[at]}' "
                        "is neither 0 nor 1.",
                        *[Answer("use only the columns of 0 and 1", ["--column", f"label={rest}"])]
                        * bool(rest),
                    )
        names = [self.table.header[at] for at in found]
        marks = list(zip(*map(self._truths, found), strict=True))
        labels: dict[tuple[bool, ...], Label] = {}
        for row in set(marks):
            marked = tuple(name for name, mark in zip(names, row, strict=True) if mark)
            labels[row] = marked[0] if len(marked) == 1 and is_no_label(marked[0]) else marked
        return [labels[row] for row in marks]

    def _holding(self, classes: Collection[str]) -> list[int]:
        """Return the one column whose values are the names of these classes."""
        known = set(map(likeness, classes))
        counts = {at: Counter(self.table.text(at)) for at in self._free} if known else {}
        found = [
            at for at, cells in counts.items() if len(cells) > 1 and known.issuperset(map(likeness, cells))
        ]
        return found if len(found) == 1 else []


def find_columns(table: TextTable, name: str) -> list[int]:
    """Return the position of the column with this name or number, or those of several divided by commas."""
    names = list(map(plain, table.header))
    if name in table.header:
        return [table.header.index(name)]
    if plain(name) and plain(name) in names and not ("," in name and not table.has_header):
        return [names.index(plain(name))]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return [int(name) - 1]
    found = [find_columns(table, part.strip()) for part in name.split(",")] if "," in name else []
    return [at for (at,) in found] if all(found) else []
