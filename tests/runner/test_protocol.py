"""The evaluation protocol."""

import json

import pytest

from benchmark.jobs.work import Train
from tests.support.command import BLOBS, Bench

BUDGET = {"trials": 5, "seeds": 2, "epochs": 30}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("first"))
    bench.output = bench(*bench.suite(budget=BUDGET), "--workers", 1, "--seed", 5)
    return bench


def history(bench):
    return [(trial.settings, [run.validation for run in trial.trainings]) for trial in bench.trials()]


def weights(bench):
    return [path.read_bytes() for path in bench.files("studies/*/finals/*.weights.safetensors")]


def test_a_run_ends_on_a_leaderboard_with_none_of_rays_chatter(first):
    row = first.rows()["tiny"]
    assert (row["status"], row["rank"], row["seeds"], row["track"]) == ("done", 1, 2, "scratch")
    assert row["trials"] == {"complete": 2, "pruned": 3, "failed": 0}
    assert row["ci_low"] < row["accuracy"] < row["ci_high"]
    assert row["accuracy"] > 0.5
    assert (row["train_images"], row["test_images"], row["top3"]) == (120, 30, None)
    assert set(row["best"]) == {"lr", "dropout", "augment"}
    assert "tiny" in first.output.stdout
    assert "Estimated time" in first.output.stderr
    assert not any(
        word in first.output.stdout + first.output.stderr for word in ("Ray", "ray", "Tune", "WARN")
    )
    assert json.loads((first.results.root / "leaderboard.json").read_text())[0]["id"] == row["id"]


def test_the_first_trial_is_the_recipe_in_full(first):
    trial = first.trials()[0]
    assert trial.settings == {"lr": 0.01, "dropout": 0.1, "augment": 0.5}
    assert [run.epochs for run in trial.trainings] == [30]


def test_finals_take_back_validation_on_fresh_seeds_and_only_the_first_keeps_weights(first):
    entry = first.entry()
    finals = [first.results.final(entry.study, key) for key in entry.finals]
    assert [final.training.validation for final in finals] == [None, None]
    assert len({first.trials()[0].trainings[0].seed, *(final.training.seed for final in finals)}) == 3
    assert len(weights(first)) == 1
    assert {path.suffix for path in first.files("studies/**/*.*")} == {".json", ".safetensors"}


def test_one_worker_and_one_seed_repeat_exactly(first, tmp_path):
    again = Bench(tmp_path)
    again(*again.suite(budget=BUDGET), "--workers", 1, "--seed", 5)
    assert history(again) == history(first)
    assert again.rows()["tiny"]["accuracy"] == first.rows()["tiny"]["accuracy"]


def test_test_labels_change_nothing_but_the_score(first, tmp_path):
    permuted = Bench(tmp_path)
    datasets = [{"plugin": BLOBS, "options": {"shift_test_labels": 1}}]
    permuted(*permuted.suite(budget=BUDGET, datasets=datasets), "--workers", 1, "--seed", 5)
    assert history(permuted) == history(first)
    assert permuted.entry().best == first.entry().best
    assert weights(permuted) == weights(first)
    assert permuted.rows()["tiny"]["accuracy"] < 0.3


def test_a_rerun_with_nothing_to_do_does_not_start_ray(first):
    stored = {path: path.read_bytes() for path in first.files("entries/*")}
    process = first.start(*first.suite(budget=BUDGET), "--seed", 5)
    while process.poll() is None:
        assert len(first.processes()) <= 1, "Ray started"
    assert "Nothing is left to run" in process.communicate()[1]
    assert {path: path.read_bytes() for path in first.files("entries/*")} == stored


def test_a_rerun_does_only_what_is_missing(simulation):
    def trained():
        return sorted(
            (job.work.model.recipe.batch_size, job.title.partition(" (")[0])
            for job in simulation.jobs
            if isinstance(job.work, Train)
        )

    simulation.suite(trials=3, seeds=0)
    assert (simulation.entry().status, simulation.entry().test_set) == ("searched", None)
    before = simulation.trials()

    twins = ({}, {"name": "twin"}, {"name": "other", "recipe": {"batch_size": 8}})
    simulation.suite(*twins, trials=5, seeds=1)
    assert simulation.trials()[:3] == before
    assert len({json.dumps(trial.settings) for trial in simulation.trials()}) == 5
    assert [title for batch, title in trained() if batch == 16] == ["final 1", "trial 3", "trial 4"]
    assert simulation.entry("twin").finals == simulation.entry().finals != []

    simulation.results.trial_path(simulation.entry().study, 0).write_text('{"numb')
    simulation.suite(*twins, trials=5, seeds=2)
    assert "00000.json is damaged" in simulation.said[0]
    assert trained() == [(8, "final 2"), (16, "final 2"), (16, "trial 0")]
    assert [len(simulation.entry(name).finals) for name in ("tiny", "twin", "other")] == [2, 2, 2]


def test_a_space_of_few_points_is_searched_once_each(simulation):
    simulation.suite(
        search={"lr": None, "dropout": None, "augment": None, "optimiser": ["sgd", "adam", "adamw"]}, seeds=0
    )
    assert sorted(trial.settings["optimiser"] for trial in simulation.trials()) == ["adam", "adamw", "sgd"]


def test_a_dry_run_prints_a_long_plan_with_advice(tmp_path):
    bench = Bench(tmp_path)
    slow = {"options": {"delay": 0.05}, "recipe": {"epochs": 1000}}
    assert "--time" in bench(*bench.suite(slow), "--dry-run", "--trials", 500).stdout
    assert not bench.results.root.exists()
