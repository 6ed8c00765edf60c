"""One small real run, shared by every test here."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_model

from tests.inference.commands import bench

CLASSES = ("007", "=1+1", "<img src=x onerror=alert(1)> é")
PLUGINS = """
from pathlib import Path
from torch import nn
from benchmark.api import ModelPlugin, Probe, Recipe

class Frozen(ModelPlugin):
    file: Path | None = None

    def recipe(self, task):
        return Recipe(size=32, crop=0.8, lr=0.01, batch_size=16, probe=Probe(views=0.5))

    def weights(self):
        return self.file

    def build(self, task, recipe):
        return nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.ReLU())
"""
SUITE = """
datasets: [./photos]
models:
  - plugin: speednet
    search: {optimiser.momentum: {low: 0.5, high: 0.9}}
    budget: {trials: 3, prune: false}
  - {plugin: frozen.py, name: probe, options: {file: body.safetensors}, recipe: {tta: true}}
  - {plugin: frozen.py, name: "1e3"}
  - {plugin: small-cnn, name: searched, budget: {trials: 2, seeds: 0}}
budget: {trials: 0, epochs: 2, seeds: 1}
seed: 5
"""


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder with `photos`, `new` and `results`. The run's cache and pretrained weights are gone."""
    folder, random = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    for channel, label in enumerate(CLASSES):
        (folder / "photos" / label).mkdir(parents=True)
        for number in range(30):
            coarse = random.integers(0, 200, (6, 6, 3), np.uint8)
            coarse[..., channel] += 50
            image = Image.fromarray(coarse).resize((20 + number, 24))
            image.save(folder / "photos" / label / f"{number}.{'png' if number % 2 else 'jpg'}")
    shutil.copytree(folder / "photos" / "007", folder / "new")
    (folder / "frozen.py").write_text(PLUGINS)
    (folder / "suite.yaml").write_text(SUITE)
    save_model(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8)), folder / "body.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE_DIR", str(folder / "cache"))
        done = bench("run", folder / "suite.yaml", "--results", folder / "results")
    assert done.returncode == 0, done.stderr
    shutil.rmtree(folder / "cache")
    (folder / "body.safetensors").unlink()
    return folder


@pytest.fixture(autouse=True)
def _own_folders(project, tmp_path, monkeypatch):
    """Each test works on its own copy of the results."""
    for name in ("results", "new"):
        shutil.copytree(project / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    for variable in ("BENCH_DATA_DIR", "BENCH_RESULTS_DIR"):
        monkeypatch.delenv(variable, raising=False)
