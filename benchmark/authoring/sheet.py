"""A contact sheet: training images as a model's recipe prepares and augments them."""

import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from benchmark.api import Recipe
from benchmark.authoring.draft import draft
from benchmark.data.dataset import Dataset, Progress
from benchmark.destination import check_destination, write_file
from benchmark.errors import BenchError
from benchmark.planning.candidates import gather_offers
from benchmark.planning.entry_spec import Problem
from benchmark.tables import one_line
from benchmark.training.loaders import IndexedArray, image_loader
from benchmark.training.seeds import Stream, reseed

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
IMAGES, VIEWS = 12, 7
SMALL_IMAGES = 96
"""With no model named, smaller images are shown as a network sees them, and others as a probe does."""
SMALLEST_CELL, GAP, LINE = 112, 4, 20


def write_sheet(
    file: Path, force: bool, dataset: Dataset, model: str | None, augment: float | None, progress: Progress
) -> None:
    """Save a picture with a row for each image, showing it as it is scored and then as it is trained on."""
    if file.suffix.lower() not in FORMATS:
        raise BenchError(f"A contact sheet's name must end in .png or .jpg, which {file} does not.")
    check_destination(file, force)
    changes = {} if augment is None else {"augment": augment}
    if model:
        recipe = draft(dataset, model, {}, changes).default.recipe
    else:
        offers = gather_offers(
            Problem(dataset=dataset).task, False, lambda _: None, changes=[(changes, "--augment")]
        )
        is_small = dataset.image_size < SMALL_IMAGES
        offer = min(offers, key=lambda offer: offer.is_probe == is_small)
        model, recipe = offer.name, offer.model.recipe
    path = dataset.prepared(recipe.stored_size(dataset.image_size), recipe.crop, progress)
    reseed(0, Stream.STEPS)
    # A probe's views have one strength, and its `augment` is the chance that a view is used.
    strength, chance = (0.5, recipe.augment) if recipe.probe else (recipe.augment, 1)
    loader = image_loader(
        IndexedArray(path, dataset.train.indices, torch.device("cpu")),
        recipe.model_copy(update={"augment": strength}),
    )
    chosen = _across_classes(dataset)
    columns = [loader.eval_batch(chosen, recipe.size)]
    for epoch in range(VIEWS):
        varied = torch.rand(len(chosen), 1, 1, 1) < chance
        columns.append(torch.where(varied, loader.train_batch(chosen, recipe.size, epoch), columns[0]))
    labels = [
        ", ".join(dataset.classes[at] for at in (np.flatnonzero(label) if dataset.multi_label else [label]))
        for label in dataset.train.labels[chosen.numpy()]
    ]
    title = (
        f"{dataset.name} for {model}: {recipe.size} px, augment {recipe.augment:g}. First column: as scored."
    )
    content = io.BytesIO()
    sheet = _laid_out(title, labels, [_pictures(column, recipe) for column in columns])
    sheet.save(content, FORMATS[file.suffix.lower()])
    write_file(file, content.getvalue(), force)


def _across_classes(dataset: Dataset) -> Tensor:
    """Choose training images, taking one from each class before a second from any."""
    labels = torch.tensor(dataset.train.labels.argmax(1) if dataset.multi_label else dataset.train.labels)
    members = [
        (labels == label).nonzero()[:IMAGES, 0].tolist()
        for label in torch.randperm(len(dataset.classes))[:IMAGES]
    ]
    taken = [rows[turn] for turn in range(IMAGES) for rows in members if turn < len(rows)][:IMAGES]
    return torch.tensor(sorted(taken, key=lambda row: int(labels[row])))


def _pictures(inputs: Tensor, recipe: Recipe) -> list[Image.Image]:
    colours = inputs.permute(0, 2, 3, 1).numpy() * recipe.std + recipe.mean
    return [Image.fromarray(picture) for picture in np.rint(colours.clip(0, 1) * 255).astype(np.uint8)]


def _laid_out(title: str, labels: list[str], columns: list[list[Image.Image]]) -> Image.Image:
    size = columns[0][0].width
    side = size * -(-SMALLEST_CELL // size)  # A whole multiple, so that every pixel stays a square.
    height = side + LINE + GAP
    sheet = Image.new("RGB", (GAP + len(columns) * (side + GAP), 2 * LINE + len(labels) * height), "white")
    pen, font = ImageDraw.Draw(sheet), _font()
    pen.text((GAP, LINE // 2), one_line(title), "black", font)
    for row, label in enumerate(labels):
        top = 2 * LINE + row * height
        pen.text((GAP, top), one_line(label), "black", font)
        for place, column in enumerate(columns):
            cell = column[row].resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(cell, (GAP + place * (side + GAP), top + LINE))
    return sheet


def _font() -> ImageFont.FreeTypeFont:
    """Return Matplotlib's font, which covers far more scripts than Pillow's."""
    from matplotlib import get_data_path

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 14)
