"""Data that is hard to train on and score rightly, through the real command."""

import json

import numpy as np
from PIL import Image

from tests.support.command import Bench


def test_imbalanced_grey_oblong_images_with_a_tiny_class_and_a_class_only_in_test(tmp_path):
    bench, random = Bench(tmp_path), np.random.default_rng(0)
    counts = {"train": {"dark": 80, "light": 12, "pair": 2}, "test": {"dark": 21, "light": 6, "unseen": 3}}
    shades = {"dark": 0, "light": 150, "pair": 75, "unseen": 0}
    for split, classes in counts.items():
        for label, count in classes.items():
            (folder := tmp_path / "photos" / split / label).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(0, 100, (10, 24), dtype=np.uint8) + shades[label]
                Image.fromarray(pixels).save(folder / f"{number}.png")
    tune = ("tune", "photos", "--model", "small-cnn", "--trials", 1, "--seeds", 1, "--epochs", 30)
    output = bench(*tune)
    row = bench.rows()["small-cnn"]
    assert bench.entry("small-cnn").objective == "balanced_accuracy"
    assert (row["test_images"], row["top3"], row["top5"]) == (30, None, None)
    assert (row["accuracy"], row["balanced_accuracy"]) == (27 / 30, 2 / 3)
    assert all(word in output.stdout for word in ("Balanced", "baseline: 33.3"))
    assert "not in train" in output.stdout + output.stderr
    assert "unseen" in bench("leaderboard", "--full").stdout
    predicted = json.loads(bench("predict", row["id"], "photos/test/light", "--format", "json").stdout)
    assert [image["label"] for image in predicted] == ["light"] * 6

    (tmp_path / "photos/train/light/0.png").rename(tmp_path / "photos/train/dark/moved.png")
    assert "1 trial, 30 epochs, 1 seed" in bench(*tune, "--dry-run").stdout, (
        "a relabelled file went unnoticed"
    )
