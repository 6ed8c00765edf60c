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
    """The group of commands, whose help shows flags and arguments by name, without their Python types."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _tidy_help(self, ctx)
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _tidy_help(command, ctx)
        return command


def _tidy_help(command: Any, context: Any) -> None:
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
        elif parameter.param_type_name == "argument":
            name = parameter.metavar = parameter.metavar or parameter.name.upper()
            name += "..." * (parameter.nargs != 1 and "..." not in name)
            usage = [name if parameter.required else f"[{name}]"]
            parameter.get_usage_pieces = lambda ctx, usage=usage: usage
            parameter.display_type_rich = lambda ctx: None
