"""The `bench` command. Command modules import what is heavy inside their functions, to start fast."""

import gc
import signal
import sys

import typer

from benchmark.cli import author, board, data, decide, listing, report, run, use
from benchmark.cli.console import tell, use_utf8
from benchmark.cli.options import Commands
from benchmark.errors import BenchError

app = typer.Typer(
    cls=Commands,
    help="Find which model is best on your images, at what cost, and whether the difference is real.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(run.run)
app.command("tune")(run.tune)
app.command()(board.leaderboard)
app.command()(board.compare)
app.command()(report.report)
app.command()(use.predict)
app.command()(decide.evaluate)
app.command()(decide.audit)
app.command()(use.export)
app.command()(use.demo)
app.command("list")(listing.list_plugins)
app.command()(data.inspect)
app.command()(data.cache)
app.command()(author.new)
app.command()(author.check)


def main() -> None:
    use_utf8()
    gc.set_threshold(100_000)  # By default, garbage collection takes a fifth of the time of heavy imports.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Like Ctrl-C, it cleans up and exits with 130.
    try:
        app(prog_name="bench")
    except BenchError as error:
        tell(f"Error: {error}")
        sys.exit(2)
