"""What a GPU needs, shown on a pretend card and in float16 on the CPU."""

import warnings
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

from benchmark.api import Task
from benchmark.errors import BenchError
from benchmark.training import device, loaders, snapshots
from benchmark.training.device import choose_device, is_device_broken, is_out_of_memory, to_device
from benchmark.training.optim.muon import Muon, orthogonalised
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import infer
from tests.training.fake_cuda import CUDA, STEP, fake_card
from tests.training.loops import CPU, head_loop, image_loop, save_images

ADVICE = "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."


def test_the_pretend_card_notices_mixed_devices_and_waits():
    with fake_card() as card:
        ones = torch.ones(3, device=CUDA)
        with pytest.raises(AssertionError, match="mixes"):
            ones + torch.ones(3)
        assert (to_device(torch.ones(3), CUDA) + ones).is_cuda
        assert not card.waits
        assert (ones.sum().item(), ones.tolist(), len(ones[ones > 0])) == (3, [1, 1, 1], 3)
        assert len(card.waits) == 3


@pytest.mark.parametrize("bfloat16", [True, False])
@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("speednet", {"clip": 1, "policy": {"saturation": 0.2, "cutout": 0.2}}),
        (
            "small-cnn",
            {"balanced_loss": True, "frozen": 0.3, "phases": [{"length": 1, "mixup": 1, "cutmix": 1}]},
        ),
        ("resnet10-cifar", {"size": 8, "frozen": 0.95}),
        ("small-cnn", {"albumentations": ["Blur"]}),
    ],
)
def test_a_step_never_waits_for_the_card(tmp_path, model, changes, bfloat16):
    with fake_card(bfloat16) as card:
        loop = image_loop(tmp_path, model, {"epochs": 1, "batch_size": 4, **changes}, CUDA, images=8)
        assert loop.run().hardware.device == "cuda"
    assert not [wait for wait in card.waits if STEP & set(wait)]


@pytest.mark.parametrize(("images", "branches", "most"), [(2000, 1, 190), (45_000, 1, 190), (45_000, 2, 260)])
def test_a_step_of_speednet_launches_few_kernels(tmp_path, images, branches, most):
    task = Task(classes=3, train_images=images, image_size=16)
    with fake_card() as card:
        loop = image_loop(
            tmp_path, "speednet", {"batch_size": 2}, CUDA, options={"branches": branches}, task=task
        )
        inputs, labels = loop.train.loader.train_batch(torch.arange(2), 16, 0), torch.arange(2).to(CUDA)
        loop.stepper.train()
        card.launches.clear()
        loop.stepper.accumulate(inputs, labels, loop.recipe.phases[0])
        loop.stepper.update(1)
    assert card.launches.total() < most  # With the backward pass, and with making Muon's state.
    assert not [wait for wait in card.waits if STEP & set(wait)]


def test_muon_updates_padded_stacks_as_it_would_each_matrix():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((8, 4, 3, 3), (16, 5), (6, 20, 1, 1), (6, 20))]
    gradients = [torch.randn_like(start) for start in starts]
    with fake_card():
        weights = [start.to(CUDA).requires_grad_() for start in starts]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.to(CUDA)
        optimiser = Muon(weights, lr=0.1, momentum=0.5, dtype=torch.float32)
        optimiser.step()
        found = [weight.detach().cpu() for weight in weights]
    assert len(optimiser.stacks[0]) == 1
    for start, gradient, weight in zip(starts, gradients, found, strict=True):
        update = orthogonalised(gradient.flatten(1)[None], torch.float32).view_as(start)
        assert torch.allclose(weight, start / start.norm() * len(start) ** 0.5 - 0.1 * update, atol=1e-5)


def test_one_array_stays_on_the_card_until_it_is_released(tmp_path):
    first, second, large = (save_images(tmp_path, np.arange(count), 8) for count in (10, 20, 100))
    with fake_card(free_bytes=50_000):
        kept = loaders.IndexedArray(first, None, CUDA).data
        assert kept.is_cuda
        assert loaders.IndexedArray(first, np.arange(3), CUDA).data is kept
        loaders.IndexedArray(second, None, CUDA)
        assert loaders.IndexedArray(first, None, CUDA).data is not kept
        for array in loaders.IndexedArray(large, None, CUDA), loaders.IndexedArray(first, None, CUDA, False):
            assert array.data.is_cpu
            assert array.take(torch.arange(2)).is_cuda


