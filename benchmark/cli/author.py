"""`bench new` and `bench check`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from benchmark.cli.console import printable, tell, write
from benchmark.text import key_values


def new(
    kind: Annotated[Literal["model", "dataset"], Argument(help="What the plugin supplies.")],
    name: Annotated[str, Argument(help="What to call it, such as my-net.")],
    parent: Annotated[
        Path, Option("--in", metavar="DIR", help="Where to make the folder bench-NAME.")
    ] = Path(),
) -> None:
    """Write a small plugin package that works as it stands."""
    from benchmark.authoring.scaffold import write_package

    source = write_package(kind, name, parent.expanduser())
    folder = source.parents[1]
    target = str(folder) if folder.is_absolute() else f"./{folder}"  # Or pip would take it for a name.
    trial = f"digits --model {name}" if kind == "model" else f"{name} --model speednet"
    write(printable(f"{folder}\n"))
    tell(
        f"The {kind} is in {source}. To try it:\n  pip install -e {shlex.quote(target)}\n"
        f"  bench check {name}\n  bench tune {trial} --trials 4 --epochs 5"
    )


def check(
    name: Annotated[str, Argument(help="An installed model or dataset, or file.py:Class.")],
    kind: Annotated[
        Literal["model", "dataset"] | None, Option(help="Needed only if both have this name.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="One of the plugin's options. Repeatable.")
    ] = None,
) -> None:
    """Check that a plugin keeps its contract, and exit 1 if it does not."""
    from benchmark.authoring.checks import findings
    from benchmark.suite import read_yaml

    pairs = key_values(option or (), "--option", "width=64")
    options = {key: read_yaml(value, f"--option {key}") for key, value in pairs.items()}
    failed = False
    for finding in findings(kind, name, options):
        detail = f": {finding.detail}" if finding.detail else ""
        write(printable(f"{'ok    ' if finding.passed else 'FAILED'}  {finding.check}{detail}\n"))
        failed |= not finding.passed
    raise typer.Exit(int(failed))
