"""Options that several commands share, and how `--help` shows them."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

ResultsOption = Annotated[
    Path | None,
    typer.Option(
        "--results", metavar="DIR", help="Results folder. Default: $BENCH_RESULTS_DIR, or ./results."
    ),
]
EntryArgument = Annotated[
    str, typer.Argument(help="An entry's id, dataset/model, or a dataset for its recommended model.")
]


class Commands(TyperGroup):
    """The group of commands, whose help does not show a flag as if it took a `<bool>` value."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_flag_values(self, ctx)
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _hide_flag_values(command, ctx)
        return command


def _hide_flag_values(command: Any, context: Any) -> None:
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
