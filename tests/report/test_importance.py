import pytest

from benchmark.search.importance import importance
from benchmark.store.results import Results
from tests.support.records import add_entry


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    results = Results(tmp_path_factory.mktemp("results"))
    entry = add_entry(results.root, trials=50)
    return results.study(entry.study), results.trials(entry.study)


def test_the_setting_that_decides_the_score_comes_first(search):
    found = importance(*search)
    assert found.shares["lr"] > 0.6
    assert sum(found.shares.values()) == pytest.approx(1)
    assert (found.trials, found.epochs) == (30, 4)


def test_too_few_trials_or_equal_scores_give_no_importance(search):
    study, trials = search
    assert importance(study, trials[:5]) is None
    assert (
        importance(study, [t.model_copy(update={"trainings": trials[0].trainings}) for t in trials]) is None
    )


def test_odd_spaces_and_a_default_outside_the_space(search):
    study, trials = search
    odd = {"widths": {"choices": ["wide", None]}, "fixed": {"low": 1, "high": 1, "log": False}}
    study = study.model_copy(update={"space": study.space | odd})
    for trial in (trials := [trial.model_copy(deep=True) for trial in trials]):
        trial.settings.update(widths="wide" if trial.number % 3 else None, fixed=1)
    trials[0].settings["lr"] = 5.0
    found = importance(study, trials)
    assert (set(found.shares), found.trials) == ({"lr", "dropout", "optimizer", "widths"}, 29)
