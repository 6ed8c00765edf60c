"""Runs with no model named, and cross-validation."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmark import load_model, registry
from benchmark.api import DatasetPlugin, Task
from benchmark.execution.allocation import Allocation
from benchmark.jobs.work import Extract, Screen, Train
from benchmark.planning.candidates import gather_offers
from benchmark.planning.features import FeaturePlan
from benchmark.runner.screening_costs import ScreeningCosts

QUICK = {"trials": 2, "seeds": 2}


@pytest.fixture
def run(simulation, two_bits):
    def screen(*candidates, data=None, **more):
        options = QUICK | {key: more.pop(key) for key in ("time", "trials", "seeds") if key in more}
        datasets = [{"plugin": two_bits("TwoBits"), "options": data or {}}]
        suite = {"datasets": datasets, "candidates": [two_bits(name) for name in candidates], **more}
        return simulation("run", suite, **options)

    return screen


def recommended(simulation):
    (row,) = [row for row in simulation.rows().values() if row["recommended"]]
    return row


def predicts_as_recorded(simulation, two_bits, row):
    samples = list(registry.load_plugin("dataset", DatasetPlugin, two_bits("TwoBits"), {}).samples())
    test = [sample for sample in samples if sample.split == "test"]
    found = load_model("TwoBits", results=simulation.results.root).predict([sample.image for sample in test])
    stored = simulation.results.arrays(
        simulation.entry(row["model"]).study, simulation.entry(row["model"]).finals[0], "predictions"
    )
    return np.allclose(
        sorted(each.confidence for each in found), np.sort(stored["probability"][:, 0]), atol=1e-4
    )


def test_backbones_that_each_see_half_the_answer_are_joined(run, simulation, two_bits):
    assert not run("ChannelProbe").failed
    row = recommended(simulation)
    assert (row["model"], sum(row["trials"].values())) == ("red+green", 2)
    assert set(row["best"]) == {"lr", "dropout", "augment"}
    assert row["accuracy"] > 0.85
    assert predicts_as_recorded(simulation, two_bits, row)
    entry = simulation.entry("red+green")
    outcomes = {each.name: each.outcome for each in simulation.results.screening(entry.screening).candidates}
    assert (outcomes["blue"], outcomes["slow"], outcomes["gone"]) == ("dropped", "not tried", "unavailable")
    held_out = simulation.results.arrays(entry.study, entry.finals[0], "held_out")
    assert len(held_out["index"]) == entry.data.train_images + entry.data.validation_images


def test_only_finalists_see_the_test_images(run, simulation):
    run("ChannelProbe")
    extractions = [job.work for job in simulation.jobs if isinstance(job.work, Extract)]
    test = {
        row
        for job in simulation.jobs
        if isinstance(job.work, Train) and job.work.test is not None
        for row in job.work.test
    }
    assert {work.model.options["channel"] for work in extractions if test & set(work.rows)} == {0, 1}
    assert not any(
        test & set(job.work.rows.indices) for job in simulation.jobs if isinstance(job.work, Screen)
    )


def test_an_ensemble_that_wins_becomes_a_row_with_its_true_cost(run, simulation, two_bits):
    run("ChannelNetwork")
    rows, row = simulation.rows(), recommended(simulation)
    assert (row["model"], row["seeds"]) == ("ensemble", 2)
    assert row["accuracy"] > 0.8 > 0.65 > max(rows["red"]["accuracy"], rows["green"]["accuracy"])
    for cost in ("parameters", "flops", "latency_ms", "train_seconds"):
        assert row[cost] == pytest.approx(rows["red"][cost] + rows["green"][cost])
    assert predicts_as_recorded(simulation, two_bits, row)
    before = simulation.results.entries()
    run("ChannelNetwork")
    assert (simulation.jobs, simulation.results.entries()) == ([], before)


def test_a_probe_that_is_far_behind_a_network_is_not_a_finalist(run, simulation):
    run("RedProbeOrTwoChannels")
    assert list(simulation.rows()) == ["both"]
    screened = simulation.results.screening(simulation.entry("both").screening).candidates
    assert {each.name: each.outcome for each in screened} == {"red": "dropped", "both": "finalist"}


def test_a_screening_that_runs_late_gives_up_its_other_candidates_and_scores_a_model(run, simulation):
    simulation.feature_seconds = lambda work: (
        1000 if work.model.options["channel"] else 20 * (len(work.rows) == 64)
    )
    simulation.node = replace(simulation.node, cpus=3)
    assert not run("ChannelProbe", time="45s").failed
    assert simulation.elapsed <= 45
    entry = simulation.entry("red")
    assert entry.status == "done"
    green = next(
        each for each in simulation.results.screening(entry.screening).candidates if each.name == "green"
    )
    assert (green.outcome, green.reason) == ("not tried", "It would not fit in the time.")


def test_a_weaker_network_is_scored_if_no_probe_can_be_finished_in_time(run, simulation, monkeypatch):
    monkeypatch.setattr(FeaturePlan, "seconds_per_image", lambda plan, model: (5, 5))
    simulation.feature_seconds = lambda work: 5 * len(work.rows) * work.exact
    assert not run("RedNetworkOrFullProbe", time="60s").failed
    assert (simulation.entry("red").status, simulation.entry("both").finals) == ("done", [])


def test_on_a_gpu_the_slow_starts_of_small_candidates_do_not_rule_out_a_large_one():
    offers = {
        each.name: each
        for each in gather_offers(Task(classes=5, train_images=1000, image_size=500), True, pytest.fail)
    }
    timed = {offers["speednet@32"]: 5e-4, offers["mobilenet@224"]: 2e-3, offers["dinov2-s@112"]: 1e-4}
    context = SimpleNamespace(allocation=Allocation(workers=4, cpus=2, gpus=0.25, device=None))
    costs = ScreeningCosts(None, context, None, 1, timed)
    assert costs.seconds_per_image(offers["dinov2-l@224"]) == pytest.approx(1e-4 * 530 / 12)


def test_test_labels_change_no_choice(run, simulation):
    choices = []
    for shift in (0, 1):
        ids = run("ChannelNetwork", data={"shift_test_labels": shift}).ids
        entries = [entry for entry in simulation.results.entries() if entry.id in ids]
        finals = [simulation.results.final(entry.study, entry.finals[0]) for entry in entries]
        choices.append(
            sorted(
                (e.model, str(e.best), f.temperature, [m.weight for m in f.members])
                for e, f in zip(entries, finals, strict=True)
            )
        )
    assert choices[0] == choices[1]


def test_a_longer_time_goes_on_from_the_features_that_are_there(run, simulation):
    run("ChannelProbe", time="100s")
    run("ChannelProbe", time="200s")
    assert not any(isinstance(job.work, Extract | Train) for job in simulation.jobs)


def test_with_no_budget_one_is_chosen_and_said_first(simulation, two_bits):
    simulation("tune", two_bits("TwoBits"), candidates=two_bits("ChannelProbe"))
    assert simulation.said[0].startswith("Budget: up to 3.0 min for 240 images on 2 workers")
    assert recommended(simulation)["status"] == "done"


def test_a_bound_that_no_candidate_meets_is_a_failed_row_that_says_so(run, simulation):
    assert run("ChannelNetwork", max_latency="0.00001ms").failed
    assert "No candidate is left" in simulation.entry("auto").error


def test_multi_label_data_goes_through_the_same_steps(run, simulation):
    run("ChannelProbe", data={"multi_label": True})
    row = recommended(simulation)
    assert (row["model"], row["objective"]) == ("red+green", "average_precision")
    assert row["average_precision"] > 0.95
    assert len(simulation.entry("red+green").decision.thresholds) == 2


@pytest.mark.parametrize("model", [None, "ChannelProbe", "ChannelNetwork"])
def test_folds_test_every_image_once_and_deploy_a_model_of_all(simulation, two_bits, model):
    suite = {
        "datasets": [{"plugin": two_bits("TwoBits"), "options": {"official_test": False}}],
        **({"models": [two_bits(model)]} if model else {"candidates": [two_bits("ChannelProbe")]}),
    }
    options = {"folds": 3, "positive": ["b", "d"], "false_alarms": "20%", **QUICK}
    assert not simulation("run", suite, **options).failed
    (row,), (entry,) = simulation.rows().values(), simulation.results.entries()
    assert (row["status"], row["folds"], row["test_images"], row["train_images"], row["seeds"]) == (
        "done",
        3,
        240,
        240,
        2,
    )
    assert row["accuracy"] > (0.4 if model else 0.85)
    assert (row["auc"] > 0.95, len(entry.decision.fold_thresholds)) == (True, 3)
    test_set = simulation.results.test_set(entry.test_set)
    assert len(set(zip(test_set.groups, test_set.folds, strict=True))) == 80
    for work in [job.work for job in simulation.jobs if isinstance(job.work, Train)]:
        seen = np.concatenate([work.train.indices, *([work.validation.indices] if work.validation else [])])
        assert len(seen) == 240 or len(set(np.array(test_set.folds)[seen])) == 2
    plain = [
        job.work for job in simulation.jobs if isinstance(job.work, Extract) and job.work.view_seed is None
    ]
    assert sum(len(work.rows) for work in plain if work.model.options["channel"] == 0) == 240 * (
        model != "ChannelNetwork"
    )
    assert load_model("TwoBits", results=simulation.results.root).classes == list("abcd")
    simulation("run", suite, **options)
    assert not any(isinstance(job.work, Train) for job in simulation.jobs)


@pytest.mark.parametrize("size", [8, 32, 93, 500])
def test_the_built_in_candidates_resolve_and_see_the_whole_picture_unless_they_say_so(size):
    task = Task(classes=5, train_images=1000, image_size=size)
    on_cpu, on_gpu = (gather_offers(task, gpu, pytest.fail) for gpu in (False, True))
    assert len({offer.name for offer in on_gpu}) == len(on_gpu) > len(on_cpu)
    assert {offer.is_probe for offer in on_cpu} == {True, False}
    assert all(bool(offer.model.recipe.crop) == ("cropped" in offer.name) for offer in on_gpu)
    assert any(not offer.model.plugin.pending_download() and not offer.is_probe for offer in on_cpu)
