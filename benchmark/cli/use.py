"""`bench predict`, `bench export` and `bench demo`."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer
from typer import Argument, Option

from benchmark.cli.console import printable, progress_lines, tell, width, write
from benchmark.cli.options import EntryArgument, ResultsOption
from benchmark.folders import results_folder
from benchmark.text import fraction

DeviceOption = Annotated[
    str | None, Option(metavar="NAME", help="cuda, mps or cpu. Default: the best there is.")
]
FormatOption = Annotated[Literal["table", "json", "csv"], Option("--format", help="The form of the output.")]


def predict(
    entry: EntryArgument,
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_FOLDER", help="Folders are read in depth.")],
    top_k: Annotated[int, Option(min=1, metavar="K", help="Give the K likeliest classes.")] = 1,
    min_accuracy: Annotated[
        str | None,
        Option(metavar="99%", help="Say 'not sure' wherever held-out images do not support this accuracy."),
    ] = None,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Write a heat map of each image into this folder.")
    ] = None,
    kind: FormatOption = "table",
    device: DeviceOption = None,
    results: ResultsOption = None,
) -> None:
    """Classify images with an entry's trained model."""
    from benchmark.inference.deployed import find_deployed
    from benchmark.inference.predictions import expanded, render
    from benchmark.store.results import Results

    accuracy = None if min_accuracy is None else fraction(min_accuracy, "--min-accuracy")
    deployed = find_deployed(Results(results_folder(results)), entry)
    files = cast(list[Path], list(expanded(images)))
    from benchmark.inference.classifier import load_classifier
    from benchmark.inference.predict_files import optional_fields, predict_files

    classifier = load_classifier(deployed, device)
    tell(f"Using {deployed.name} ({deployed.entry.id}).")
    predictions = predict_files(classifier, files, top_k, accuracy, explain, progress_lines(), tell)
    write(render(predictions, optional_fields(classifier, accuracy, explain), kind, width()))
    raise typer.Exit(int(any(prediction.error for prediction in predictions)))


def export(
    entry: EntryArgument,
    kind: Annotated[
        Literal["onnx", "suite", "optuna"] | None,
        Option("--format", help="Default: by the ending of --output, or else onnx."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: named after the entry, here.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    results: ResultsOption = None,
) -> None:
    """Write an entry's model as ONNX, its tuned settings as a suite, or its search for optuna-dashboard."""
    from benchmark.inference.export import export_entry
    from benchmark.store.results import Results

    path, note = export_entry(Results(results_folder(results)), entry, kind, output, force)
    tell(note)
    write(printable(f"{path}\n"))


def demo(
    entry: EntryArgument,
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free from 7860.")] = None,
    device: DeviceOption = None,
    results: ResultsOption = None,
) -> None:
    """Serve a page, to this machine only, that classifies an uploaded picture."""
    from benchmark.inference.deployed import find_deployed
    from benchmark.inference.extras import require
    from benchmark.store.results import Results

    deployed = find_deployed(Results(results_folder(results)), entry)
    require("demo")
    from benchmark.inference.classifier import load_classifier
    from benchmark.inference.demo import serve

    def ready(address: str) -> None:
        tell(f"Serving {deployed.name}. Ctrl-C stops it.")
        write(f"{address}\n")

    serve(load_classifier(deployed, device), port, ready)
