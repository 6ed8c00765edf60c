import json
import shutil
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest

import benchmark
from benchmark.data.decode import decode
from benchmark.leaderboard.lookup import find_entry
from benchmark.observer import Observer
from benchmark.planning.planner import Planner
from benchmark.planning.request import make_request
from benchmark.store.results import Results
from tests.inference.commands import bench, follow
from tests.inference.conftest import CLASSES


def test_onnx_holds_a_probe_with_its_preprocessing_and_classes():
    onnxruntime = pytest.importorskip("onnxruntime")
    assert bench("export", "photos/probe").stdout == "photos-probe.onnx\n"
    session, model = onnxruntime.InferenceSession("photos-probe.onnx"), benchmark.load_model("photos/probe")
    facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert sorted(facts["classes"]) == sorted(CLASSES)
    assert facts["preprocessing"] == {"size": 19, "crop": 0.8, "resample": "bicubic"}
    files = sorted(Path("new").iterdir())
    (found,) = session.run(["probabilities"], {"pixels": np.stack([model.pixels(file) for file in files])})
    expected = [[one.top[label] for label in facts["classes"]] for one in model.predict(files, top_k=3)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert sys.prefix.encode() not in Path("photos-probe.onnx").read_bytes()


def test_a_graph_that_disagrees_is_not_written(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr("benchmark.inference.onnx_file._run", lambda *_: np.full((5, 3), 50.0))
    done = bench("export", "photos/1e3", "-o", "model.onnx")
    assert "other logits" in done.stderr
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize("model", ["speednet", "1e3", "searched"])
def test_an_exported_suite_resolves_to_the_winning_recipe(model):
    results = Results(Path("results"))
    entry = find_entry(results, f"photos/{model}")
    assert bench("export", entry.id, "-o", "elsewhere/tuned.yaml").returncode == 0
    planner = Planner(make_request("run", "elsewhere/tuned.yaml", {}), False, Observer())
    spec, budget = planner.entry(planner.problems()[0], planner.models[0])
    recipe = spec.model(spec.defaults).recipe.model_dump(mode="json")
    assert (spec.name, budget.trials, spec.seed) == (f"{model}-tuned", 0, 5)
    assert all(recipe[key] == entry.best[key] for key in ("lr", "dropout", "augment"))
    if entry.finals:
        assert recipe == results.final(entry.study, entry.finals[0]).recipe


def test_the_studies_open_in_optuna():
    results = Results(Path("results"))
    assert bench("export", "photos", "-o", "all.db").returncode == 0
    assert {"photos/searched", "photos/speednet"} <= set(optuna.get_all_study_names("sqlite:///all.db"))
    study = optuna.load_study(study_name="photos/speednet", storage="sqlite:///all.db")
    entry = find_entry(results, "photos/speednet")
    assert [trial.params for trial in study.trials] == [t.settings for t in results.trials(entry.study)]
    assert study.best_value == entry.validation.accuracy
    shutil.rmtree(results.study_folder(entry.study) / "trials")
    assert "no trials" in bench("export", "photos/speednet", "--format", "optuna").stderr


def test_a_file_is_replaced_only_on_request():
    Path("mine.yaml").write_text("precious")
    done = bench("export", "photos", "-o", "mine.yaml")
    assert (done.returncode, Path("mine.yaml").read_text()) == (2, "precious")
    Path("link.yaml").symlink_to("mine.yaml")
    assert bench("export", "photos", "-o", "link.yaml", "--force").returncode == 0
    assert "datasets:" in Path("mine.yaml").read_text()
    assert "is a folder" in bench("export", "photos", "-o", "new", "--force").stderr
    assert "Cannot write" in bench("export", "photos", "-o", "mine.yaml/inner.yaml").stderr


@pytest.mark.parametrize(
    ("command", "module", "extra"), [("export", "onnx", "onnx"), ("demo", "gradio", "demo")]
)
def test_a_missing_extra_gives_its_install_command(command, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    done = bench(command, "photos/speednet")
    assert done.returncode == 2
    assert f'pip install ".[{extra}]"' in done.stderr


def test_the_examples_of_the_docs_run(project, tmp_path):
    pytest.importorskip("onnxruntime")
    Path("photos").symlink_to(project / "photos")
    winner = benchmark.load_model("photos")
    variables = follow("using.md", tmp_path)
    deep = np.random.default_rng(0).integers(0, 5000, (8, 8, 5), np.uint16)
    scale = {"bands": [4, 3, 2], "range": [100, 4000]}
    np.testing.assert_allclose(variables["eight_bits"](deep, scale), decode(deep, 8, None, scale), atol=1)
    assert variables["labels"] == [prediction.label for prediction in winner.predict("new")]
    rows = benchmark.load_leaderboard().set_index("model")
    assert rows.log_loss["speednet-tuned"] == pytest.approx(rows.log_loss["speednet"], abs=0.02)
