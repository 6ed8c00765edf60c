"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ResultsOption = Annotated[
    Path | None,
    typer.Option(
        "--results", metavar="DIR", help="Results folder. Default: $BENCH_RESULTS_DIR, or ./results."
    ),
]
EntryArgument = Annotated[
    str, typer.Argument(help="An entry's id, dataset/model, or a dataset for its best model on validation.")
]
