import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from benchmark.metrics.scores import per_class, score

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn, on classes that do not occur


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(classes=st.integers(2, 9), images=st.integers(1, 60), seed=st.integers(0, 999))
def test_scores_match_scikit_learn(classes, images, seed):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet(np.full(classes, 2.0), images)
    labels, predicted = random.integers(0, classes, images), probabilities.argmax(axis=1)
    known = list(range(classes))
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "log_loss": metrics.log_loss(labels, probabilities, labels=known),
    }
    for k in (3, 5):
        expected[f"top{k}"] = (
            metrics.top_k_accuracy_score(labels, probabilities, k=k, labels=known) if classes > k else None
        )
    for average in ("macro", "weighted"):
        values = metrics.precision_recall_fscore_support(labels, predicted, average=average, zero_division=0)
        expected |= {f"{average}_{name}": values[i] for i, name in enumerate(("precision", "recall", "f1"))}
    assert score(probabilities, labels).model_dump(exclude={"calibration_error"}) == pytest.approx(expected)


def test_per_class_matches_scikit_learn():
    labels, predicted = np.array([0, 0, 1, 1, 1, 3]), np.array([0, 1, 1, 1, 2, 0])
    expected = metrics.precision_recall_fscore_support(labels, predicted, labels=range(5), zero_division=0)
    table = per_class(labels, predicted, 5)
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert table[name] == pytest.approx(values)


def test_calibration_error_weighs_each_bins_gap_by_its_images():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.3, 0.7]] * 2 + [[1.0, 0.0]] * 2)
    labels = np.array([0, 0, 0, 1, 1, 1, 0, 0])
    assert score(probabilities, labels).calibration_error == pytest.approx((4 * 0.15 + 2 * 0.3) / 8)


def test_a_class_the_network_lacks_counts_as_wrong_at_a_finite_loss():
    scores = score(np.array([[0.6, 0.2, 0.1, 0.1]] * 2), np.array([0, 4]))
    assert (scores.accuracy, scores.top3, scores.balanced_accuracy) == (0.5, 0.5, 0.5)
    assert 5 < scores.log_loss < 20
