"""`bench inspect` and `bench cache`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from benchmark.cli.console import progress_lines, tell, width, write
from benchmark.cli.dataset_options import (
    BandsOption,
    ColumnOption,
    ExcludeOption,
    ImagesOption,
    LabelPatternOption,
    dataset_options,
)
from benchmark.errors import BenchError

if TYPE_CHECKING:
    from benchmark.tables import Grid


def inspect(
    dataset: Annotated[str, typer.Argument(help="A dataset's name, or a folder, archive or table.")],
    kind: Annotated[
        Literal["table", "json", "csv"],
        typer.Option(
            "--format", help="json has every finding; csv lists each image's label, split and group."
        ),
    ] = "table",
    column: ColumnOption = None,
    images: ImagesOption = None,
    exclude: ExcludeOption = None,
    label_pattern: LabelPatternOption = None,
    bands: BandsOption = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a picture of samples as a model will see them.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet's model. Default: one that suits the data.")
    ] = None,
    augment: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="AMOUNT", help="The sheet's augmentation. Default: the recipe's."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the sheet if it exists.")] = False,
) -> None:
    """Show a dataset's classes, splits and image sizes, and anything that is wrong with it."""
    from benchmark.data.dataset import open_dataset
    from benchmark.data.summary import image_rows, summarise, summary_grids

    options = dataset_options(column, images, exclude, label_pattern, bands)
    if not sheet and (model or augment is not None):
        raise BenchError("--model and --augment are for a contact sheet. Add --sheet sheet.png.")
    opened = open_dataset(dataset, options, progress_lines())
    if sheet:
        from benchmark.authoring.sheet import write_sheet

        write_sheet(sheet.expanduser(), force, opened, model, augment, progress_lines())
        tell(f"Saved {sheet}.")
    if kind == "csv":
        from benchmark.leaderboard.render.files import as_csv

        for warning in opened.warnings:
            tell(f"Warning: {warning}")
        write(as_csv(image_rows(opened)))
    elif kind == "json":
        print(json.dumps(summarise(opened), indent=2))
    else:
        _draw(summary_grids(summarise(opened)))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove what no running command is using.")] = False,
    kind: Annotated[
        Literal["table", "json"], typer.Option("--format", help="How to print the sizes.")
    ] = "table",
) -> None:
    """Show how much the cache holds, or clear it. Results and your own data are never touched."""
    from benchmark import cache as store
    from benchmark.folders import cache_folder
    from benchmark.tables import Grid, GridColumn
    from benchmark.units import size

    found = store.clear() if clear else store.entries()
    kept = [entry for entry in found if entry.in_use or not clear]
    freed = sum(entry.bytes for entry in found) - sum(entry.bytes for entry in kept)
    sizes = {name: sum(entry.bytes for entry in kept if entry.kind == name) for name in store.KINDS}
    used = sum(entry.bytes for entry in kept if entry.in_use)
    if kind == "json":
        print(json.dumps({"folder": str(cache_folder()), "bytes": sizes, "in_use": used, "freed": freed}))
        return
    columns = [
        GridColumn("Folder", list(sizes), text=True, key=True),
        GridColumn("Size", [size(held) for held in sizes.values()]),
        GridColumn("Holds", list(store.KINDS.values()), text=True),
    ]
    total = f"{size(sum(sizes.values()))} in all, of which {size(used)} is in use."
    last = f"Freed {size(freed)}." if clear else "`bench cache --clear` removes the rest."
    _draw([Grid(f"Cache in {cache_folder()}", columns, [total, last])])


def _draw(grids: list[Grid]) -> None:
    from benchmark.tables import as_text

    write(as_text(grids, width()))
