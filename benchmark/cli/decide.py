"""`bench evaluate` and `bench audit`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from benchmark.cli import dataset_options as reading
from benchmark.cli.console import progress_lines, tell, width, write
from benchmark.cli.options import ResultsOption
from benchmark.cli.use import DeviceOption, FormatOption
from benchmark.destination import check_destination, write_file
from benchmark.folders import results_folder


def evaluate(
    names: Annotated[
        list[str],
        Argument(metavar="ENTRY... DATASET", help="Entries, as for predict, and then any labelled dataset."),
    ],
    split: Annotated[
        Literal["test"] | None,
        Option(help="Score only the test split. Without DATASET, that is the entry's own, as recorded."),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The metric of the paired tests. Default: the objective.")
    ] = None,
    per_image: Annotated[
        Path | None, Option(metavar="FILE", help="Write a CSV file with a row for each image.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the CSV file if it exists.")] = False,
    kind: FormatOption = "table",
    device: DeviceOption = None,
    results: ResultsOption = None,
    column: reading.ColumnOption = None,
    images: reading.ImagesOption = None,
    exclude: reading.ExcludeOption = None,
    label_pattern: reading.LabelPatternOption = None,
    bands: reading.BandsOption = None,
) -> None:
    """Score trained models on labelled images, leaving out those that they were trained on."""
    from benchmark.inference.evaluate import evaluate_entries, split_arguments
    from benchmark.leaderboard.render.files import as_csv, as_json
    from benchmark.store.results import Results

    if per_image:
        check_destination(per_image.expanduser(), force)
    store = Results(results_folder(results))
    entries, dataset = split_arguments(store, names, bool(split))
    options = reading.dataset_options(column, images, exclude, label_pattern, bands)
    report = evaluate_entries(
        store, entries, dataset, options, split=split, metric=metric, device=device, progress=progress_lines()
    )
    if per_image:
        write_file(per_image.expanduser(), as_csv(report.per_image()).encode(), force)
    if kind == "table":
        write(report.as_text(width()))
        return
    for note in report.notes:
        tell(note)
    rows = report.rows()
    write(as_csv(rows) if kind == "csv" else as_json(rows if len(entries) > 1 else rows[0]))


def audit(
    dataset: Annotated[str, Argument(help="A dataset's name, or a folder, archive or table.")],
    top: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="List N images. Default: 20 in the table, 200 on the page, else all."
        ),
    ] = None,
    page: Annotated[
        Path | None,
        Option("--page", "--output", "-o", metavar="FILE", help="Write a web page of the suspect pictures."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the page's file, whatever it holds.")] = False,
    kind: FormatOption = "table",
    column: reading.ColumnOption = None,
    images: reading.ImagesOption = None,
    exclude: reading.ExcludeOption = None,
    label_pattern: reading.LabelPatternOption = None,
    bands: reading.BandsOption = None,
) -> None:
    """List the images whose labels are probably wrong, each with a likelier one. Nothing is changed."""
    from benchmark.label_audit.page import check_page, write_page
    from benchmark.label_audit.suspects import audit_labels
    from benchmark.leaderboard.render.files import as_csv, as_json

    if page:
        check_page(page.expanduser(), force)
    options = reading.dataset_options(column, images, exclude, label_pattern, bands)
    found = audit_labels(dataset, options, progress_lines())
    if page:
        write_page(found, page.expanduser(), force, top, progress_lines())
        tell(f"Wrote {page}.")
    if kind == "table":
        write(found.as_text(width(), top))
    else:
        write((as_csv if kind == "csv" else as_json)(found.rows(top)))
