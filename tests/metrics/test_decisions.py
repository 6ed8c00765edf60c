import numpy as np
import pytest

from benchmark.errors import DataError
from benchmark.metrics.calibration import fit_temperature
from benchmark.metrics.targets import Target
from benchmark.metrics.thresholds import choose_thresholds, decide

YES = Target(positive=(1,))


def calibrated(target, images, classes, random):
    """Logits, and labels that are drawn from their probabilities."""
    logits = 3 * random.normal(size=(images, classes))
    if target.multi_label:
        return logits, random.random(logits.shape) < target.probabilities(logits)
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("scale", [0.05, 1, 8])
@pytest.mark.parametrize("target", [Target(), Target(multi_label=True)])
def test_the_temperature_undoes_a_wrong_scale(target, scale):
    logits, labels = calibrated(target, 4000, 20, np.random.default_rng(0))
    assert fit_temperature(target, logits * scale, labels) == pytest.approx(scale, rel=0.06)


@pytest.mark.parametrize(
    ("images", "lowest", "highest"), [(3, 0.6, 0.9), (20, 0.9, 0.97), (300, 0.99, 0.999)]
)
def test_a_perfect_held_out_score_does_not_make_a_model_certain(images, lowest, highest):
    labels = np.arange(images) % 5
    logits = 4 * np.eye(5)[labels] + np.random.default_rng(0).normal(0, 0.3, (images, 5))
    confidence = Target().probabilities(logits / fit_temperature(Target(), logits, labels)).max(axis=1)
    assert lowest < confidence.mean() < highest


def test_the_temperature_with_nothing_to_learn_from():
    assert fit_temperature(Target(), np.zeros((0, 3)), np.zeros(0, dtype=int)) == 1
    assert fit_temperature(Target(), np.zeros((9, 3)), np.arange(9) % 3) == pytest.approx(1, abs=0.01)
    assert 3 < fit_temperature(Target(), 5 * np.eye(3)[[1, 2, 0]], np.arange(3)) < 100


@pytest.mark.parametrize("rate", [{"recall": 0.9}, {"false_alarms": 0.1}])
def test_new_images_meet_the_rate_on_average(rate):
    random = np.random.default_rng(0)
    logits, labels = calibrated(YES, 5000, 2, random)
    probabilities, errors = YES.probabilities(logits), []
    for _ in range(200):
        answers = decide(YES, probabilities, choose_thresholds(YES, *calibrated(YES, 150, 2, random), **rate))
        errors.append((answers != labels)[labels == ("recall" in rate)].mean())
    assert 0.06 < np.mean(errors) <= 0.1


@pytest.mark.parametrize("rate", [{"recall": 0.8}, {"false_alarms": 0.2}])
def test_a_gap_between_the_classes_is_not_wasted(rate):
    labels = np.arange(100) >= 50
    logits = np.stack([np.zeros(100), np.linspace(1, 3, 100) + 3 * labels], axis=1)
    thresholds = choose_thresholds(YES, logits, labels.astype(int), **rate)
    assert (decide(YES, YES.probabilities(logits), thresholds) == labels).all()


def test_each_label_gets_the_threshold_of_its_best_f1_unless_it_is_rare():
    target, labels = Target(multi_label=True), np.arange(60)[:, None] < [20, 30, 3]
    logits = np.where(labels, 1.0, -1.0) + np.array([-3, 3, 3])
    thresholds = choose_thresholds(target, logits, labels)
    assert (decide(target, target.probabilities(logits), thresholds) == labels)[:, :2].all()
    assert thresholds[2] == 0.5


def test_a_recall_needs_a_held_out_positive():
    with pytest.raises(DataError, match="no held-out image is positive"):
        choose_thresholds(YES, np.zeros((4, 2)), np.zeros(4, dtype=int), recall=0.9)
