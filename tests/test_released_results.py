"""Results that the first release wrote, in format 1, must open whole in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import benchmark
from bench_plugins.datasets.digits import Digits
from tests.inference.commands import bench

FIXTURE = Path(__file__).parent / "fixtures" / "format1"
RELEASED = json.loads((FIXTURE / "board.json").read_text())


@pytest.fixture(autouse=True)
def _own_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_RESULTS_DIR", str(shutil.copytree(FIXTURE / "results", tmp_path / "results")))
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("BENCH_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)


def test_the_board_is_the_same():
    done = bench("leaderboard", "--format", "json")
    assert done.stderr == ""
    for row, released in zip(json.loads(done.stdout), RELEASED, strict=True):
        # A probe's training time now includes its features.
        assert row["train_seconds"] >= released["train_seconds"]
        for key, value in released.items():
            if isinstance(value, dict):
                assert row[key].items() >= value.items()
            elif key != "train_seconds":
                assert row[key] == pytest.approx(value, abs=1e-6), key


def test_the_report_shows_both_entries():
    assert bench("report", "-o", "report.html").returncode == 0
    page = Path("report.html").read_text()
    assert all(row["id"][:6] in page and f"{100 * row['accuracy']:.1f}" in page for row in RELEASED)


@pytest.mark.parametrize("model", ["speednet", "probe"])
def test_the_models_predict_the_same_labels(model):
    """`labels.json` has the release's answers for the first 300 digits, one character each."""
    released = json.loads((FIXTURE / "labels.json").read_text())[model]
    images = np.stack([sample.image for sample in Digits().samples()][:300])
    predictions = benchmark.load_model(f"digits/{model}").predict(list(images))
    assert "".join(prediction.label for prediction in predictions) == released


def test_a_minimum_accuracy_is_refused_for_want_of_held_out_predictions():
    with pytest.raises(benchmark.BenchError, match="no held-out predictions"):
        benchmark.load_model("digits/probe").predict([], min_accuracy=0.9)
