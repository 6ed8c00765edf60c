"""What only a CUDA GPU can show. BENCH_TEST_DEVICE=cpu proves these tests themselves on a CPU."""

import os

import numpy as np
import pytest
import torch

from benchmark.training.device import low_precision
from benchmark.training.saved import load_weights, read_weights
from benchmark.training.stepper import predict_logits
from tests.support.command import Bench
from tests.support.jobs import carry_out, fitter_for, make_job

DEVICE = os.environ.get("BENCH_TEST_DEVICE", "cuda")
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="no GPU"),
]
only_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="no GPU")


def test_data_lives_on_the_device_and_steps_use_mixed_precision(tmp_path):
    loop = fitter_for(*make_job(tmp_path, "small-cnn", recipe={"epochs": 6}), DEVICE).make_loop()
    types = set()
    loop.stepper.network[0].register_forward_hook(lambda module, _, outputs: types.add(outputs.dtype))
    assert loop.run().validation.accuracy > 0.9
    assert types == {low_precision(torch.device(DEVICE)) or torch.float32}
    assert loop.train.loader.array.data.device.type == DEVICE


def test_weights_saved_on_the_device_predict_the_same_on_a_cpu(tmp_path):
    job, files = make_job(tmp_path, "speednet", recipe={"epochs": 2}, kind="final", deploy=True)
    outcome = carry_out(job, files, DEVICE)
    (tmp_path / "weights").write_bytes(outcome.weights)
    fitter = fitter_for(job, files)
    loop, size = fitter.make_loop(), fitter.recipe.size
    load_weights(read_weights(tmp_path / "weights"), fitter.whole_model(loop, size))
    found = predict_logits(loop.stepper, fitter.test_loader(), size, lambda: None, exact=True)
    assert np.allclose(found, outcome.test, atol=1e-3)


@only_cuda
def test_running_out_of_memory_leads_to_micro_batches(tmp_path):
    recipe = {"epochs": 1, "size": 128, "batch_size": 512, "albumentations": None}
    job, files = make_job(tmp_path, "resnet10-cifar", recipe=recipe, labels=np.arange(512) % 3)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.mem_get_info()[1])
    try:
        assert carry_out(job, files, DEVICE).training.micro_batch < 512
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@only_cuda
def test_several_trials_share_one_card(tmp_path):
    bench = Bench(tmp_path, CUDA_VISIBLE_DEVICES=os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
    errors = bench(*bench.suite(), "--trials", 8, "--seeds", 1, "--gpus-per-trial", 0.5).stderr
    assert "2 workers with 0.5 GPU each" in errors
    assert {run.hardware.device for trial in bench.trials() for run in trial.trainings} == {"cuda"}
