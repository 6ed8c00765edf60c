"""The contract of a dataset plugin."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from benchmark.api.plugin import Plugin

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

ImageSource: TypeAlias = "str | Path | bytes | Image | NDArray[Any]"
Column: TypeAlias = Literal["image", "label", "split", "group"]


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
    images: Path | None = None
    exclude: tuple[str, ...] = ()
    label_pattern: str | None = None
    bands: tuple[int, ...] | None = None
    group_bursts: bool = True

    def column_names(self) -> Mapping[Column, str]:
        return self.columns

    def has_bursts(self) -> bool:
        return self.group_bursts
