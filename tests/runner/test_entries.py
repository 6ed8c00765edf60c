"""What a run records for the models that it is given."""

import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmark import load_model
from benchmark.errors import BenchError
from benchmark.jobs.job import JobResult
from benchmark.jobs.work import Extract, TimeModel, Train
from benchmark.leaderboard.lookup import find_entry
from benchmark.metrics.targets import Target
from tests.support.command import BLOBS, PLUGINS, TINY, Bench

ONLY = {"lr": None, "dropout": None, "augment": None}


@pytest.mark.parametrize("budget", [{"trials": 0}, {"trials": 0, "refit": False}, {"trials": 3}])
def test_confidence_is_calibrated_with_or_without_a_search(simulation, budget):
    data = {"plugin": BLOBS, "options": {"images": 5000}}
    recipe = {"label_smoothing": 0.5, "epochs": 2, "batch_size": 100}
    simulation.suite({"recipe": recipe}, datasets=[data], budget={"seeds": 1, **budget})
    (final,), entry = simulation.finals(), simulation.entry()
    logits = simulation.results.arrays(entry.study, final.key, "predictions")["logits"]
    labels = np.array(simulation.results.test_set(entry.test_set).labels)
    assert Target().score(logits * final.temperature, labels).calibration_error > 0.2
    assert final.test.calibration_error < 0.05
    assert final.train_images == (entry.data.train_images if "refit" in budget else 4000)


def test_an_entry_with_no_search_is_deployed_if_it_is_far_better(simulation):
    poor = {"name": "poor", "recipe": {"lr": 1e-7}, "budget": {"trials": 2}}
    simulation.suite(poor, {"name": "good", "budget": {"trials": 0}}, seeds=1)
    assert find_entry(simulation.results, "Blobs").model == "good"
    assert simulation.entry("good").trials.complete == 0


def test_a_probe_costs_its_features_whether_or_not_they_were_cached(simulation, two_bits):
    seconds = []
    for seed in (0, 1):
        options = {"recipe": {"options.delay": 0.1}, "trials": 6, "seeds": 1, "seed": seed, "epochs": 40}
        simulation("tune", two_bits("TwoBits"), models=two_bits("ChannelProbe"), **options)
        (row,) = simulation.rows().values()
        seconds.append(row["train_seconds"])
        assert row["trials"] == {"complete": 6, "pruned": 0, "failed": 0}
    assert not any(isinstance(job.work, Extract) for job in simulation.jobs)
    assert min(seconds) > 0.4


def test_latency_is_timed_alone_on_one_thread_after_the_trainings(simulation):
    simulation.suite(trials=2, seeds=2)
    last = simulation.jobs[-1]
    assert (type(last.work), last.exclusive, last.threads) == (TimeModel, True, 1)
    assert len({(final.cost.latency_ms, final.cost.latency_threads) for final in simulation.finals()}) == 1


def test_no_job_is_given_a_test_label(simulation):
    simulation.suite(trials=2, seeds=1)
    fits = [job.work for job in simulation.jobs if isinstance(job.work, Train)]
    labelled = np.concatenate([rows.indices for fit in fits for rows in (fit.train, fit.validation) if rows])
    assert len(set(labelled)) == 120
    assert not set(labelled) & set(fits[-1].test)


def test_a_finished_model_serves_until_its_successor_is_done(simulation):
    simulation.suite(trials=0, seeds=1)
    finished = simulation.entry()
    simulation.interrupts = lambda job: job.trial and job.trial.number == 2
    with pytest.raises(KeyboardInterrupt):
        simulation.suite(trials=5, seeds=1, epochs=9)
    assert load_model("Blobs", results=simulation.results.root).entry == finished
    simulation.interrupts = lambda job: False
    simulation.suite(trials=5, seeds=1, epochs=9)
    assert load_model("Blobs", results=simulation.results.root).entry.budget.epochs == 9
    assert [entry.status for entry in simulation.results.entries()] == ["done", "done"]


def test_a_stalled_trial_is_tried_again_on_a_rerun_and_a_faulty_one_is_not(simulation):
    faults = {1: JobResult(error="It stalled.", transient=True), 2: JobResult(error="It raised.")}
    simulation.replaces = lambda job: job.trial and faults.get(job.trial.number)
    simulation.suite(trials=3, seeds=1)
    settings = [trial.settings for trial in simulation.trials()]
    assert simulation.rows()["tiny"]["trials"]["failed"] == 2
    faults.clear()
    simulation.suite(trials=3, seeds=1)
    assert [(trial.settings, trial.error) for trial in simulation.trials()] == list(
        zip(settings, [None, None, "It raised."], strict=True)
    )


def test_one_invalid_combination_is_one_failed_trial(simulation):
    search = ONLY | {"schedule.name": ["cosine", "one_cycle"], "schedule.warmup": {"choices": [0.1, 0.8]}}
    for _ in range(2):
        assert not simulation.suite(
            {"recipe": {"schedule": {"warmup": 0.1}}, "search": search}, seeds=1
        ).failed
        assert simulation.entry().trials.model_dump() == {"complete": 3, "pruned": 0, "failed": 1}


def test_a_plugins_error_names_its_file_and_line_and_keeps_its_traceback(simulation):
    assert simulation.suite({"options": {"fault": "raise"}}, trials=1).failed
    line = 1 + PLUGINS.read_text().splitlines().index('                raise ValueError("[bold]no good")')
    assert simulation.entry().error == f"ValueError: [bold]no good (plugins.py, line {line})"
    assert "in strike" in simulation.trials()[0].traceback