def test_scoring_shrinks_its_batch_until_it_fits():
    def inputs(rows, room):
        if len(rows) > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        return rows

    rows = torch.arange(50)
    assert torch.equal(
        infer(nn.Identity(), lambda rows: inputs(rows, 5), rows, 32, lambda: None), rows.float()
    )
    with pytest.raises(RuntimeError, match="ALLOC_FAILED"):
        infer(nn.Identity(), lambda rows: inputs(rows, 0), rows, 32, lambda: None)


@pytest.mark.parametrize(
    ("message", "out_of_memory", "broken"),
    [
        ("CUDA error: out of memory" + ADVICE, True, False),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", True, False),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True, False),
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", True, False),
        ("FIND was unable to find an engine to execute this computation after trying 0 plans.", True, False),
        ("MPS backend out of memory (MPS allocated: 8.00 GB)", True, False),
        ("CUDA error: device-side assert triggered" + ADVICE, False, True),
        ("CUDA error: an illegal memory access was encountered" + ADVICE, False, True),
        ("mat1 and mat2 shapes cannot be multiplied", False, False),
    ],
)
def test_a_devices_errors_are_told_apart(message, out_of_memory, broken):
    error, wrapped = RuntimeError(message), ValueError("A plugin's own words")
    wrapped.__cause__ = error
    assert (is_out_of_memory(error), is_device_broken(error), is_device_broken(wrapped)) == (
        out_of_memory,
        broken,
        broken,
    )


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
    return False


@pytest.mark.parametrize(
    ("available", "cause"),
    [(old_driver, "driver on your system is too old"), (lambda: True, "no kernel image")],
)
def test_a_card_that_cannot_be_driven_is_passed_over_and_the_cause_is_given(
    monkeypatch, request, available, cause
):
    device.device_problem.cache_clear()
    request.addfinalizer(device.device_problem.cache_clear)
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", available)
    with patch("torch.ones", side_effect=RuntimeError("CUDA error: no kernel image is available" + ADVICE)):
        assert choose_device() == CPU
        with pytest.raises(BenchError, match=cause):
            choose_device("cuda")


def test_apple_silicon_is_seeded_and_gets_only_blocking_copies(monkeypatch):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    with patch("torch.mps.manual_seed") as seed, patch.object(torch.Tensor, "to") as copy:
        reseed(1, Stream.STEPS, 5)
        to_device(torch.ones(1), torch.device("mps"))
    seed.assert_called_once_with(torch.initial_seed())
    assert copy.call_args.kwargs == {"non_blocking": False}


@pytest.fixture
def float16(monkeypatch):
    """Makes the CPU train as a card with no bfloat16 does."""
    for module in ("device", "stepper", "optim.optimisers"):
        monkeypatch.setattr(f"benchmark.training.{module}.low_precision", lambda _: torch.float16)


@pytest.mark.parametrize("model", ["speednet", "small-cnn"])
def test_a_short_trial_in_float16_learns_and_skips_no_step(tmp_path, float16, model):
    loop = image_loop(tmp_path, model, {"epochs": 4, "batch_size": 6, "dropout": 0}, images=24)
    first = loop.stepper.scaler.get_scale()
    assert loop.run().validation.accuracy > 0.9
    assert loop.stepper.scaler.get_scale() == first > 1  # A skipped step would have lowered it.


def two_layers(**changes):
    features = torch.randn(128, 4, generator=torch.Generator().manual_seed(0))
    network = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 4))
    return head_loop(features, features.argmax(1), {"mixed_precision": True, **changes}, network=network)


@pytest.mark.parametrize("clip", [None, 1])
@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "muon"])
def test_an_overflow_in_the_first_step_does_no_harm(float16, optimiser, clip):
    loop = two_layers(optimiser=optimiser, lr=0.05, clip=clip)
    stepper, rows = loop.stepper, torch.arange(32)
    stepper.accumulate(loop.train.loader.eval_batch(rows, 0), loop.train.labels[rows], loop.recipe.phases[0])
    stepper.parameters[0].grad[0] = torch.nan
    with patch("torch.empty_like", lambda like, **options: torch.full_like(like, torch.nan, **options)):
        stepper.update(1)
    assert loop.run().validation.accuracy > 0.8


def test_a_snapshot_from_another_precision_resumes_in_float16(request):
    first = two_layers()
    first.run()
    snapshot = snapshots.pack(first.stepper.state())
    request.getfixturevalue("float16")
    second = two_layers(epochs=1)
    second.stepper.restore(snapshots.unpack(snapshot))
    assert second.run().validation.accuracy > 0.9
