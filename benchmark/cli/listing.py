"""`bench list`."""

from importlib.resources import files

from benchmark.cli.console import printable


def list_plugins() -> None:
    """List the datasets, models and bundled suites."""
    from benchmark.registry import listings

    suites = sorted(
        (file for file in files("bench_suites").iterdir() if file.name.endswith(".yaml")), key=str
    )
    sections = {
        "Datasets": [(found.name, found.summary) for found in listings("dataset")],
        "Models": [(found.name, found.summary) for found in listings("model")],
        "Suites": [
            (file.name.removesuffix(".yaml"), file.read_text("utf-8").partition("\n")[0].lstrip("# "))
            for file in suites
        ],
    }
    for title, rows in sections.items():
        width = max((len(name) for name, _ in rows), default=0)
        print(printable("\n".join([title, *(f"  {name:{width}}  {summary}" for name, summary in rows), ""])))
