"""Labels and splits that are written in the paths of images."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from benchmark.data.labels import (
    SPLITS,
    assign_splits,
    clean,
    is_extra_split,
    split_mentioned,
    split_named,
)
from benchmark.data.readers.layout import Answer, ImageFile, Reading
from benchmark.errors import DataError
from benchmark.text import some

EXTRA_SPLIT = "a further held-out set beside the splits"

_NUMBERED = re.compile(r"([^\W\d_]\D*?)[._ -]*\(?\d+\)?\.\w+")
_NO_CLASS = re.compile(
    r"img|image|dsc[fn]?|pxl|dji|gopr|p|photo|pic|picture|frame|scan|screenshot|untitled|file|sample|isic",
    re.IGNORECASE,
)


def is_in_test_folder(name: str) -> bool:
    return "test" in map(split_mentioned, name.split("/")[:-1])


def label_in_name(name: str) -> str:
    """Return the `cat` of `cat.12.jpg`, or nothing if the name is like those that cameras give."""
    match = _NUMBERED.fullmatch(name.rpartition("/")[2])
    return match[1] if match and not (_NO_CLASS.fullmatch(match[1]) or split_named(match[1])) else ""


def read_file_names(names: Mapping[str, str]) -> list[ImageFile]:
    """Label images by their names. Return none unless those plainly give every training image a class."""
    files = [ImageFile(path, name, label_in_name(name)) for path, name in names.items()]
    sizes = Counter(file.label for file in files if not is_in_test_folder(file.name))
    return files if len(sizes) > 1 and "" not in sizes and sizes.total() >= 3 * len(sizes) else []


def suggest_patterns(names: Sequence[str]) -> list[Answer]:
    """Offer a pattern for each part of the files' names that takes a few values many times."""
    stems = [name.rpartition("/")[2] for name in names if not is_in_test_folder(name)]
    answers = []
    for position in range(4):
        pattern = f"^{'[^_.-]+[_.-]' * position}([^_.-]+)[_.-]"
        values = {match and match[1] for match in map(re.compile(pattern).match, stems)}
        if None not in values and 1 < len(values) <= len(stems) / 3:
            labels = some(sorted(map(str, values)), 3)
            answers.append(
                Answer(f"take the labels {labels} from the files' names", ["--label-pattern", pattern])
            )
    return answers


def apply_pattern(files: Sequence[ImageFile], pattern: str) -> list[ImageFile]:
    """Set labels from a pattern's first group. Groups may be named `label`, `group`, `split` or `test`."""
    regex = re.compile(pattern)
    paths = [clean(file.name) for file in files]
    names = [path.rpartition("/")[2] for path in paths]
    for texts in (paths, names) if "/" in pattern else (names, paths):
        if any(matches := [regex.search(text) for text in texts]):
            return [_matched(file, match, regex) for file, match in zip(files, matches, strict=True)]
    raise DataError(f"The label pattern '{pattern}' matches none of the images, such as {some(paths[:2])}.")


def gives_labels(pattern: str | None) -> bool:
    """Tell whether a pattern is for labels, and not only for splits or groups."""
    return pattern is not None and _label_group(re.compile(pattern)) is not None


def _label_group(regex: re.Pattern[str]) -> int | None:
    unnamed = (at for at in range(1, regex.groups + 1) if at not in regex.groupindex.values())
    others = (at for name, at in regex.groupindex.items() if name not in ("split", "group", *SPLITS))
    return regex.groupindex.get("label") or next(unnamed, next(others, None if regex.groups else 0))


def _matched(file: ImageFile, match: re.Match[str] | None, regex: re.Pattern[str]) -> ImageFile:
    if (at := _label_group(regex)) is not None:
        file = file._replace(label=(match and match[at]) or "")
    parts = match.groupdict("") if match else {}
    split = split_named(parts.get("split", "")) or next((name for name in SPLITS if parts.get(name)), None)
    if parts.get("split") and not split:
        raise DataError(f"The label pattern gives {file.name} the unknown split '{parts['split']}'.")
    return file._replace(split=split or file.split, group=parts.get("group", file.group))


def with_path_splits(files: Sequence[ImageFile], reading: Reading) -> list[ImageFile]:
    """Give each image that has no split the one that a folder above it is named for."""
    places = [(file.name.rpartition("/")[0], file.label) for file in files]
    # A folder that gives an image its label is a class, even if it is called `train`.
    parts = {(folder, label): [p for p in folder.split("/") if p != label] for folder, label in set(places)}
    common = set.intersection(*map(set, parts.values())) if parts else set()
    splits = assign_splits({part for found in parts.values() for part in found} - common)
    if any(splits.keys().isdisjoint(found) for found in parts.values()):
        # Where the splits do not cover everything, `test_tube` is more likely a kind of image.
        splits = {name: split for name, split in splits.items() if split_named(name)}
    if not splits or not ("train" in splits.values() or any(file.split for file in files)):
        return list(files)
    homes = {place: next((splits[p] for p in found if p in splits), None) for place, found in parts.items()}
    extras = {
        at for at, found in parts.items() if not homes[at] and any(is_extra_split(p, splits) for p in found)
    }
    rows = list(zip(files, places, strict=True))
    reading.leave_out(
        EXTRA_SPLIT, [file.name for file, at in rows if at in extras and not file.split], warn=True
    )
    return [f if f.split else f._replace(split=homes[at]) for f, at in rows if f.split or at not in extras]
