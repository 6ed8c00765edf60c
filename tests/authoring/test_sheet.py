from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmark.authoring.sheet import GAP, LINE, VIEWS
from tests.inference.commands import bench


def first_row(model, augment):
    words = ("--sheet", "sheet.png", "--model", model, "--augment", augment, "--force")
    assert bench("inspect", "digits", *words).returncode == 0
    sheet = np.array(Image.open("sheet.png"))
    cells = np.split(sheet[:, GAP:], 1 + VIEWS, axis=1)
    return [cell[3 * LINE : 3 * LINE + cell.shape[1] - GAP, :-GAP].astype(int) for cell in cells]


@pytest.mark.parametrize("model", ["small-cnn", "resnet10-cifar", "dinov2-probe"])
def test_views_differ_from_the_scored_image_only_when_augmented(model):
    def change(plain, *views):
        return np.mean([np.abs(view - plain).mean() for view in views])

    still = first_row(model, 0)
    assert still[0].min() < 10 < 200 < still[0].max()  # Normalisation is undone.
    # albumentations enlarges with another filter than scoring does.
    assert change(*still) <= (15 if model == "resnet10-cifar" else 0)
    assert change(*first_row(model, 1)) > 25


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--sheet", "mine.png"], "already exists"),
        (["--sheet", "sheet.txt"], ".png"),
        (["--sheet", "sheet.png", "--model", "spednet"], "Did you mean"),
        (["--augment", "1"], "--sheet"),
    ],
)
def test_bad_input_is_explained(words, cause):
    Path("mine.png").write_text("precious")
    done = bench("inspect", "digits", *words)
    assert (done.returncode, Path("mine.png").read_text()) == (2, "precious")
    assert cause in done.stderr
