import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics

from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.compare import compare_entries
from benchmark.leaderboard.eval_set import EvalSet
from benchmark.leaderboard.evaluation import METRICS, evaluate
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.render.files import render
from benchmark.leaderboard.stats.influence import Scorer
from benchmark.metrics.targets import Target
from benchmark.store.records import Decision
from benchmark.store.results import Results
from tests.perf.simulate import fit_neighbour, fit_ridge, fold_coverage, metric_coverage
from tests.support.records import add_entry, labels_of, make_test_set


def noisy_logits(test_set, skill=1.5, seed=0):
    labels = labels_of(test_set)
    truth = labels if labels.ndim == 2 else np.eye(len(test_set.classes))[labels]
    return (skill * (truth - 0.5) + np.random.default_rng(seed).normal(size=truth.shape)).astype(np.float32)


def rows_of(folder, **options):
    return {row["model"]: row for row in load_board([folder], **options).rows()}


@pytest.mark.parametrize(
    ("target", "metric"),
    [(target, m) for target in (Target(), Target(positive=(1, 2))) for m in ("auc", "average_precision")]
    + [(Target(multi_label=True), metric) for metric in METRICS],
)
def test_standard_errors_match_a_bootstrap_over_groups(target, metric):
    tests, random = make_test_set([240, 100, 60], multi_label=target.multi_label), np.random.default_rng(1)
    logits, labels = noisy_logits(tests).repeat(2, axis=0), labels_of(tests).repeat(2, axis=0)
    scorer = Scorer(labels, np.arange(800) // 2, metric, target)
    (score,), influence = scorer.influences([logits if scorer.needs_logits else target.answers(logits)])
    draws = [target.value(logits[rows], labels[rows], metric) for rows in random.integers(0, 800, (600, 400))]
    assert score == pytest.approx(target.value(logits, labels, metric))
    assert np.linalg.norm(influence) == pytest.approx(np.std(draws), rel=0.1)


def test_twins_are_left_out_of_the_ranking(tmp_path):
    tests = make_test_set(twins=range(0, 200, 2))
    labels, twin = labels_of(tests), np.arange(200) % 2 == 0
    add_entry(tmp_path, "memoriser", test_set=tests, predicted=[np.where(twin, labels, 0)] * 3)
    add_entry(tmp_path, "learner", test_set=tests, predicted=[np.where(twin, 0, labels)] * 3)
    add_entry(tmp_path, "unaware", predicted=[np.where(twin, labels, 0)] * 3, format=1)
    keys = ("rank", "accuracy", "balanced_accuracy", "score_as_given", "test_images", "test_twins")
    assert {model: [row[key] for key in keys] for model, row in rows_of(tmp_path).items()} == {
        "learner": [1, 1, 1, 0.625, 100, 100],
        "memoriser": [2, 0.25, 0.25, 0.625, 100, 100],
        "unaware": [2, 0.25, 0.25, 0.625, 100, 100],
    }
    assert "62.5" in render(load_board([tmp_path]), "table")


def test_a_yes_or_no_question_with_each_folds_own_threshold(tmp_path):
    tests = make_test_set([200, 60, 40], ["fine", "dent", "crack"], folds=2)
    logits, truth = noisy_logits(tests), labels_of(tests) > 0
    decision = Decision(positive=["dent", "crack"], thresholds=[0.99], fold_thresholds=[[0.4], [0.7]])
    add_entry(tmp_path, test_set=tests, logits=[logits], decision=decision, objective="auc")
    row, chance = rows_of(tmp_path)["net"], softmax(logits, axis=1)[:, 1:].sum(axis=1)
    said = chance >= np.array([0.4, 0.7])[tests.folds]
    expected = {
        "score": metrics.roc_auc_score(truth, chance),
        "average_precision": metrics.average_precision_score(truth, chance),
        "sensitivity": said[truth].mean(),
        "specificity": 1 - said[~truth].mean(),
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert all(row[f"{key}_low"] < row[key] < row[f"{key}_high"] for key in expected)
    assert (row["folds"], row["test_images"]) == (2, 300)


def test_classes_match_by_name_and_sensitivity_has_a_binomial_interval():
    tests = make_test_set([100, 50, 50], ["cat", "dog", "owl"])
    logits, labels = noisy_logits(tests), labels_of(tests)
    outputs = Outputs(["dog", "bat", "cat"], [logits[:, [1, 2, 0]]], decision=Decision(positive=["dog"]))
    keys, chance = evaluate(EvalSet(tests), outputs, "auc").as_dict(), softmax(logits, axis=1)[:, 1]
    assert keys["accuracy"] == pytest.approx(np.mean((logits.argmax(axis=1) == labels) & (labels < 2)))
    assert keys["auc"] == pytest.approx(metrics.roc_auc_score(labels == 1, chance))
    wilson = stats.binomtest(int((chance[labels == 1] >= 0.5).sum()), 50).proportion_ci(method="wilson")
    assert (keys["sensitivity_low"], keys["sensitivity_high"]) == pytest.approx(tuple(wilson), abs=0.01)


def test_multi_label_rows_are_ranked_and_use_their_thresholds(tmp_path):
    tests = make_test_set(multi_label=True)
    logits, labels, thresholds = noisy_logits(tests, 3), labels_of(tests), [0.3, 0.5, 0.6, 0.8]
    options = {"test_set": tests, "objective": "average_precision"}
    add_entry(tmp_path, "good", logits=[logits], decision=Decision(thresholds=thresholds), **options)
    add_entry(tmp_path, "poor", logits=[noisy_logits(tests, 1)], **options)
    good, poor = rows_of(tmp_path).values()
    assert (good["rank"], poor["rank"]) == (1, 2)
    assert good["score"] == pytest.approx(metrics.average_precision_score(labels, logits))
    assert good["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, expit(logits) >= thresholds, average="macro")
    )
    assert good["macro_f1_low"] < good["macro_f1"] < good["macro_f1_high"]
    assert compare_entries(Results(tmp_path), "pets/good", "pets/poor").as_dict()["significant"]


def test_old_predictions_give_an_auc_only_if_they_hold_every_class(tmp_path):
    few, many = make_test_set([30] * 3), make_test_set([10] * 8)
    add_entry(tmp_path, "few", test_set=few, logits=[noisy_logits(few)], format=1)
    add_entry(tmp_path, "many", dataset="cars", test_set=many, format=1)
    rows = rows_of(tmp_path, metric="auc")
    expected = metrics.roc_auc_score(few.labels, softmax(noisy_logits(few), axis=1), multi_class="ovr")
    assert (rows["few"]["score"], rows["many"]["score"]) == (pytest.approx(expected), None)
    assert "probabilities were not stored" in render(load_board([tmp_path], metric="auc"), "table")


@pytest.mark.parametrize("metric", ["auc", "average_precision"])
def test_ranking_intervals_cover_and_equal_models_stay_together(metric):
    covered, relative_width, separated = metric_coverage(metric, 150, [0.2], 1.5, boards=500)
    assert covered >= 0.93
    assert relative_width < 1.15
    assert separated <= 0.06


@pytest.mark.parametrize("fit", [fit_ridge, fit_neighbour])
def test_cross_validated_intervals_cover_and_are_narrower(fit):
    covered, _, relative_width = fold_coverage(fit, 200, 10, boards=400)
    assert covered >= 0.93
    assert relative_width <= 0.6
