"""The contract of a dataset plugin."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import field_validator

from benchmark.api.plugin import Plugin

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

type ImageSource = str | Path | bytes | Image | NDArray[Any]
Column = Literal["image", "label", "labels", "class", "split", "group"]
"""A column's part. `labels` holds lists of classes, `class` holds one name, and `label` may hold either."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    """One labelled image."""

    image: ImageSource
    """A file's path or bytes, a PIL image, or an array of numbers: height × width, with or without bands."""

    label: str | int | Collection[str | int] | None
    """The name of its class, or None if that is unknown.

    In multi-label data, every sample gives a list of names, which is empty if no class applies.
    """

    split: str | None = None
    """`train`, `validation` or `test`, where the split is official. Missing splits are carved from train."""

    group: str | int | None = None
    """A patient, a scene or the like. No split that bench carves divides a group."""

    name: str | None = None
    """What messages and reports call the image. By default its file's name, or else its position."""


class DatasetPlugin(Plugin):
    """Supplies labelled images, and whatever official splits exist. Only `samples` must be defined."""

    @abstractmethod
    def samples(self) -> Iterable[Sample] | Path:
        """The images in any order, or the path of a layout that bench reads. May be called many times."""

    def depends_on(self) -> Iterable[Path] | None:
        """The files and folders that the samples come from.

        While these are unchanged, bench need not go through the samples to see whether they have changed.
        """
        return None

    def relabel(self, label: str) -> str | None:
        """The class that images labelled `label` belong to, or None to leave them out."""
        return label

    def column_names(self) -> Mapping[Column, str]:
        """Which column of a CSV or parquet file plays which part, where the usual names do not tell."""
        return {}

    def has_bursts(self) -> bool:
        """Whether to look for near-identical shots, and keep them on one side of a carved split."""
        return True


class FileDataset(DatasetPlugin):
    """A plugin whose `samples` is a path, with the options that bench gives to any path."""

    columns: dict[Column, str] = {}  # noqa: RUF012
    """The name of the column that plays each part. An empty name turns a part off."""

    images: Path | None = None
    """The folder that holds the images. A relative path starts at the dataset's folder."""

    exclude: tuple[str, ...] = ()
    """Globs of the files and folders to leave out."""

    label_pattern: str | None = None
    """A regular expression whose first group takes the label from each image's path."""

    bands: tuple[int, ...] | None = None
    """The bands to show as red, green and blue, or one to show as grey. They are counted from 1."""

    group_bursts: bool = True
    """Whether to look for near-duplicates."""

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_or_several(cls, globs: Any) -> Any:
        return [globs] if isinstance(globs, str) else globs

    @field_validator("columns", mode="before")
    @classmethod
    def _as_text(cls, columns: Any) -> Any:
        if not isinstance(columns, Mapping):
            return columns
        lists = {
            part: name if isinstance(name, list | tuple) else [name or ""] for part, name in columns.items()
        }
        return {part: ",".join(map(str, names)) for part, names in lists.items()}

    @field_validator("label_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
        return pattern or None

    @field_validator("bands", mode="before")
    @classmethod
    def _listed(cls, bands: Any) -> Any:
        return str(bands).split(",") if isinstance(bands, str | int) else bands

    @field_validator("bands")
    @classmethod
    def _one_or_three(cls, bands: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if bands is not None and (len(bands) not in (1, 3) or min(bands) < 1):
            raise ValueError("give three bands or one, counted from 1, such as 4,3,2")
        return bands

    def column_names(self) -> Mapping[Column, str]:
        return self.columns

    def has_bursts(self) -> bool:
        return self.group_bursts
