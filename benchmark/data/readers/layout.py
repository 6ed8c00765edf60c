"""What all readers share: the table that they yield, the user's options, and how they stop to ask."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmark.api.datasets import Column, Sample
from benchmark.data.labels import Label, SplitName, clean
from benchmark.errors import DataError
from benchmark.text import plural, some


@dataclass(frozen=True)
class Layout:
    """A dataset as a reader found it."""

    samples: Callable[[], Iterable[Sample]]
    """Goes through the images afresh at each call, so that they never have to fit in memory together."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """The notes that may affect the scores."""

    files: Sequence[Path] | None = None
    """Files and folders to watch for changes, where going through the samples is slow."""


class ImageFile(NamedTuple):
    """One row of the table that the readers of image files make."""

    path: str
    name: str
    label: Label = ""
    split: SplitName | None = None
    group: str = ""


class Answer(NamedTuple):
    """One way to settle how a dataset is read."""

    purpose: str
    """It completes the words "To …"."""

    arguments: Sequence[str] = ()
    """The options to add to the command."""

    dataset: Path | None = None
    """A part of the dataset to name instead, which does the same as `arguments`."""


class UnclearLayoutError(DataError):
    """A dataset can be read in several ways. The `Source` adds a command for each answer to the message."""

    def __init__(self, problem: str, *answers: Answer) -> None:
        super().__init__(problem)
        self.answers = answers


def excluding(names: Iterable[str]) -> list[str]:
    """Return the options that leave out exactly these files or folders."""
    return [word for name in names for word in ("--exclude", f"./{glob.escape(name.strip('/'))}")]


def spread[T](values: Sequence[T], most: int) -> Sequence[T]:
    """Return up to `most` values, evenly spaced, to stand for all of them."""
    return values if len(values) <= most else [values[at * len(values) // most] for at in range(most)]


@dataclass
class Reading:
    """The user's options for one dataset, and what there is to tell them about how it was read."""

    root: Path = Path()
    """The dataset's folder, which the names of its files start from."""

    columns: Mapping[Column, str] = field(default_factory=dict)
    images: Path | None = None
    exclude: Sequence[str] = ()
    label_pattern: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    excluded: dict[str, str] = field(default_factory=dict)
    """The path and name of each file or folder that `exclude` has matched."""

    mounts: dict[str, str] = field(default_factory=dict)
    """The path in the cache and the name of each archive that is read as a folder of the dataset."""

    _matched: set[str] = field(default_factory=set)

    @property
    def ignores_splits(self) -> bool:
        return self.columns.get("split") == ""

    @property
    def several_labels(self) -> bool | None:
        """Whether the user said that an image has several labels, or one, or said neither."""
        return True if self.columns.get("labels") else False if self.columns.get("class") else None

    def excludes(self, path: str, name: str) -> bool:
        """Tell whether `exclude` matches a file or a folder above it, and remember the match."""
        matches = [
            text for text, globs in self._globs.items() if any(_matches(clean(name), g) for g in globs)
        ]
        if matches:
            self._matched.update(matches)
            self.excluded[path] = name
        return bool(matches)

    def name_of(self, path: str) -> str:
        """Return a path from the dataset's folder, or its last two parts if it lies elsewhere."""
        for folder, name in self.mounts.items():
            if path.startswith(folder + os.sep):
                return name + path.removeprefix(folder).replace(os.sep, "/")
        inner = path.removeprefix(self._root_prefix)
        return "/".join(inner.split(os.sep)[-2 * (inner == path) :])  # noqa: PTH206

    def leave_out(self, reason: str, names: Collection[str], *, warn: bool = False) -> None:
        """Account for images that are not used. The reason completes the words "Ignored, as …"."""
        if names:
            message = f"Ignored, as {reason}: {plural(len(names), 'image')} ({clean(some(names, 2))})."
            (self.warnings if warn else self.notes).append(message)

    def layout(self, samples: Callable[[], Iterable[Sample]], files: Sequence[Path] | None = None) -> Layout:
        """Finish the reading."""
        if self.excluded:
            self.notes.append(f"Left out by --exclude: {clean(some(self.excluded.values(), 3))}.")
        if idle := [pattern for pattern in self.exclude if pattern not in self._matched]:
            self.warnings.append(f"Nothing in the dataset matches --exclude {some(idle)}.")
        return Layout(samples, self.notes, self.warnings, files)

    @cached_property
    def _root_prefix(self) -> str:
        return os.path.join(self.root, "")  # noqa: PTH118

    @cached_property
    def _globs(self) -> dict[str, list[str]]:
        return {pattern: _spellings(pattern, self.root) for pattern in self.exclude}


def _spellings(pattern: str, root: Path) -> list[str]:
    """Return what a glob may mean. One that has a slash is matched against whole names from `root`."""
    text = clean(pattern).replace(os.sep, "/").rstrip("/").removeprefix("**/")
    if "/" not in text:
        return [text]
    # A shell completes a path from the working folder, so the dataset's own folder may be part of it.
    inner = f"/{text}".partition(f"/{root.name}/")[2]
    whole = f"/{text.removeprefix('.').lstrip('/')}"
    anchored = text.startswith(("/", "./"))
    return [whole, *[f"*{whole}", text] * (not anchored), *[f"/{inner}"] * bool(inner)]


def _matches(name: str, pattern: str) -> bool:
    if "/" in pattern:
        return fnmatchcase(f"/{name}", pattern) or fnmatchcase(f"/{name}", f"{pattern}/*")
    return any(fnmatchcase(part, pattern) for part in name.split("/"))
