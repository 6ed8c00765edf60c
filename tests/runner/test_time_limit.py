"""Keeping to `--time`, on a pretend clock."""

from dataclasses import replace

import pytest

from benchmark.execution.allocation import Allocation
from benchmark.jobs.work import TimeModel, Train
from benchmark.planning.budgets import default_seconds
from benchmark.runner.estimate import Load, wall_seconds

LONG = {"recipe": {"epochs": 30}}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("900s", (20, 3, True, 30)),
        ("80s", ("fewer", 3, True, 30)),
        ("40s", (0, 1, True, 30)),
        ("10s", (0, 1, False, "fewer")),
    ],
)
def test_a_limit_cuts_trials_then_seeds_then_refitting_then_epochs(simulation, limit, expected):
    simulation.step_seconds = 0.1
    assert not simulation.suite(LONG, time=limit).failed
    entry = simulation.entry()
    trials, epochs = entry.budget.trials, entry.budget.epochs
    found = (
        "fewer" if 0 < trials < 20 else trials,
        entry.budget.seeds,
        entry.budget.refit,
        "fewer" if epochs < 30 else 30,
    )
    assert (entry.status, found) == ("done", expected)
    assert entry.validation.accuracy > 0.4
    assert simulation.elapsed <= int(limit[:-1])


def test_the_costliest_entry_is_cut_first(simulation):
    simulation.step_seconds = 0.05
    simulation.suite({"name": "cheap"}, {"name": "dear", "recipe": {"epochs": 100}}, time="90s")
    assert simulation.entry("cheap").budget.trials == 20
    assert simulation.entry("dear").budget.trials == 0


@pytest.mark.parametrize("trials", [200, 0])
@pytest.mark.parametrize("moment", [60, 120, 200])
def test_a_machine_that_slows_to_half_speed_still_gives_a_score_in_time(simulation, trials, moment):
    simulation.step_seconds = 0.15 if trials else 1.5
    simulation.slowdown = lambda elapsed: 1 if elapsed < moment else 2
    summary = simulation.suite(LONG, trials=trials, time="4m")
    assert not summary.failed
    assert simulation.rows()["tiny"]["accuracy"] > 0.4
    assert summary.ids == [simulation.entry().id]
    assert simulation.elapsed <= 1.06 * 240


def test_a_limit_of_few_steps_still_has_a_fallback(simulation):
    simulation.step_seconds = 0.2
    simulation.slowdown = lambda elapsed: 1 if elapsed < 7 else 4
    assert not simulation.suite(LONG, time="12s").failed
    assert simulation.rows()["tiny"]["accuracy"] > 0.3


def test_a_timed_run_has_a_model_to_serve_early_and_then_improves_it(simulation):
    simulation.step_seconds = 0.15
    simulation.interrupts = lambda job: simulation.elapsed > 80
    with pytest.raises(KeyboardInterrupt):
        simulation.suite(LONG, trials=200, time="4m")
    early = simulation.entry()
    assert (early.status, early.budget.trials, len(early.finals)) == ("done", 0, 1)
    simulation.interrupts = lambda job: False
    simulation.suite(LONG, trials=200, time="4m")
    assert simulation.entry().status == "done"
    assert simulation.entry().trials.complete > 1


def test_the_same_command_resumes_its_fitted_plan(simulation):
    simulation.step_seconds = 0.1
    simulation.suite(LONG, time="14s")
    first = simulation.entry()
    simulation.suite(LONG, time="14s")
    assert (simulation.jobs, simulation.entry()) == ([], first)


def test_a_run_whose_start_uses_up_the_time_fails_and_a_rerun_goes_on(simulation):
    simulation.step_seconds, simulation.startup_seconds = 2, 29
    assert simulation.suite(LONG, time="30s").failed
    assert "No model was scored within 30 s" in simulation.said[-1]
    simulation.step_seconds, simulation.startup_seconds = 0.1, 0
    assert not simulation.suite(LONG, time="30s").failed
    assert (simulation.entry().status, simulation.entry().budget.epochs) == ("done", 30)


