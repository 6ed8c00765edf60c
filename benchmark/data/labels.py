"""The names of classes and splits: one spelling and one order, wherever they come from."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, TypeAlias

SplitName: TypeAlias = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")

SPLIT_SPELLINGS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), SPLITS[0]),
    **dict.fromkeys(("val", "valid", "validation", "dev"), SPLITS[1]),
    **dict.fromkeys(("test", "testing"), SPLITS[2]),
}


def split_named(text: str) -> SplitName | None:
    return SPLIT_SPELLINGS.get(text.strip().lower())


def split_mentioned(name: str) -> SplitName | None:
    """The split in a name such as `train-00000-of-00002` or `Training set`."""
    return next(filter(None, map(split_named, re.split(r"[\W\d_]+", name))), None)


def clean(text: object) -> str:
    """Text that compares as it looks: macOS stores an accent apart from its letter, and others do not."""
    plain = str(text).strip()
    if plain.isascii():
        return plain
    return unicodedata.normalize("NFC", plain.encode(errors="backslashreplace").decode())


def clean_label(label: object) -> str:
    """A class or a group, where every kind of blank reads as one space."""
    return "" if label is None else " ".join(clean(label).replace("\0", " ").split())


def likeness(label: str) -> str:
    """Equal for labels that may be one class spelt in two ways, such as Cat and cat, or 7 and 7.0."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    number = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", folded)
    return number[1] if number else folded


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted with 2 before 10."""
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name), name))


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
