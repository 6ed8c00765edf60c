"""The names of classes and splits: one spelling and one order, wherever they come from."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Literal

type SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")

type Label = str | tuple[str, ...]
"""A class's name, which is empty if unknown, or all the classes of an image in multi-label data."""

_SPELLINGS: dict[SplitName, str] = {
    "train": "train training trainval treino treinamento entrenamiento entrainement addestramento 训练集",
    "validation": "val valid validation validate dev validacao validacion validierung validazione 验证集",
    "test": "test testing teste prueba pruebas eval evaluation holdout heldout 测试集",
}
_SPLIT_WORDS = {word: split for split, words in _SPELLINGS.items() for word in words.split()}
_FILLER = "(?:set|data|dataset|image|img|file|list|split|label|of|is)s?"
_GLUED = re.compile(f"({'|'.join(_SPLIT_WORDS)})(?:{_FILLER})?")


def words(name: str) -> list[str]:
    """Return the words of a name in lower case and without accents: `Test_Data2` has `test` and `data`."""
    letters = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", letters).lower())


@lru_cache(maxsize=4096)
def parse_split(name: str) -> tuple[SplitName | None, str]:
    """Return the one split that a name mentions, and its other words: `test_ood_set` gives `test`, `ood`."""
    splits, others = set(), []
    for word in words(name):
        if match := _GLUED.fullmatch(word):
            splits.add(_SPLIT_WORDS[match[1]])
            others += [word] * (match[1] in ("trainval", "eval", "evaluation", "holdout", "heldout"))
        elif not re.fullmatch(_FILLER, word):
            others.append(word)
    if splits == {"train", "validation"}:
        return "train", " ".join([*others, "trainval"])
    return splits.pop() if len(splits) == 1 else None, " ".join(others)


def split_mentioned(name: str) -> SplitName | None:
    """Return the split in a name such as `train-00000-of-00002` or `seg_test`."""
    return parse_split(name)[0]


def split_named(name: str) -> SplitName | None:
    """Return the split that a name stands for as a whole, such as `Training set` but not `test tube`."""
    split, others = parse_split(name)
    return split if not others or others in _SPLIT_WORDS else None


def assign_splits(names: Iterable[str]) -> dict[str, SplitName]:
    """Return which of several folders or files are the splits. `test_ood` beside `test` is none of them."""
    kinds: dict[SplitName | None, dict[str, list[str]]] = {}
    for name in names:
        split, others = parse_split(name)
        kinds.setdefault(split, {}).setdefault(others, []).append(name)
    tests = kinds.get("test", {})
    if "" in tests and "validation" not in kinds:
        kinds["validation"] = {word: tests[word] for word in ("eval", "evaluation") if word in tests}
    assigned: dict[str, SplitName] = {}
    usual = ""
    for split in SPLITS:
        found = {
            others: group for others, group in kinds.get(split, {}).items() if "ood" not in others.split()
        }
        chosen = next(iter(found)) if len(found) == 1 else usual if usual in found else ""
        assigned |= dict.fromkeys(found.get(chosen, ()), split)
        usual = chosen if split == "train" else usual
    return assigned


def is_extra_split(name: str, assigned: Mapping[str, SplitName]) -> bool:
    """Tell whether a name that `assign_splits` passed over is a further held-out set, such as `test_ood`."""
    split, others = parse_split(name)
    is_held_out = split in SPLITS[1:] and name not in assigned
    return is_held_out and (split in assigned.values() or "ood" in others.split())


def clean(text: object) -> str:
    """Return text in one Unicode form. macOS stores an accent apart from its letter, and others do not."""
    plain = str(text).strip()
    if plain.isascii():
        return plain
    return unicodedata.normalize("NFC", plain.encode(errors="backslashreplace").decode())


def clean_label(label: object) -> str:
    """Return the name of a class or a group, with each run of blanks as one space."""
    return "" if label is None else _clean_label(str(label))


@lru_cache(maxsize=1 << 16)
def _clean_label(label: str) -> str:
    return " ".join(clean(label).replace("\0", " ").split())


def likeness(label: str) -> str:
    """Return a key that is equal for two spellings of one class, such as Cat and cat, or 7 and 7.0."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    number = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", folded)
    return number[1] if number else folded


def in_order(names: Iterable[str]) -> list[str]:
    """Sort names so that 2 comes before 10."""
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name), name))