def test_moving_a_plugin_and_its_neighbour_repeats_no_work(simulation, tmp_path):
    (first := tmp_path / "first").mkdir()
    shutil.copy(PLUGINS, first / "tiny_base.py")
    (first / "mine.py").write_text("import tiny_base\nclass Mine(tiny_base.Tiny): pass\n")
    simulation("tune", BLOBS, models=str(first / "mine.py"), trials=2, seeds=1)
    moved = first.rename(tmp_path / "moved")
    simulation("tune", BLOBS, models=str(moved / "mine.py"), trials=2, seeds=1)
    assert simulation.jobs == []
    assert load_model("Blobs", results=simulation.results.root).classes == ["a", "b", "c"]
    (moved / "tiny_base.py").write_text(PLUGINS.read_text().replace("lr=0.01", "lr=0.02"))
    simulation("tune", BLOBS, models=str(moved / "mine.py"), trials=2, seeds=1)
    assert simulation.trials("mine.py")[0].settings["lr"] == 0.02


def test_datasets_with_one_name_are_each_a_dataset_of_their_own(simulation, tmp_path):
    for site in ("siteA", "siteB"):
        (tmp_path / site).mkdir()
        shutil.copy(PLUGINS, tmp_path / site / "images.py")
    other = {"plugin": "siteB/images.py:Blobs", "options": {"images": 90}}
    simulation.suite(datasets=["siteA/images.py:Blobs", "siteB/images.py:Blobs", other], trials=0, seeds=1)
    found = {entry.dataset: entry.data.test_images for entry in simulation.results.current_entries()}
    assert found == {"siteA/Blobs": 30, "siteB/Blobs": 30, "siteB/Blobs[90]": 18}


def test_each_optimiser_is_searched_at_rates_that_suit_it(simulation):
    search = {"dropout": None, "augment": None, "optimiser": ["muon", "adamw"]}
    simulation.suite(
        {"plugin": "speednet", "search": search, "options": {"widths": [16, 16, 16]}},
        trials=8,
        seeds=0,
        epochs=0.2,
    )
    rates = {
        name: [t.settings["lr"] for t in simulation.trials() if t.settings["optimiser"] == name]
        for name in search["optimiser"]
    }
    assert max(rates["adamw"]) < 0.003 < 0.03 < min(rates["muon"])


def test_a_search_that_would_drop_the_recipes_albumentations_is_refused(simulation):
    with pytest.raises(BenchError, match="albumentations"):
        simulation.suite({"plugin": "resnet10-cifar", "search": {"policy.rotate": {"low": 0, "high": 20}}})


def test_variants_stand_side_by_side(simulation):
    for recipe in ({}, {"size": 6}):
        simulation("tune", BLOBS, models=TINY, trials=0, seeds=1, recipe=recipe)
    assert [entry.variant for entry in simulation.results.current_entries()] == [{}, {"size": 6}]


def test_a_rows_repeat_command_gives_that_row_and_no_other(simulation, tmp_path):
    simulation.step_seconds = 0.3
    datasets = [BLOBS, {"plugin": BLOBS, "name": "fewer", "options": {"images": 90}}]
    simulation.suite({"recipe": {"epochs": 30}}, {"name": "other"}, datasets=datasets, time="50s")
    entry = next(
        each
        for each in simulation.results.current_entries()
        if (each.dataset, each.model) == ("fewer", "tiny")
    )
    assert entry.budget.trials < 20
    bench = Bench(tmp_path / "again")
    bench(*shlex.split(entry.repeat)[1:], "--workers", 1)
    (again,) = bench.results.entries()
    assert (again.id, again.budget, again.finals) == (entry.id, entry.budget, entry.finals)
    final = bench.results.final(again.study, again.finals[0])
    assert final.test.accuracy == simulation.results.final(entry.study, entry.finals[0]).test.accuracy
    assert (final.cost.latency_runtime, final.cost.latency_threads) == ("onnxruntime", 1)


def test_thresholds_come_from_held_out_images_and_changing_them_trains_nothing(simulation):
    data, thresholds = {"plugin": BLOBS, "options": {"images": 3000}}, []
    for recall in ("80%", "97%"):
        simulation.suite(
            {"recipe": {"epochs": 1}}, datasets=[data], positive="a", recall=recall, trials=0, seeds=1
        )
        thresholds += simulation.entry().decision.thresholds
        assert simulation.rows()["tiny"]["sensitivity"] > int(recall[:-1]) / 100 - 0.06
    assert simulation.jobs == []
    assert thresholds[1] < thresholds[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "A"}, "Did you mean 'a'"),
        ({"positive": ["a", "b", "c"]}, "names every class"),
        ({"recall": "95%"}, "needs --positive"),
        ({"positive": "a", "recall": "95"}, "like 95% or 0.95"),
        ({"positive": "a", "recall": 0.9, "false_alarms": 0.1}, "Give one of them"),
        ({"max_latency": "5"}, "like 5ms"),
        ({"folds": 3, "seeds": 0}, "--seeds 1"),
        ({"fold": 3}, "Did you mean 'folds'"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(simulation, options, message):
    with pytest.raises(BenchError, match=message):
        simulation("tune", BLOBS, models=TINY, **options)
    assert not simulation.results.root.exists()


def test_planning_a_run_imports_no_torch():
    code = "import sys, benchmark.runner.run; print({'torch', 'optuna', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
