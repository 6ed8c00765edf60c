import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics

from benchmark.metrics.scores import per_class
from benchmark.metrics.targets import Target, likeliest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn, on classes that do not occur
quick = settings(max_examples=15, derandomize=True, deadline=None, database=None)
OBJECTIVES = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision")


def ranking(truths, values):
    pairs = [(truth, value) for truth, value in zip(truths, values, strict=True) if 0 < truth.mean() < 1]
    functions = {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    return {name: np.mean([f(*pair) for pair in pairs]) if pairs else None for name, f in functions.items()}


def averages(labels, predicted):
    found = {}
    for average in ("macro", "weighted"):
        values = metrics.precision_recall_fscore_support(labels, predicted, average=average, zero_division=0)
        found |= {f"{average}_{name}": values[i] for i, name in enumerate(("precision", "recall", "f1"))}
    return found


@quick
@given(classes=st.integers(2, 9), images=st.integers(1, 60), seed=st.integers(0, 999))
def test_single_label_scores_match_scikit_learn(classes, images, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(20, classes))[random.integers(0, 20, images)]  # Repeated rows make ties.
    probabilities, known = softmax(logits, axis=1), list(range(classes))
    labels, predicted = random.integers(0, classes, images), logits.argmax(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "log_loss": metrics.log_loss(labels, probabilities, labels=known),
        **averages(labels, predicted),
        **ranking([labels == each for each in known], probabilities.T),
    }
    for k in (3, 5):
        expected[f"top{k}"] = (
            metrics.top_k_accuracy_score(labels, probabilities, k=k, labels=known) if classes > k else None
        )
    assert Target().score(logits, labels).model_dump(exclude={"calibration_error"}) == pytest.approx(expected)
    assert Target().probabilities(logits) == pytest.approx(probabilities)
    for objective in OBJECTIVES:
        if expected[objective] is not None:
            assert Target().value(logits, labels, objective) == pytest.approx(expected[objective])


@quick
@given(classes=st.integers(2, 6), seed=st.integers(0, 999))
def test_multi_label_scores_match_scikit_learn(classes, seed):
    random, target = np.random.default_rng(seed), Target(multi_label=True)
    labels = random.random((50, classes)) < 0.4
    logits = (random.normal(size=labels.shape) + 2 * labels - 1).round(1) + 0.05
    columns = list(zip(labels.T, logits.T, strict=True))
    expected = {
        "accuracy": metrics.accuracy_score(labels, logits > 0),
        "balanced_accuracy": np.mean([metrics.balanced_accuracy_score(y, z > 0) for y, z in columns]),
        "log_loss": np.mean([metrics.log_loss(y, expit(z)) for y, z in columns]),
        "top3": None,
        "top5": None,
        **averages(labels, logits > 0),
        **ranking(labels.T, logits.T),
    }
    assert target.score(logits, labels).model_dump(exclude={"calibration_error"}) == pytest.approx(expected)
    assert [target.value(logits, labels, o) for o in OBJECTIVES] == pytest.approx(
        [expected[objective] for objective in OBJECTIVES]
    )


def test_positive_classes_are_ranked_by_their_summed_probability():
    random, target = np.random.default_rng(0), pickle.loads(pickle.dumps(Target(positive=(1, 3))))
    logits, labels = random.normal(size=(80, 4)), random.integers(0, 4, 80)
    expected = ranking([labels % 2 == 1], [softmax(logits, axis=1)[:, 1::2].sum(axis=1)])
    assert target.score(logits, labels).model_dump(include=set(expected)) == pytest.approx(expected)


def test_confident_answers_keep_their_order():
    logits = np.array([[0, 30], [0, 40], [0, 50], [0, 60]], dtype=np.float16)
    assert Target(positive=(1,)).value(logits, np.array([0, 0, 1, 1]), "auc") == 1


def test_images_of_one_kind_have_no_auc():
    logits, labels = np.eye(2), np.zeros(2, dtype=int)
    assert Target().score(logits, labels).auc is None
    assert Target().value(logits, labels, "auc") == 0.5


def test_likeliest_matches_a_stable_sort():
    logits = np.random.default_rng(0).integers(0, 50, (700, 400)).astype(np.float32)
    logits[0, 2:] = -np.inf
    assert (likeliest(logits) == np.argsort(-logits, axis=1, kind="stable")[:, :5]).all()


def test_per_class_matches_scikit_learn():
    labels, predicted = np.array([0, 0, 1, 1, 1, 3]), np.array([0, 1, 1, 1, 2, 0])
    expected = metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(5), average=None, zero_division=0
    )
    table = per_class(labels, predicted, 5)
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert table[name] == pytest.approx(values)


def test_calibration_error_weighs_each_bins_gap_by_its_images():
    logits = np.log([[0.9, 0.1]] * 4 + [[0.3, 0.7]] * 2 + [[1.0, 1e-30]] * 2)
    labels = np.array([0, 0, 0, 1, 1, 1, 0, 0])
    assert Target().score(logits, labels).calibration_error == pytest.approx((4 * 0.15 + 2 * 0.3) / 8)


def test_a_class_the_network_lacks_counts_as_wrong_at_a_finite_loss():
    scores = Target().score(np.log([[0.6, 0.2, 0.1, 0.1]] * 2), np.array([0, 4]))
    assert (scores.accuracy, scores.top3, scores.balanced_accuracy, scores.auc) == (0.5, 0.5, 0.5, 0.5)
    assert 5 < scores.log_loss < 20
