import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark.api import Phase
from benchmark.training.fast_inference import LinearAsConvolution
from benchmark.training.monitor import Unwatched
from benchmark.training.optim.muon import orthogonalised
from tests.support.jobs import carry_out, fitter_for, job_for, make_job


@pytest.mark.parametrize("optimiser", ["sgd", "adam", "adamw", "muon"])
def test_every_optimiser_trains_one_network(tmp_path, optimiser):
    recipe = {"optimiser": optimiser, "epochs": 6, "batch_size": 16, "clip": 1, "stopping": None}
    training = carry_out(*make_job(tmp_path, "small-cnn", recipe=recipe)).training
    assert training.validation.accuracy > 0.9


class Snapshots(Unwatched):
    def __init__(self):
        self.kept = []

    def wants_snapshot(self):
        return True

    def keep(self, snapshot):
        self.kept.append(snapshot)


@pytest.mark.parametrize("model", ["small-cnn", "speednet"])
def test_a_training_resumed_from_a_snapshot_ends_exactly_as_the_whole_one(tmp_path, model):
    job, files = make_job(tmp_path, model, recipe={"epochs": 4, "dropout": 0.3}, kind="final", deploy=True)
    monitor, later = Snapshots(), Snapshots()
    whole = carry_out(job, files, monitor=monitor)
    (tmp_path / "snapshot").write_bytes(monitor.kept[1])
    resumed = carry_out(job, files | {"snapshot": tmp_path / "snapshot"}, monitor=later)
    assert len(later.kept) == len(monitor.kept) - 2
    assert (resumed.training.curve, resumed.weights) == (whole.training.curve, whole.weights)


def test_micro_batches_give_the_gradient_of_the_whole_batch(tmp_path):
    job, files = make_job(tmp_path, recipe={"dropout": 0})
    gradients = []
    for micro_batch in (None, 5):
        loop = fitter_for(job, files, micro_batch=micro_batch).make_loop()
        rows = torch.arange(16)
        loop.stepper.accumulate(
            loop.train.loader.eval_batch(rows, 8), loop.train.labels[rows], Phase(length=1, mixup=1)
        )
        gradients.append(loop.stepper.parameters[0].grad)
    assert torch.allclose(*gradients, atol=1e-6)


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    labels = np.random.default_rng(0).integers(0, 30, 96)  # Mostly noise, so validation soon gets worse.
    recipe = {"epochs": 50, "lr": 0.02, "schedule": "constant", "augment": 0, "stopping": {"patience": 3}}
    job, _ = make_job(tmp_path, recipe=recipe, labels=labels, kind="final")
    outcome = carry_out(*job_for(replace(job.work, test=job.work.validation.indices)))
    best = min(outcome.training.curve, key=lambda point: point.validation_loss)
    assert outcome.training.curve[-1].epoch == best.epoch + 3 == outcome.training.kept_epoch + 3
    assert job.work.target.losses(outcome.test, labels).mean() == pytest.approx(
        best.validation_loss, abs=1e-4
    )


def test_phases_change_size_and_dropout_within_an_epoch(tmp_path):
    phases = [{"length": 1, "size": 8, "dropout": 0.4, "cutmix": 1}, {"length": 2, "mixup": 0.2}]
    job, files = make_job(tmp_path, "small-cnn", recipe={"epochs": 1, "phases": phases}, side=16)
    curve = carry_out(job, files).training.curve
    assert [(point.epoch, point.size, point.dropout) for point in curve] == [(0.3333, 8, 0.4), (1, 16, 0.5)]


def test_balanced_sampling_shows_a_rare_class_as_often_as_a_common_one(tmp_path):
    job, files = make_job(tmp_path, recipe={"balanced_sampling": True}, labels=[0] * 950 + [1] * 50)
    loop = fitter_for(job, files).make_loop()
    assert loop.train.labels[loop._order(0)].float().mean() == pytest.approx(0.5, abs=0.05)


def test_a_last_batch_of_one_trains_and_no_image_goes_unscored(tmp_path):
    job, files = make_job(
        tmp_path, "speednet", recipe={"epochs": 1, "batch_size": 16}, labels=np.arange(33) % 2, kind="final"
    )
    assert carry_out(job, files).test.shape == (33, 2)


def test_cost_counts_the_forward_pass_and_the_whole_training(tmp_path):
    cost = carry_out(*make_job(tmp_path, kind="final")).cost
    assert (cost.parameters, cost.flops) == (192 * 3 + 3, 2 * 192 * 3)
    assert cost.train_flops == 4 * 96 * 2 * cost.flops  # One layer, so its input needs no gradient.


def test_newton_schulz_evens_out_singular_values():
    matrix = (
        torch.randn(16, 64, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 8, 16)[:, None]
    )
    values = torch.linalg.svdvals(orthogonalised(matrix[None], torch.bfloat16).float())
    assert 0.6 < values.min() < values.max() < 1.3


def test_linear_layers_give_the_same_outputs_as_convolutions():
    layer, inputs = torch.nn.Linear(7, 5), torch.randn(2, 3, 7)
    with LinearAsConvolution():
        found = layer(inputs)
    assert torch.allclose(found, layer(inputs), atol=1e-5)


def test_training_imports_neither_ray_nor_optuna():
    code = "import sys, benchmark.jobs.perform; print({'ray', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
