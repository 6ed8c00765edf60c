"""Thresholds, calibration, "not sure" and heat maps, in `predict` and in ONNX."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import benchmark
from benchmark.inference.deployed import find_deployed
from benchmark.store.records import Decision, Member
from benchmark.store.results import Results
from tests.decisions.conftest import save_pictures
from tests.inference.commands import bench


def predict(*words):
    done = bench("predict", *words, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def new_pictures(count):
    random = np.random.default_rng(7)
    return [path for channel in range(3) for path in save_pictures(Path("new"), channel, count, random)]


def variant(name, final=None, data=None, **changes):
    """Store a copy of the defects example's entry under another name, with changes to its records."""
    results = Results(Path("results"))
    model = find_deployed(results, "parts/colours.py")
    changes |= {"id": name, "model": name, "data": model.data.model_copy(update=data)}
    if final:
        results.write(
            results.final_path(model.study, name), model.final.model_copy(update=final | {"key": name})
        )
        changes["finals"] = [name]
    results.write(results.entry_path(name), model.entry.model_copy(update=changes))


def run_onnx(entry, files):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert bench("export", entry, "-o", "model.onnx").returncode == 0
    session, model = onnxruntime.InferenceSession("model.onnx"), benchmark.load_model(entry)
    values = session.run(None, {"pixels": np.stack([model.pixels(file) for file in files])})
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def test_predict_and_onnx_apply_the_threshold(project):
    variant("wary", decision=Decision(positive=["cracked", "stained"], thresholds=[0.05]))
    files = new_pictures(30)
    rows, _ = predict("wary", *files, "--top-k", 3)
    for row in rows:
        shares = {place["label"]: place["confidence"] for place in row["top"]}
        assert row["positive_probability"] == pytest.approx(1 - shares["good"])
        assert row["positive"] == (row["positive_probability"] >= 0.05) == (row["label"] != "good")
    assert any(row["label"] != row["top"][0]["label"] for row in rows)
    outputs = run_onnx("wary", files)
    assert outputs["positive"].tolist() == [row["positive"] for row in rows]
    assert outputs["probabilities"].max(1) == pytest.approx(
        [r["top"][0]["confidence"] for r in rows], abs=1e-5
    )


def test_multi_label_answers_use_each_labels_threshold(project):
    limits = {"cracked": 0.2, "good": 0.99, "stained": 0.6}
    variant("several", data={"multi_label": True}, decision=Decision(thresholds=list(limits.values())))
    files = new_pictures(10)
    rows, _ = predict("several", *files, "--top-k", 3)
    for row in rows:
        assert row["labels"] == [
            each["label"] for each in row["top"] if each["confidence"] >= limits[each["label"]]
        ]
        assert row["label"] == next(iter(row["labels"]), None)
    assert max(len(row["labels"]) for row in rows) > 1
    save_pictures(Path("labelled/stained"), 2, 5, np.random.default_rng(1))
    exact = [row["labels"] == ["stained"] for row in predict("several", "labelled")[0]]
    found = json.loads(bench("evaluate", "several", "labelled", "--format", "json").stdout)
    assert found["macro_recall"] >= np.mean(exact) > 0
    assert run_onnx("several", files)["labels"].tolist() == [
        [c in row["labels"] for c in limits] for row in rows
    ]


def test_an_ensemble_predicts_and_exports(project):
    single = benchmark.load_model("parts")
    entry, files = single.entry, new_pictures(3)
    member = Member(
        entry=entry.id,
        model=entry.model,
        plugin=entry.plugin,
        study=entry.study,
        final=entry.finals[0],
        weight=0.5,
    )
    variant("both", final={"members": [member, member], "temperature": 2}, plugin="ensemble")
    pixels = np.stack([single.pixels(file) for file in files])
    assert run_onnx("both", files)["logits"] == pytest.approx(single.logits(pixels).numpy() / 2, abs=1e-4)
    novelty = [row["novelty"] for row in predict("both", *files)[0]]
    assert novelty == pytest.approx([each.novelty for each in single.predict(files)], abs=1e-4)
    assert "members" in bench("export", "both", "-o", "members.yaml").stderr
    suite = yaml.safe_load(Path("members.yaml").read_text())
    assert [model["plugin"] for model in suite["models"]] == [entry.plugin] * 2
    assert (suite["positive"], suite["false_alarms"]) == (["cracked", "stained"], 0.05)


def test_min_accuracy_withholds_answers_and_says_how_many(project):
    files = new_pictures(100)
    rows, told = predict("parts", *files, "--min-accuracy", "96%")
    right = [row["positive"] == (not Path(row["path"]).name.startswith("0")) for row in rows if row["sure"]]
    assert 100 < len(right) < 300
    assert np.mean(right) >= 0.96
    assert all((row["label"] is None) == (row["positive"] is None) == (not row["sure"]) for row in rows)
    assert f"Not sure of {300 - len(right)} of 300 images" in told
    done = bench("predict", "parts", files[0], "--min-accuracy", "0.9999")
    assert "(not sure)" in done.stdout
    assert "at most, not 99.99%" in done.stderr


@pytest.mark.parametrize("accuracy", ["99", "100%", "high", "nan"])
def test_a_minimum_accuracy_must_be_a_share(project, accuracy):
    done = bench("predict", "parts", project / "today", "--min-accuracy", accuracy)
    assert done.returncode == 2
    assert "accuracy" in done.stderr


def test_a_picture_of_something_else_is_flagged_and_not_answered(project):
    Image.new("RGB", (8, 8), "red").save("flag.png")
    (odd, *usual), _ = predict("parts", "flag.png", *new_pictures(50), "--min-accuracy", "80%")
    assert (odd["unfamiliar"], odd["sure"], odd["top"][0]["confidence"] > 0.99) == (True, False, True)
    assert np.mean([row["unfamiliar"] for row in usual]) < 0.05


def test_heat_maps_get_a_file_each_and_replace_only_heat_maps(project):
    for folder in ("in/a", "in/b"):
        shutil.copytree(project / "today", folder)
    for _ in range(2):
        rows, _ = predict("parts", "in", "--explain", "maps")
        assert sorted(row["heat_map"] for row in rows) == sorted(map(str, Path("maps").iterdir()))
    assert len(rows) == 12
    assert np.ptp(np.array(Image.open(rows[0]["heat_map"]))) > 100
    Path(rows[0]["heat_map"]).write_text("precious")
    assert bench("predict", "parts", "in", "--explain", "maps").returncode == 2
    assert Path(rows[0]["heat_map"]).read_text() == "precious"
