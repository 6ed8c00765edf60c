from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.trial import TrialState

from benchmark.search import race, studies
from benchmark.search.halving import Halving
from benchmark.search.state import REMEMBERED_TRIALS, SearchState
from benchmark.search.studies import as_optuna_trials, suggest_settings
from benchmark.store.records import Scores, Study, Trial
from tests.support.records import make_training

HALVING = Halving(epochs=30, steps=600, objective="accuracy", prune=True)
STUDY = Study.model_construct(
    space={"x": {"low": 0.0, "high": 1.0}},
    recipe={"epochs": 30},
    objective="accuracy",
    seed=0,
    rate_factors={},
)


def trained(trial, epochs, accuracy):
    scores = Scores.model_construct(accuracy=accuracy, log_loss=1)
    run = make_training(1).model_copy(update={"epochs": epochs, "validation": scores})
    return trial.model_copy(update={"trainings": [*trial.trainings, run]})


def search(count, trials=None, halving=HALVING):
    """Carry a search out, with a score that is a scrambling of the trial's number."""
    trials, spent = trials or {}, Counter()
    while due := next(halving.due(trials, count), None):
        number, epochs = due
        trials[number] = trained(
            trials.get(number, Trial(number=number, settings={})), epochs, number * 37 % 101
        )
        spent[epochs] += 1
    return trials, spent


@pytest.mark.parametrize(("count", "lengths"), [(20, {3: 19, 9: 3, 30: 2}), (50, {3: 49, 9: 8, 30: 4})])
def test_a_search_spends_under_a_quarter_of_the_unpruned_epochs(count, lengths):
    spent = search(count)[1]
    assert spent == lengths
    assert sum(epochs * times for epochs, times in spent.items()) <= count * 30 / 4


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 40), st.integers(0, 30), st.integers(10, 1000), st.booleans())
def test_the_best_trial_wins_and_more_trials_repeat_nothing(count, more, steps, prune):
    halving = Halving(epochs=30, steps=steps, objective="accuracy", prune=prune)
    planned = Counter()
    for epochs, times in halving.outstanding(list(halving.due({}, count)), count):
        planned[epochs] += times
    trials, spent = search(count, halving=halving)
    assert spent == +planned
    trials, _ = search(count + more, trials, halving)
    assert sorted(trials) == list(range(count + more))
    assert all(len({run.epochs for run in t.trainings}) == len(t.trainings) for t in trials.values())
    assert halving.winner(trials).number == max(trials, key=lambda number: number * 37 % 101)
    assert sum(vars(halving.counts(trials.values())).values()) == count + more


def test_only_a_full_length_trial_can_win():
    trials = {
        0: trained(Trial(number=0, settings={}), 30, 0.5),
        1: trained(Trial(number=1, settings={}), 3, 0.9),
    }
    assert HALVING.winner(trials).number == 0


def test_optuna_learns_what_was_pruned_and_what_diverged():
    blank = Trial(number=0, settings={"x": 0.5})
    trials = [
        trained(blank, 30, 0.8),
        trained(blank, 3, 0.6),
        blank.model_copy(update={"error": "nan"}),
        blank,
    ]
    assert [(each.state, each.intermediate_values) for each in as_optuna_trials(STUDY, trials)] == [
        (TrialState.COMPLETE, {1000: 0.8}),
        (TrialState.PRUNED, {100: 0.6}),
        (TrialState.PRUNED, {0: 0}),
        (TrialState.RUNNING, {}),
    ]


def test_the_search_leaves_a_region_that_diverges():
    trials = []
    for number in range(40):
        trial = Trial(number=number, settings=suggest_settings(STUDY, trials, number))
        x = trial.settings["x"]
        trials.append(
            trial.model_copy(update={"error": "nan"}) if x > 0.4 else trained(trial, 3, 1 - abs(x - 0.2))
        )
    assert sum(bool(trial.error) for trial in trials[20:]) <= 5


def test_a_long_search_does_a_bounded_amount_of_work_for_each_trial(monkeypatch):
    shown, awaits, calls = [], Halving.awaits, Counter()

    def suggest(study, trials, number, tried):
        shown.append(len(list(trials)))
        return {"x": number}

    def counted(trial, epochs):
        calls["awaits"] += 1
        return awaits(trial, epochs)

    monkeypatch.setattr(studies, "suggest_settings", suggest)
    monkeypatch.setattr(Halving, "awaits", staticmethod(counted))
    state = SearchState(STUDY, HALVING, [])
    while due := next(iter(state.due(2000)), None):
        state.record(trained(state.trial(due[0], {"x": 0}), due[1], due[0] * 37 % 2003))
    assert calls["awaits"] < 30 * 2000
    assert max(shown) <= 3 * REMEMBERED_TRIALS
    assert state.winner == HALVING.winner(state.trials)
    assert state.winner.number == max(range(2000), key=lambda number: number * 37 % 2003)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(1, 100), min_size=1, max_size=5),
    st.integers(0, 300),
    st.randoms(use_true_random=False),
)
def test_a_race_keeps_to_its_budget_or_takes_the_cheapest(prices, budget, random):
    costs = {str(at): price for at, price in enumerate(prices)}
    scores = {
        each: race.Score(0.5, random.randint(10, 99)) for each in race.affordable_combinations(costs, budget)
    }
    best = race.by_gain_for_cost(scores, costs, budget)[0]
    fitting = [each for each in scores if race.cost_of(each, costs) <= budget]
    assert race.cost_of(best, costs) <= max(budget, min(prices))
    assert scores[best].loss <= 1.05 * min((scores[each].loss for each in fitting), default=99)
