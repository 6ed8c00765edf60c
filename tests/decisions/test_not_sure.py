import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from benchmark.inference.answers import CONFIDENCE_LEVEL, Answers, choose_cutoff
from benchmark.inference.novelty import fit_detector
from benchmark.metrics.targets import Target


def cutoff(right, accuracy, groups=None):
    """The cutoff for answers that are listed from the most certain to the least."""
    groups = np.arange(len(right)) if groups is None else groups
    return choose_cutoff(np.linspace(1, 0.5, len(right)), np.array(right, bool), groups, accuracy)


def test_a_few_perfect_answers_do_not_support_a_high_accuracy():
    few = cutoff([True] * 100, 0.99)
    assert (few.certainty, few.answered) == (np.inf, 0)
    exact = binomtest(100, 100, alternative="greater").proportion_ci(CONFIDENCE_LEVEL).low
    assert few.best_accuracy == pytest.approx(exact)
    assert cutoff([True] * 229, 0.99).answered == 0
    assert cutoff([True] * 230, 0.99).answered == 1


def test_the_cutoff_stops_before_the_mistakes():
    assert cutoff([True] * 300 + [False] * 100, 0.99).answered == 0.75
    assert cutoff([False] * 400, 0.5).answered == 0


def test_copies_of_an_image_are_not_further_evidence():
    assert cutoff([True] * 1000, 0.99, groups=np.arange(1000) // 10).answered == 0


def test_answers_of_equal_certainty_are_taken_together():
    right = np.arange(600) < 500
    assert choose_cutoff(np.ones(600), right, np.arange(600), 0.95).answered == 0


@pytest.mark.parametrize(("images", "accuracy"), [(60, 0.9), (200, 0.95), (1000, 0.99)])
def test_new_images_seldom_fall_short_of_the_accuracy(images, accuracy):
    random = np.random.default_rng(0)
    new = np.sort(random.beta(3, 0.25, 20_000))[::-1]
    short = answered = 0
    for _ in range(300):
        certainty = random.beta(3, 0.25, images)
        found = choose_cutoff(certainty, random.random(images) < certainty, np.arange(images), accuracy)
        if found.answered:
            answered += 1
            short += new[new >= found.certainty].mean() < accuracy
    assert answered > 200
    assert short <= 0.1 * 300


def test_a_threshold_decides_the_label():
    logits = np.log([[0.7, 0.2, 0.1], [0.9, 0.04, 0.06], [0.4, 0.25, 0.35]])
    answers = Answers.from_logits(Target(positive=(1, 2)), [0.25], logits)
    assert (answers.labels.tolist(), answers.positive.tolist()) == ([1, 0, 2], [True, False, True])
    assert answers.certainty() == pytest.approx([0.3, 0.9, 0.6])
    assert answers.is_right(np.array([2, 1, 0])).tolist() == [True, False, False]


def test_a_multi_label_answer_is_right_only_as_a_whole():
    answers = Answers.from_logits(Target(multi_label=True), [0.2, 0.9], np.zeros((2, 2)))
    assert answers.labels.tolist() == [[True, False]] * 2
    assert answers.certainty() == pytest.approx([0.25, 0.25])
    assert answers.is_right(np.array([[True, False], [True, True]])).tolist() == [True, False]


def test_unfamiliar_embeddings_score_above_one_and_few_familiar_ones_do():
    random = np.random.default_rng(0)
    basis = random.normal(size=(8, 64))

    def familiar(count):
        return random.normal(size=(count, 8)) @ basis + 0.3 * random.normal(size=(count, 64))

    # Each training image comes five times, which must not make new images look far away.
    detector = fit_detector(familiar(300).repeat(5, axis=0), np.arange(1500) // 5)
    usual, odd = detector(familiar(1000)), detector(random.normal(size=(200, 64)))
    assert roc_auc_score([0] * 1000 + [1] * 200, [*usual, *odd]) > 0.99
    assert (usual > 1).mean() < 0.03
    assert (odd > 1).mean() > 0.95


def test_too_few_or_identical_embeddings_are_no_error():
    assert fit_detector(np.ones((10, 4)), None) is None
    assert fit_detector(np.ones((50, 4)), None)(np.ones((1, 4), np.float32)) == [0]