def test_a_limit_shorter_than_the_start_still_saves_some_work(simulation, two_bits):
    simulation.startup_seconds = 6
    simulation("tune", two_bits("TwoBits"), models=two_bits("ChannelProbe"), time="5s")
    first = {job.key for job in simulation.jobs}
    simulation("tune", two_bits("TwoBits"), models=two_bits("ChannelProbe"), time="5s")
    assert first
    assert simulation.jobs
    assert not first & {job.key for job in simulation.jobs}


def test_the_pool_shrinks_when_fewer_trainings_fit_on_a_card(simulation):
    simulation.node, simulation.memory = replace(simulation.node, cpus=8, gpus=1), 0.3
    simulation.suite(trials=3, seeds=1)
    assert [(each.workers, each.gpus) for each in simulation.allocations] == [(4, 0.25), (2, 0.5)]
    assert simulation.entry().status == "done"


def test_a_dry_run_trains_nothing_and_writes_nothing(simulation, two_bits):
    summary = simulation("tune", two_bits("TwoBits"), models=two_bits("ChannelNetwork"), dry_run=True)
    assert (summary.ids, simulation.results.root.exists()) == ([], False)
    assert not any(isinstance(job.work, Train) for job in simulation.jobs)


def test_the_default_budget_follows_the_data_and_the_hardware():
    two_cores = Allocation(workers=2, cpus=1, gpus=0, device=None)
    assert 240 < 1.05 * default_seconds(2_000, two_cores) <= 300
    assert 1500 < 1.05 * default_seconds(60_000, two_cores) <= 1800
    assert default_seconds(60_000, replace(two_cores, workers=8, cpus=2)) < 1200


def test_features_that_several_entries_need_are_counted_once():
    load = Load(total=11, fixed=10, features={"chunk": 10})
    assert wall_seconds([load, load], Allocation(workers=1, cpus=1, gpus=0, device=None)) == 12


def test_a_fallback_shows_its_progress_under_its_entry(simulation, monkeypatch):
    simulation.step_seconds, shown = 0.15, []
    monkeypatch.setattr(simulation, "update", lambda standings, left: shown.extend(standings))
    simulation.interrupts = lambda job: job.trial is None and job.title == "final 1"
    with pytest.raises(KeyboardInterrupt):
        simulation.suite(LONG, trials=200, time="4m", workers=1)
    assert {standing.label for standing in shown if "final 1" in standing.doing} == {"Blobs/tiny"}


def test_seeds_that_have_trained_are_not_cut_from_the_plan(simulation, monkeypatch):
    simulation.interrupts = lambda job: isinstance(job.work, TimeModel)
    with pytest.raises(KeyboardInterrupt):
        simulation.suite(trials=0, seeds=3)
    simulation.interrupts, plans = lambda job: False, []
    monkeypatch.setattr(simulation, "planned", lambda standings, *more: plans.extend(standings))
    simulation.step_seconds = 1
    simulation.suite(trials=0, seeds=4, time="1s", workers=1)
    assert [standing.budget.seeds for standing in plans] == [3]


def test_a_short_stall_does_not_shorten_an_entry_that_is_still_waiting(simulation):
    simulation.step_seconds = 0.5
    models = [{"name": name, "recipe": {"epochs": epochs}} for name, epochs in (("a", 32), ("b", 30))]
    simulation.slowdown = lambda elapsed: 30 if 60 < elapsed < 90 else 1
    simulation.suite(*models, trials=0, seeds=1, refit=False, time="300s", workers=1)
    assert [(simulation.entry(name).status, simulation.entry(name).budget.epochs) for name in "ab"] == [
        ("done", 32),
        ("done", 30),
    ]


def test_the_time_left_that_is_shown_never_runs_past_the_limit(simulation, monkeypatch):
    simulation.step_seconds, ends = 20, []
    monkeypatch.setattr(simulation, "update", lambda _, left: ends.append(simulation.elapsed + left))
    simulation.suite(LONG, time="60s")
    assert 60 < max(ends) < 64
