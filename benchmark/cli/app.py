"""The `bench` command. Command modules import what is heavy inside their functions, to start fast."""

import sys

import typer

from benchmark.cli.console import tell
from benchmark.errors import BenchError

app = typer.Typer(
    help="Find which model is best on your images, at what cost, and whether the difference is real.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app(prog_name="bench")
    except BenchError as error:
        tell(f"Error: {error}")
        sys.exit(2)
