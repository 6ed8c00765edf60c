import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmark.label_audit import out_of_fold
from benchmark.label_audit.out_of_fold import predict_out_of_fold
from tests.inference.commands import bench

CLASSES = ("=red", "<b>green", "blue")
WRONG = {"0-0.png": 1, "1-0.png": 2, "2-0.png": 0}


@pytest.fixture(autouse=True)
def _colours_as_features(tmp_path, monkeypatch):
    """The mean colour stands in for the pretrained backbone, which would need a download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "benchmark.planning.default_features.default_features",
        lambda dataset, progress: [np.load(dataset.prepared(4, None)).mean(axis=(1, 2))],
    )


def save(path, channels, random):
    pixels = random.integers(0, 100, (6, 9, 3), np.uint8)
    pixels[..., channels] += 150
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def make_photos(count=20):
    random = np.random.default_rng(0)
    for channel in range(3):
        for number in range(count):
            name = f"{channel}-{number}.png"
            save(Path("photos", CLASSES[WRONG.get(name, channel)], name), channel, random)


def test_planted_wrong_labels_come_first_with_the_right_ones_and_nothing_is_changed():
    make_photos()
    before = {path: path.read_bytes() for path in Path("photos").rglob("*.png")}
    rows = json.loads(bench("audit", "photos", "--format", "json").stdout)
    assert sorted(Path(row["path"]) for row in rows) == sorted(path.absolute() for path in before)
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert {(Path(row["path"]).name, row["label"], row["suggested"]) for row in rows[:3]} == {
        (name, CLASSES[label], CLASSES[int(name[0])]) for name, label in WRONG.items()
    }
    assert all(row["label"] == row["suggested"] for row in rows[3:])
    assert {path: path.read_bytes() for path in Path("photos").rglob("*.png")} == before


def test_the_table_csv_and_page_keep_names_as_text():
    make_photos()
    table = bench("audit", "photos", "--page", "page.html").stdout
    assert "likelier for 3 of 60 images" in table
    page = Path("page.html").read_text()
    assert page.count("<img") == 3
    assert all(name in page and name in table for name in WRONG)
    assert "<b>&lt;b&gt;green</b>" in page
    rows = list(csv.DictReader(io.StringIO(bench("audit", "photos", "--format", "csv", "--top", 3).stdout)))
    assert {row["suggested"] for row in rows} == {"'=red", "<b>green", "blue"}


def test_the_page_replaces_only_an_earlier_page():
    make_photos()
    Path("mine.html").write_text("precious")
    assert bench("audit", "photos", "--page", "mine.html").returncode == 2
    assert Path("mine.html").read_text() == "precious"
    assert [bench("audit", "photos", "--page", "page.html").returncode for _ in range(2)] == [0, 0]


def test_a_missing_label_of_multi_label_data_is_found():
    random, lines = np.random.default_rng(0), ["image,red,green,blue"]
    for number in range(80):
        bits = [number >> place & 1 for place in range(3)]
        save(Path("scenes", f"{number}.png"), np.flatnonzero(bits), random)
        lines.append(f"{number}.png,{bits[0] * (number != 3)},{bits[1]},{bits[2]}")
    Path("scenes/labels.csv").write_text("\n".join(lines))
    first = json.loads(bench("audit", "scenes/labels.csv", "--format", "json").stdout)[0]
    assert (Path(first["path"]).name, first["label"], first["suggested"]) == (
        "3.png",
        ["green"],
        ["green", "red"],
    )


@pytest.mark.parametrize(
    ("count", "words", "cause"),
    [(3, [], "10 independent images"), (20, ["--label-pattern", "(png)"], "the same label")],
)
def test_data_that_cannot_be_audited_is_explained(count, words, cause):
    make_photos(count)
    done = bench("audit", "photos", *words)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("landmarks", [1000, 40])
def test_copies_with_one_wrong_label_do_not_vouch_for_each_other(landmarks, monkeypatch):
    monkeypatch.setattr(out_of_fold, "MOST_LANDMARKS", landmarks)
    random = np.random.default_rng(0)
    groups = np.minimum(np.arange(130), 100)
    truth = groups % 2
    features = random.normal(size=(101, 30))[groups] + truth[:, None]
    labels = np.where(groups == 100, 1 - truth, truth)
    assert (predict_out_of_fold([features], labels, groups, 2).argmax(axis=1)[100:] == truth[100:]).all()
