import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.api import Phase, Policy
from benchmark.errors import BenchError
from benchmark.training.augment.batched import augmented, mixed
from benchmark.training.augment.pipelines import Pipeline
from benchmark.training.seeds import Stream, reseed
from tests.support.jobs import make_job, make_setup

PICTURE = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
STILL = {"flip": "none", "shift": 0}


def copies(count):
    torch.manual_seed(0)
    return PICTURE.repeat(count, 1, 1, 1)


@pytest.mark.parametrize(
    "change", ["shift", "rotate", "scale", "brightness", "contrast", "saturation", "cutout"]
)
def test_each_change_differs_between_images_and_vanishes_at_zero(change):
    policy = Policy(**STILL | {change: 20 if change == "rotate" else 0.3})
    assert len(augmented(copies(16), policy, 0.5).unique(dim=0)) > 12
    assert torch.equal(augmented(copies(2), policy, 0), copies(2))


@pytest.mark.parametrize(("augment", "share"), [(0.2, 0.2), (0.5, 0.5), (1, 0.5)])
def test_a_flip_is_never_likelier_than_a_half(augment, share):
    images = augmented(copies(2000), Policy(shift=0), augment)
    assert (images == PICTURE.flip(-1)).flatten(1).all(1).float().mean() == pytest.approx(share, abs=0.04)


def test_a_shift_moves_whole_pixels_and_reflects_at_the_edges():
    padded = torch.nn.functional.pad(PICTURE, (2,) * 4, "reflect")[0]
    crops = torch.stack([padded[:, y : y + 16, x : x + 16] for y in range(5) for x in range(5)])
    found = augmented(copies(400), Policy(flip="none", shift=2 / 16), 0.5)
    assert torch.equal(found.unique(dim=0), crops.unique(dim=0))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 9), st.sampled_from([(0.4, 0), (0, 0.5), (1, 1)]))
def test_mixed_labels_match_the_mixed_pixels(count, alphas):
    torch.manual_seed(count)
    values = torch.arange(count).float()
    images = values.view(-1, 1, 1, 1).expand(-1, 3, 12, 12)
    inputs, shares = mixed(images, Phase(length=1, mixup=alphas[0], cutmix=alphas[1]))
    assert torch.allclose(sum(shares), torch.ones(count))
    expected = sum(share * values.roll(back) for back, share in enumerate(shares))
    assert torch.allclose(inputs.mean((1, 2, 3)), expected, atol=1e-4)


@pytest.mark.parametrize("recipe", [{}, {"albumentations": [{"Affine": {"rotate": [-30, 30], "p": 1}}]}])
def test_augmentation_differs_by_image_epoch_and_seed_and_repeats(tmp_path, recipe):
    loader = make_setup(*make_job(tmp_path, recipe={"policy": {"rotate": 30}} | recipe)).loader("train")

    def batch(seed, epoch):
        reseed(seed, Stream.STEPS, epoch)
        return loader.train_batch(torch.zeros(8, dtype=torch.long), 8, epoch)

    assert len(torch.cat([batch(0, 0), batch(0, 1), batch(1, 0)]).unique(dim=0)) >= 22
    assert torch.equal(batch(0, 1), batch(0, 1))


def test_alternating_flips_show_each_image_both_ways(tmp_path):
    loader = make_setup(*make_job(tmp_path, recipe={"policy": {"flip": "alternate", "shift": 0}})).loader(
        "train"
    )
    rows = torch.arange(32)
    assert torch.equal(loader.train_batch(rows, 8, 0), loader.train_batch(rows, 8, 1).flip(-1))


def test_transforms_toss_their_own_coins():
    pixels = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3).repeat(60, 0)
    assert len(np.unique(Pipeline(["HorizontalFlip", "VerticalFlip"], 2, 0.5)(pixels, seed=1), axis=0)) == 4


def test_augment_scales_chances_but_not_crops():
    transforms = [
        {"RandomCrop": {"height": "size-2", "width": "size"}},
        "HorizontalFlip",
        {"Blur": {"p": 0.3}},
    ]
    chances = {a: [t.p for t in Pipeline(transforms, 8, a).compose.transforms] for a in (0, 0.25, 1)}
    assert chances == {0: [1, 0, 0], 0.25: [1, 0.25, 0.15], 1: [1, 0.5, 0.6]}


@pytest.mark.parametrize(
    ("transform", "message"),
    [("HorizontalFlop", "Did you mean 'HorizontalFlip'"), ({"CoarseDropout": {"max_holes": 1}}, "max_holes")],
)
def test_a_wrong_transform_or_argument_is_refused(transform, message):
    with pytest.raises(BenchError, match=message):
        Pipeline([transform], 8, 0.5)
