import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import benchmark
from benchmark.leaderboard.lookup import find_entry
from benchmark.store.results import Results
from tests.decisions.conftest import save_pictures
from tests.inference.commands import bench, spawn

SCORES = (
    "accuracy",
    "ci_low",
    "ci_high",
    "score",
    "score_low",
    "macro_f1",
    "auc",
    "sensitivity",
    "specificity",
)
CLINIC = "scans"


def evaluate(*words):
    done = bench("evaluate", *words, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def board_scores(dataset):
    (row,) = json.loads(bench("leaderboard", dataset, "--format", "json").stdout)
    return pytest.approx({key: row[key] for key in SCORES}, abs=1e-6)


def test_the_own_test_split_gives_the_board_however_it_is_named(project):
    tested = read_csv(project / "parts-test.csv")
    for row in tested:
        Path("copy", row["label"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(project / "parts" / row["path"], Path("copy", row["label"]))
    parts = project / "parts"
    for words, overlap in [
        (["--split", "test"], 0),
        ([parts, "--split", "test"], 0),
        ([parts], 400),
        (["copy"], 0),
    ]:
        found = evaluate("parts", *words)
        assert {key: found[key] for key in SCORES} == board_scores("parts")
        assert (found["images"], found["overlap"], found["seeds"]) == (len(tested), overlap, 2)


def test_the_defects_example_meets_its_false_alarm_rate(project):
    rows = read_csv(project / "parts-test.csv")
    flagged = {
        good: [row["positive"] == "True" for row in rows if (row["label"] == "good") == good]
        for good in (True, False)
    }
    found = evaluate("parts", "--split", "test")
    assert (found["sensitivity"], found["specificity"]) == pytest.approx(
        (np.mean(flagged[False]), 1 - np.mean(flagged[True]))
    )
    assert found["specificity_high"] > 0.95
    assert found["sensitivity"] > 0.8


def test_the_study_tests_every_scan_once_and_leaves_out_the_repeated_one(project):
    assert len({row["path"] for row in read_csv(project / "internal.csv")}) == 120
    internal = evaluate(CLINIC, "--split", "test")
    assert {key: internal[key] for key in SCORES} == board_scores(CLINIC)
    external = evaluate(CLINIC, project / "outside")
    assert (external["images"], external["overlap"]) == (40, 1)
    assert "repeated" not in (project / "external.csv").read_text()


def test_scores_on_outside_data_are_scikit_learns_for_the_predictions_of_predict(project):
    rows, found = read_csv(project / "external.csv"), evaluate(CLINIC, project / "outside")
    predictions = benchmark.load_model(CLINIC).predict([project / "outside" / row["path"] for row in rows])
    truth, yes = [row["label"] == "malignant" for row in rows], [p.positive_probability for p in predictions]
    likeliest = [next(iter(p.top)) for p in predictions]
    assert [(row["predicted"], row["positive"]) for row in rows] == [
        (label, str(p.positive)) for label, p in zip(likeliest, predictions, strict=True)
    ]
    assert found["accuracy"] == pytest.approx(
        metrics.accuracy_score([row["label"] for row in rows], likeliest)
    )
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, yes))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, yes))
    assert found["sensitivity"] == pytest.approx(
        metrics.recall_score(truth, [p.positive for p in predictions])
    )


def test_one_image_of_one_class_can_be_scored(project):
    save_pictures(Path("few/stained"), 2, 1, np.random.default_rng(1))
    found = evaluate("parts", "few")
    assert (found["images"], found["accuracy"], found["auc"], found["specificity"]) == (1, 1, None, None)
    assert "Sensitivity" in bench("evaluate", "parts", "few").stdout


def test_classes_match_by_name_and_an_unknown_one_is_a_mistake(project):
    random = np.random.default_rng(1)
    save_pictures(Path("other/bent"), 0, 10, random)
    save_pictures(Path("other/stained"), 2, 10, random)
    found = evaluate("parts", "other", "--per-image", "rows.csv")
    assert 0.4 <= found["accuracy"] <= 0.5
    assert "bent" in found["notes"][-1]
    assert {row["correct"] for row in read_csv("rows.csv") if row["label"] == "bent"} == {"False"}


def test_entries_are_compared_in_pairs(project):
    results = Results(Path("results"))
    entry = find_entry(results, "parts")
    data = entry.data.model_copy(update={"classes": entry.data.classes[::-1]})
    worse = entry.model_copy(update={"id": "f" * 10, "model": "swapped", "data": data})
    results.write(results.entry_path(worse.id), worse)
    for channel, label in enumerate(["good", "cracked", "stained"]):
        save_pictures(Path("new", label), channel, 20, np.random.default_rng(channel))
    first, second = evaluate(entry.id, worse.id, "new", "--metric", "accuracy", "--per-image", "rows.csv")
    ((lead,), (lag,)) = first["comparisons"], second["comparisons"]
    assert lead["difference"] == pytest.approx(first["accuracy"] - second["accuracy"])
    assert (lead["significant"], lead["id"], lead["ci_low"]) == (True, worse.id, -lag["ci_high"])
    assert np.mean([row["correct:swapped"] == "True" for row in read_csv("rows.csv")]) == second["accuracy"]
    assert "is significant" in " ".join(
        bench("evaluate", entry.id, worse.id, "new", "--metric", "accuracy").stdout.split()
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["parts"], "--split test"),
        (["parts", "{}/outside"], "Classes match by name"),
        (["parts", f"{CLINIC}/colours.py", "--split", "test"], "different test splits"),
        ([CLINIC, "{}/outside", "--split", "test"], "no test split"),
        ([CLINIC, "{}/outside", "--metric", "acuracy"], "Did you mean 'accuracy'"),
        ([CLINIC, "{}/outside", "--per-image", "{}/external.csv"], "already exists"),
        ([CLINIC, "seen"], "Every image of seen was used"),
    ],
)
def test_bad_input_is_explained(project, words, cause):
    Path("seen/benign").mkdir(parents=True)
    shutil.copy(project / "clinic" / "0-0.png", "seen/benign")
    done = bench("evaluate", *(word.format(project) for word in words))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_evaluate_needs_no_ray(project):
    script = "import sys; sys.modules.update(ray=None); from benchmark.cli.app import main; main()"
    done = spawn("-c", script, "evaluate", CLINIC, project / "outside", "--format", "json")
    assert json.loads(done.stdout)["images"] == 40
