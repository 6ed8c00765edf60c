"""The options of every command that takes a dataset."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from benchmark.text import key_values


def _option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Reading the dataset", show_default=False)


ColumnOption = Annotated[
    list[str] | None,
    _option("--column", "PART=NAME", "A table's image, label, labels, class, split or group column."),
]
ImagesOption = Annotated[Path | None, _option("--images", "DIR", "The folder that holds a table's images.")]
ExcludeOption = Annotated[
    list[str] | None, _option("--exclude", "GLOB", "Files or folders to leave out. Repeatable.")
]
LabelPatternOption = Annotated[
    str | None, _option("--label-pattern", "REGEX", "Take each label from this pattern's group in the path.")
]
BandsOption = Annotated[
    str | None, _option("--bands", "4,3,2", "The bands for red, green and blue, or one for grey, from 1.")
]


def dataset_options(
    column: list[str] | None,
    images: Path | None,
    exclude: list[str] | None,
    label_pattern: str | None,
    bands: str | None,
) -> dict[str, Any]:
    """Return the options that were given, as a suite would write them."""
    options = {
        "columns": key_values(column or (), "--column", "label=breed"),
        "images": images and str(images.expanduser().absolute() if images.expanduser().exists() else images),
        "exclude": exclude,
        "label_pattern": label_pattern,
        "bands": bands and bands.split(","),
    }
    return {name: value for name, value in options.items() if value}
