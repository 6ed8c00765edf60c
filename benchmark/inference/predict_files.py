"""The work of `bench predict`: classifying files, writing their heat maps, and summing up what was found."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

from benchmark.data.parallel import Progress
from benchmark.destination import check_destination, write_file
from benchmark.errors import DataError
from benchmark.inference.answers import Cutoff
from benchmark.inference.classifier import Classifier
from benchmark.inference.predictions import Prediction
from benchmark.text import plural
from benchmark.units import percent

SIGNATURE = "bench heat map"
"""Written into each heat map, so that a later run may replace that file and no other."""


def predict_files(
    classifier: Classifier,
    files: Sequence[Path],
    top_k: int,
    min_accuracy: float | None,
    explain: Path | None,
    progress: Progress,
    tell: Callable[[str], None],
) -> list[Prediction]:
    """Classify the files, and write a heat map of each into the folder `explain` if there is one."""
    targets = _heat_map_paths(files, explain.expanduser()) if explain else []
    predictions: list[Prediction] = []
    for at, prediction in enumerate(classifier.stream(files, top_k, min_accuracy=min_accuracy)):
        if prediction.error:
            tell(f"Warning: {prediction.path} cannot be read: {prediction.error}.")
        elif targets:
            _write_heat_map(
                classifier, files[at], prediction.label or next(iter(prediction.top)), targets[at]
            )
            prediction = replace(prediction, heat_map=str(targets[at]))
        predictions.append(prediction)
        progress("Classified", len(predictions), len(files))
    read = [prediction for prediction in predictions if not prediction.error]
    if not read:
        raise DataError("No image could be read.")
    if unfamiliar := sum(bool(prediction.unfamiliar) for prediction in read):
        tell(f"Unlike the training images: {unfamiliar:,} of {plural(len(read), 'image')}.")
    if min_accuracy is not None:
        tell(_about_not_sure(read, min_accuracy, classifier.cutoff(min_accuracy)))
    if targets:
        tell(f"Wrote {plural(len(read), 'heat map')} to {explain}.")
    return predictions


def optional_fields(classifier: Classifier, min_accuracy: float | None, explain: Path | None) -> list[str]:
    """Return the fields of `Prediction` that apply to this model and these options."""
    applies = {
        ("labels",): classifier.target.multi_label,
        ("positive", "positive_probability"): classifier.target.positive,
        ("sure",): min_accuracy,
        ("unfamiliar", "novelty"): classifier.detectors,
        ("heat_map",): explain,
    }
    return [field for fields, wanted in applies.items() if wanted for field in fields]


def _about_not_sure(predictions: Sequence[Prediction], accuracy: float, cutoff: Cutoff) -> str:
    left = sum(not prediction.sure for prediction in predictions)
    summary = f"Not sure of {left:,} of {plural(len(predictions), 'image')} ({left / len(predictions):.1%})."
    support = f"The model's {plural(cutoff.images, 'held-out image')}"
    if not cutoff.answered:
        most = percent(int(cutoff.best_accuracy * 1000) / 1000)
        return f"{summary} {support} support an accuracy of {most}% at most, not {100 * accuracy:g}%."
    return (
        f"{summary} {support} support an accuracy of {100 * accuracy:g}% from a confidence of "
        f"{percent(cutoff.certainty)}%, which {cutoff.answered:.1%} of them reach."
    )


def _heat_map_paths(files: Sequence[Path], folder: Path) -> list[Path]:
    """Name each heat map after its image, with a number if names repeat, and check that it may be written."""
    uses: Counter[str] = Counter()
    paths = []
    for file in files:
        stem = file.stem[:50]
        uses[stem.casefold()] += 1
        number = uses[stem.casefold()]
        paths.append(folder / f"{stem}.heat{number if number > 1 else ''}.png")
        check_destination(paths[-1], False, SIGNATURE.encode())
    return paths


def _write_heat_map(classifier: Classifier, file: Path, label: str, path: Path) -> None:
    content, info = io.BytesIO(), PngInfo()
    info.add_text("Software", SIGNATURE)
    classifier.explain(file, label).save(content, "png", pnginfo=info)
    write_file(path, content.getvalue(), False, SIGNATURE.encode())
