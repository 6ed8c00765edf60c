import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmark.leaderboard.lookup import find_entry
from benchmark.store.results import Results
from tests.inference.commands import bench, spawn
from tests.inference.conftest import CLASSES


@pytest.fixture
def moved_photos(project, tmp_path):
    moved = (project / "photos").rename(tmp_path / "moved")
    yield moved
    moved.rename(project / "photos")


@pytest.mark.parametrize("model", ["speednet", "probe", "1e3"])
def test_the_recorded_predictions_are_reproduced_with_the_data_and_cache_gone(model, moved_photos):
    results = Results(Path("results"))
    entry = find_entry(results, f"photos/{model}")
    recorded = results.arrays(entry.study, entry.finals[0], "predictions")
    files = [moved_photos / name for name in results.test_set(entry.test_set).names]
    rows = json.loads(bench("predict", entry.id, *files, "--top-k", 9, "--format", "json").stdout)
    assert [row["path"] for row in rows] == [str(file) for file in files]
    assert [row["label"] for row in rows] == [entry.data.classes[at] for at in recorded["top"][:, 0]]
    shares = [[place["confidence"] for place in row["top"]] for row in rows]
    np.testing.assert_allclose(shares, recorded["probability"], atol=1e-5)
    assert not Path("cache").exists()


def test_an_unreadable_image_is_named_and_the_rest_keep_their_answers():
    clean = json.loads(bench("predict", "photos/speednet", "new", "--format", "json").stdout)
    Path("new/1 cut.jpg").write_bytes(Path("new/0.jpg").read_bytes()[:300])
    Path("new/.DS_Store").write_text("x")
    done = bench("predict", "photos/speednet", "absent.png", "new", "--format", "json")
    rows = json.loads(done.stdout)
    assert done.returncode == 1
    assert [row["path"] for row in rows if row["error"]] == ["absent.png", "new/1 cut.jpg"]
    assert [row for row in rows if row["label"]] == clean
    assert "absent.png cannot be read: missing file" in done.stderr


def test_names_stay_text_in_csv_and_the_terminal():
    shutil.copy("new/0.jpg", "@x\x1b[2J.jpg")
    words = ("predict", "photos/probe", "@x\x1b[2J.jpg", "--top-k", 3)
    (row,) = csv.DictReader(io.StringIO(bench(*words, "--format", "csv").stdout))
    assert row["path"].startswith("'@")
    assert {row["label"], row["label_2"], row["label_3"]} == {CLASSES[0], f"'{CLASSES[1]}", CLASSES[2]}
    table = bench(*words).stdout
    assert "\x1b" not in table
    assert all(label in table for label in CLASSES)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["photos/spednet", "new"], "Did you mean 'photos/speednet'"),
        (["photos/searched", "new"], "--seeds 1"),
        (["photos/speednet", "absent.png"], "No image could be read"),
        (["photos/speednet", "results"], "no images in results"),
        (["photos/speednet", "new", "--device", "cpuu"], "Did you mean 'cpu'"),
    ],
)
def test_bad_input_is_explained(words, cause):
    done = bench("predict", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("pattern", "content", "cause"),
    [
        ("**/*.weights.safetensors", None, "weights are missing"),
        ("**/*.weights.safetensors", b"junk", "is damaged"),
        ("backbones/*", None, "backbone is missing"),
        ("backbones/*", b"junk", "Cannot load photos/probe"),
    ],
)
def test_lost_weights_are_explained(pattern, content, cause):
    for path in Path("results").glob(pattern):
        path.write_bytes(content) if content else path.unlink()
    done = bench("predict", "photos/probe", "new")
    assert done.returncode == 2
    assert cause in done.stderr


def test_code_that_now_computes_otherwise_is_refused(project):
    path = project / "frozen.py"
    original = path.read_text()
    try:
        path.write_text(f"{original}\n# A comment changes nothing.\n")
        assert bench("predict", "photos/probe", "new").returncode == 0
        path.write_text(original.replace("ReLU", "Tanh"))
        assert "code has changed" in bench("predict", "photos/probe", "new").stderr
    finally:
        path.write_text(original)


def test_predict_needs_neither_ray_nor_optuna():
    script = (
        "import sys; sys.modules.update(ray=None, optuna=None); from benchmark.cli.app import main; main()"
    )
    done = spawn("-c", script, "predict", "photos/speednet", "new", "--format", "json")
    assert len(json.loads(done.stdout)) == 30
