"""What the cells of a label column mean: one class, a list of classes, or no label."""

import ast
import json
import re
from collections.abc import Collection, Iterable

from benchmark.data.labels import Label, clean_label, in_order
from benchmark.data.readers.layout import Answer, UnclearLayoutError

_UNLABELLED = re.compile(r"[\W_]*(?:no[ _-]?labels?|un-?labell?ed|not[ _-]labell?ed)[\W_]*", re.IGNORECASE)
# `NA`, `None` and `unknown` are missing here on purpose, since datasets have classes of those names.
_EMPTY_CELLS = {
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#NULL!",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "\\N",
}
UNLABELLED = "no_label"
"""What every mark of a missing label becomes."""

_MOST_LIST_CHARACTERS = 10_000


def is_unlabelled_folder(name: str) -> bool:
    """Tell whether a name is one that exporters give to the images that have no label."""
    return bool(_UNLABELLED.fullmatch(name))


def is_no_label(label: str) -> bool:
    """Tell whether a label is an exporter's mark for a missing one."""
    return label in _EMPTY_CELLS or is_unlabelled_folder(label)


def read_labels(cells: Iterable[Label], column: str, several: bool | None) -> dict[Label, Label]:
    """Map each distinct cell to its label. `several` is the user's word on whether cells are lists."""
    values: dict[Label, Label] = {cell: cell for cell in set(cells)}
    if several is not False:
        values = {cell: _literal_list(cell) if isinstance(cell, str) else cell for cell in values}
        texts = {text for text in values.values() if isinstance(text, str) and text and not is_no_label(text)}
        is_typed = any(isinstance(value, tuple) for value in values.values())
        if separator := None if is_typed else _separator(texts, column, several):
            values = {
                c: _parts(v, separator) if isinstance(v, str) and v in texts else v for c, v in values.items()
            }
    marks: dict[Label, Label] = {
        cell: UNLABELLED for cell in values if isinstance(cell, str) and is_no_label(cell)
    }
    lists = {cell: _names(value) for cell, value in values.items()}
    if not (several or any(len(names) > 1 for names in lists.values())):
        names = {c: v if isinstance(v, str) else "".join(lists[c]) or UNLABELLED for c, v in values.items()}
        return {**names, **marks}
    return {**lists, **marks}


def _names(value: Label) -> tuple[str, ...]:
    names = map(clean_label, [value] if isinstance(value, str) else value)
    return tuple(sorted({name for name in names if name and not is_no_label(name)}))


def _literal_list(text: str) -> Label:
    """Read a list as JSON, Python, NumPy or Label Studio prints it. Return any other text as it is."""
    if text[:1] + text[-1:] not in ("[]", "{}", "()") or len(text) > _MOST_LIST_CHARACTERS:
        return text
    for parse in (json.loads, ast.literal_eval):
        try:
            # NumPy prints no commas.
            value = parse(text if "," in text else re.sub(r"(?<=['\d])\s+(?=['\d])", ",", text))
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
        value = value.get("choices") if isinstance(value, dict) else value
        if isinstance(value, list | tuple | set):
            return tuple(map(str, value))
    return text


def _parts(text: str, separator: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(separator) if part.strip())


def _separator(texts: Collection[str], column: str, several: bool | None) -> str | None:
    """Return what divides the names in these cells, if they are lists. Stop if that cannot be told."""
    separator = next((mark for mark in "|;, " if any(len(_parts(text, mark)) > 1 for text in texts)), None)
    if not separator or several:
        return separator
    lists = [parts for text in in_order(texts) if len(parts := _parts(text, separator)) > 1]
    names = {name for parts in lists for name in parts}
    alone = len(names.intersection(texts))
    mostly_alone = alone > len(names) / 2
    if separator == " ":
        # Names often have spaces, so it takes more to doubt them: words that combine freely.
        if alone == len(names) and len(lists) > 1:
            return separator
        if not (mostly_alone or (len(lists) > len(names) and len(set(map(len, lists))) > 2)):
            return None
    elif mostly_alone:
        return separator
    example = next(text for text in in_order(texts) if _parts(text, separator) == lists[0])
    raise UnclearLayoutError(
        f"The label '{example}' in the column '{column}' may be one class or a list of {len(lists[0])}.",
        Answer("read lists, with several labels for an image", ["--column", f"labels={column}"]),
        Answer("read each cell as the name of one class", ["--column", f"class={column}"]),
    )
