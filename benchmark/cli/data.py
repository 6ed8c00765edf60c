"""`bench inspect` and `bench cache`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from benchmark.cli.console import progress_lines, tell, width, write
from benchmark.errors import BenchError

if TYPE_CHECKING:
    from benchmark.tables import Grid

MOST_ROWS = 200

FormatOption = Annotated[Literal["table", "json"], typer.Option("--format")]


def inspect(
    dataset: Annotated[str, typer.Argument(help="A dataset's name, or a folder, archive or table.")],
    kind: FormatOption = "table",
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="PART=NAME", help="A table's image, label, split or group column. Repeatable."),
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a picture of samples as a model will see them.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet's model. Default: one that suits the data.")
    ] = None,
    augment: Annotated[
        float | None, typer.Option(min=0, max=1, help="The sheet's augmentation. Default: the recipe's.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the sheet if it exists.")] = False,
) -> None:
    """Show a dataset's classes, splits and image sizes, and anything that is wrong with it."""
    from benchmark.data.dataset import open_dataset
    from benchmark.data.summary import summarise

    if malformed := [text for text in column or [] if "=" not in text]:
        raise BenchError(f"Write --column as PART=NAME, such as label=breed, not '{malformed[0]}'.")
    options = {"columns": dict(text.split("=", 1) for text in column)} if column else {}
    if not sheet and (model or augment is not None):
        raise BenchError("--model and --augment are for a contact sheet. Add --sheet sheet.png.")
    opened = open_dataset(dataset, options, progress_lines())
    if sheet:
        from benchmark.authoring.sheet import write_sheet

        write_sheet(sheet.expanduser(), force, opened, model, augment, progress_lines())
        tell(f"Saved {sheet}.")
    summary = summarise(opened)
    if kind == "json":
        print(json.dumps(summary, indent=2))
    else:
        _draw(_dataset_grids(summary))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove what no running command is using.")] = False,
    kind: FormatOption = "table",
) -> None:
    """Show how much the cache holds, or clear it. Results and your own data are never touched."""
    from benchmark import cache as store
    from benchmark.folders import cache_folder
    from benchmark.tables import Column, Grid

    found = store.clear() if clear else store.entries()
    kept = [entry for entry in found if entry.in_use or not clear]
    freed = sum(entry.bytes for entry in found) - sum(entry.bytes for entry in kept)
    sizes = {name: sum(entry.bytes for entry in kept if entry.kind == name) for name in store.KINDS}
    used = sum(entry.bytes for entry in kept if entry.in_use)
    if kind == "json":
        print(json.dumps({"folder": str(cache_folder()), "bytes": sizes, "in_use": used, "freed": freed}))
        return
    columns = [
        Column("Folder", list(sizes), text=True, key=True),
        Column("Size", [store.in_units(size) for size in sizes.values()]),
        Column("Holds", list(store.KINDS.values()), text=True),
    ]
    total = f"{store.in_units(sum(sizes.values()))} in all, of which {store.in_units(used)} is in use."
    last = f"Freed {store.in_units(freed)}." if clear else "`bench cache --clear` removes the rest."
    _draw([Grid(f"Cache in {cache_folder()}", columns, [total, last])])


def _dataset_grids(summary: dict[str, Any]) -> list["Grid"]:
    from benchmark.tables import Column, Grid

    def listing(title: str, headers: list[str], rows: list[list[str]], numbers: bool = False) -> list[Grid]:
        columns = [
            Column(header, [row[at] for row in rows[:MOST_ROWS]], text=not (numbers and at), key=not at)
            for at, header in enumerate(headers)
        ]
        more = [f"… and {len(rows) - MOST_ROWS:,} more: see --format json."] if len(rows) > MOST_ROWS else []
        return [Grid(title, columns, more)] if rows else []

    splits, counts = summary["splits"], summary["class_counts"]
    classes = [[label, *(f"{n:,}" for n in numbers.values())] for label, numbers in counts.items()]
    skipped = [[image["path"], image["reason"]] for image in summary["skipped"]]
    copies = [
        [path, str(number), split, label]
        for number, same in enumerate(summary["duplicates"], start=1)
        for path, split, label in zip(same["paths"], same["splits"], same["labels"], strict=True)
    ]
    shares = (f"{name} {n:,}{' (carved)' * (name in summary['carved'])}" for name, n in splits.items())
    sizes = (f"{which} {width} × {height}" for which, (width, height) in summary["image_sizes"].items())
    overview = [
        f"Splits: {', '.join(shares)}",
        f"Image sizes: {', '.join(sizes)}",
        f"Largest training class to smallest: {summary['imbalance']:.1f} to 1",
        f"Fingerprint: {summary['fingerprint']}",
    ]
    return [
        *listing("", ["Class", *map(str.title, splits)], classes, numbers=True),
        *listing("Left out", ["Image", "Reason"], skipped),
        *listing("Identical images", ["Image", "Set", "Split", "Class"], copies),
        Grid(
            f"{summary['dataset']}: {sum(splits.values()):,} images in {len(counts):,} classes", [], overview
        ),
        Grid("", [], summary["notes"]),
    ]


def _draw(grids: list["Grid"]) -> None:
    from benchmark.tables import as_text

    write(as_text(grids, width()))
