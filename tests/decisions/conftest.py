"""The worked examples of docs/decisions.md, run once at a small size and shared by the tests here."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.inference.commands import follow

PLUGIN = """
from torch import nn
from benchmark.api import ModelPlugin, Probe, Recipe

class Colours(ModelPlugin):
    def recipe(self, task):
        return Recipe(size=8, lr=0.01, epochs=10, batch_size=32, augment=0, probe=Probe())

    def build(self, task, recipe):
        return nn.Sequential(nn.Conv2d(3, 16, 2, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
"""


def save_pictures(folder, channel, count, random):
    """Write noisy pictures that lean towards one colour, though not always enough to tell."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{channel}-{number}.png" for number in range(count)]
    for path in paths:
        tint = random.normal(110, 12, 3) + 45 * (np.arange(3) == channel)
        Image.fromarray(random.normal(tint, 20, (8, 8, 3)).clip(0, 255).astype(np.uint8)).save(path)
    return paths


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    for channel, (label, count) in enumerate({"good": 300, "cracked": 100, "stained": 100}.items()):
        save_pictures(folder / "parts" / label, channel, count, random)
        save_pictures(folder / "today", channel, 2, random)
    lines = ["image,label,patient"]
    for channel, label in enumerate(["benign", "malignant"]):
        scans = save_pictures(folder / "clinic", channel, 60, random)
        lines += [f"{path.name},{label},{label}-{at // 2}" for at, path in enumerate(scans)]
        save_pictures(folder / "outside" / label, channel, 20, random)
    shutil.copy(scans[0], folder / "outside" / label / "repeated.png")
    (folder / "clinic" / "scans.csv").write_text("\n".join(lines))
    (folder / "colours.py").write_text(PLUGIN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE_DIR", str(folder / "cache"))
        patch.setenv("BENCH_RESULTS_DIR", str(folder / "results"))
        patch.setattr(
            "benchmark.planning.default_features.default_features",
            lambda dataset, progress: [np.load(dataset.prepared(4, None)).mean(axis=(1, 2))],
        )
        follow("decisions.md", folder, small=["--model", "colours.py", "--trials", 0, "--seeds", 2])
    return folder


@pytest.fixture
def project(examples, tmp_path, monkeypatch):
    """The examples' folder, with an empty working folder and a copy of the results for the test to change."""
    monkeypatch.setenv("BENCH_RESULTS_DIR", str(shutil.copytree(examples / "results", tmp_path / "results")))
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return examples
