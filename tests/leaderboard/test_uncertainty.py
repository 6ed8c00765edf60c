import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.stats.influence import Scorer
from benchmark.leaderboard.stats.uncertainty import difference, estimate, holm, ranks
from tests.perf.simulate import World, coverage, separated
from tests.support.records import add_entry, make_test_set

SCORERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": lambda labels, predicted: metrics.f1_score(labels, predicted, average="macro"),
}


def sample_of(images, group=1):
    return Scorer(np.zeros(images, int), np.arange(images) // group, "accuracy")


def right_on_first(images, *counts):
    """One seed for each count, right on that many images."""
    return np.array([np.arange(images) >= count for count in counts], int)


def width(found):
    return np.ptp(found.interval())


@pytest.mark.parametrize("right", [100, 160, 196, 200])
def test_without_seed_noise_the_interval_is_near_wilsons(right):
    expected = stats.binomtest(right, 200).proportion_ci(method="wilson")
    found = estimate(sample_of(200), right_on_first(200, *[right] * 5)).interval()
    assert found == pytest.approx(tuple(expected), abs=0.005)


def test_when_seeds_dominate_the_interval_is_students():
    counts = np.array([60_000, 64_000, 70_000, 72_000, 79_000])
    expected = stats.ttest_1samp(counts / 100_000, 0).confidence_interval()
    found = estimate(sample_of(100_000), right_on_first(100_000, *counts)).interval()
    assert found == pytest.approx(tuple(expected), abs=0.001)


def test_one_seed_assumes_the_minimum_deviation():
    found = estimate(sample_of(10**6), right_on_first(10**6, 700_000))
    assert found.deviation is None
    assert width(found) == pytest.approx(2 * 1.96 * 0.015, rel=0.01)


def test_copies_in_a_group_count_as_one_image():
    alone = estimate(sample_of(50), right_on_first(50, 40))
    copied = estimate(sample_of(500, group=10), right_on_first(500, 400))
    assert copied.interval() == pytest.approx(alone.interval())
    assert width(estimate(sample_of(500), right_on_first(500, 400))) < width(copied) / 2


@pytest.mark.parametrize("metric", SCORERS)
def test_scores_match_scikit_learn_and_errors_match_a_bootstrap(metric):
    random = np.random.default_rng(0)
    labels = random.choice(4, 600, p=[0.55, 0.25, 0.12, 0.08])
    predicted = np.where(random.random(600) < 0.7, labels, random.integers(0, 4, 600))
    found = estimate(Scorer(labels, np.arange(600), metric), predicted[None])
    assert found.score == pytest.approx(SCORERS[metric](labels, predicted))
    resampled = stats.bootstrap(
        (labels, predicted),
        lambda true, said: Scorer(true, np.arange(600), metric).class_shares(said).sum(),
        paired=True,
        vectorized=False,
        n_resamples=2000,
        method="percentile",
        random_state=random,
    )
    assert np.linalg.norm(found.influence) == pytest.approx(resampled.standard_error, rel=0.06)


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (5, 0), (7, 0), (15, 8), (25, 8)])
def test_few_disagreements_are_judged_as_by_mcnemars_exact_test(gained, lost):
    first, second = right_on_first(200, 100 + gained), right_on_first(200, 100)
    second[0, 200 - lost :] = 0
    gap = difference(*(estimate(sample_of(200), each.repeat(5, axis=0)) for each in (first, second)))
    assert gap.value == pytest.approx((gained - lost) / 200)
    assert (gap.p < 0.05) == (stats.binomtest(gained, gained + lost).pvalue < 0.05) == (gap.low > 0)


def test_pairing_separates_models_whose_intervals_overlap():
    better, worse = (estimate(sample_of(500), right_on_first(500, *[n] * 3)) for n in (400, 380))
    assert better.interval()[0] < worse.interval()[1]
    assert ranks([worse, better]) == [2, 1]


def test_rank_counts_the_rows_that_are_significantly_better():
    found = [estimate(sample_of(500), right_on_first(500, n)) for n in (450, 449, 400, 399, 300)]
    assert ranks(found) == [1, 1, 3, 3, 5]


def test_ranks_correct_for_the_number_of_pairs():
    better, worse = (estimate(sample_of(200), right_on_first(200, *[n] * 5)) for n in (107, 100))
    assert ranks([better, worse]) == [1, 2]
    assert ranks([better] + [worse] * 5) == [1] * 6


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.005, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    metric=st.sampled_from(list(SCORERS)),
    images=st.integers(1, 30),
    seeds=st.integers(1, 6),
    groups=st.integers(1, 40),
    skill=st.sampled_from([0, 0.5, 1]),
    seed=st.integers(0, 99),
)
def test_any_test_set_gives_a_sane_interval_and_a_symmetric_test(metric, images, seeds, groups, skill, seed):
    random = np.random.default_rng(seed)
    sample = Scorer(random.integers(0, 4, images), random.integers(0, groups, images), metric)
    right, noise = random.random((2, seeds, images)) < skill, random.integers(0, 5, (2, seeds, images))
    first, second = (estimate(sample, each) for each in np.where(right, sample.labels, noise))
    low, high = first.interval()
    assert 0 <= low <= first.score <= high <= 1
    assert low < high
    there, back = difference(first, second), difference(second, first)
    assert (there.low, there.high, there.p) == pytest.approx((-back.high, -back.low, back.p), abs=1e-5)
    assert ranks([first, first]) == [1, 1]


@pytest.mark.parametrize("seeds", [1, 3, 10])
def test_a_small_simulation_meets_the_targets(seeds):
    covered, relative_width = coverage(World(500, seeds, deviation=0.015), 1500)
    assert covered >= 0.93
    assert relative_width < 1.2
    assert separated(World(3000, seeds, deviation=0.015), [0] * 2, 500) <= 0.06
    assert separated(World(10_000, seeds), [0.07 if seeds == 1 else 0.03, 0], 50) >= 0.8


@pytest.mark.parametrize(("final", "expected"), [({}, [1, 1]), ({"backbone": "frozen"}, [1, 2])])
def test_three_points_with_one_seed_separate_probes_but_not_networks(tmp_path, final, expected):
    tests = make_test_set([5000] * 2)
    for accuracy in (0.83, 0.8):
        add_entry(tmp_path, str(accuracy), accuracy, test_set=tests, seeds=1, final=final)
    assert [row["rank"] for row in load_board([tmp_path]).rows()] == expected
