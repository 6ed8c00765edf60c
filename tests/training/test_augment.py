import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.api import Phase, Policy, Recipe, Task
from benchmark.errors import BenchError
from benchmark.registry import load_model
from benchmark.training.augment.batched import augmented, mixed, mixed_labels
from benchmark.training.augment.pipelines import Pipeline
from benchmark.training.loaders import FeatureLoader, IndexedArray, image_loader
from benchmark.training.networks import Normaliser, as_floats
from benchmark.training.seeds import Stream, reseed
from tests.training.fake_cuda import CUDA, fake_card
from tests.training.loops import CPU, save_images

PIXELS = torch.randint(256, (1, 16, 16, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
PICTURE = as_floats(PIXELS)
STILL = {"flip": "none", "shift": 0}


def copies(count):
    torch.manual_seed(0)
    return PIXELS.repeat(count, 1, 1, 1)


def loader_of(folder, side=8, indices=None, **recipe):
    array = IndexedArray(save_images(folder, np.arange(32), side), indices, CPU)
    return image_loader(array, Recipe.parse(recipe, "test"))


def gradients(side):
    """A smooth, coloured picture, which small differences in resampling barely change."""
    y, x = torch.meshgrid(*[torch.linspace(0, 1, side)] * 2, indexing="ij")
    return (torch.stack([x, y, (1 - x) * (1 - y)], 2)[None] * 200 + 20).byte()


@pytest.mark.parametrize(
    "change", ["shift", "rotate", "scale", "brightness", "contrast", "saturation", "cutout"]
)
def test_each_change_differs_between_images_and_vanishes_at_zero(change):
    policy = Policy(**STILL | {change: 20 if change == "rotate" else 0.3})
    assert len(augmented(copies(16), policy, 0.5).unique(dim=0)) > 12
    assert torch.equal(augmented(copies(2), policy, 0), as_floats(copies(2)))


@pytest.mark.parametrize(("augment", "share"), [(0.2, 0.2), (0.5, 0.5), (1, 0.5)])
def test_a_flip_is_never_likelier_than_a_half(augment, share):
    images = augmented(copies(2000), Policy(shift=0), augment)
    assert (images == PICTURE.flip(-1)).flatten(1).all(1).float().mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("side", [16, 64])
@pytest.mark.parametrize(("edges", "padding"), [("reflect", "reflect"), ("nearest", "replicate")])
def test_a_shift_moves_whole_pixels_and_fills_the_edges(side, edges, padding):
    torch.manual_seed(0)
    pixels = torch.randint(256, (1, side, side, 3), dtype=torch.uint8)
    padded = torch.nn.functional.pad(as_floats(pixels), (1,) * 4, padding)[0]
    crops = torch.stack([padded[:, y : y + side, x : x + side] for y in range(3) for x in range(3)])
    found = augmented(pixels.repeat(150, 1, 1, 1), Policy(shift=1 / side, edges=edges), 0.5)
    assert {image.numpy().tobytes() for image in found} == {
        image.numpy().tobytes() for image in [*crops, *crops.flip(-1)]
    }


@pytest.mark.parametrize("side", [16, 64])
@pytest.mark.parametrize("edges", ["reflect", "nearest"])
@pytest.mark.parametrize("moves", [{}, {"rotate": 40, "scale": 0.3}])
def test_a_gpu_augments_as_a_cpu_does(side, edges, moves):
    policy = Policy(shift=0.2, brightness=0.2, contrast=0.2, saturation=0.3, cutout=0.2, edges=edges, **moves)
    pixels = gradients(side).repeat(8, 1, 1, 1)
    torch.manual_seed(0)
    expected = augmented(pixels, policy, 0.5)
    torch.manual_seed(0)
    with fake_card():
        found = augmented(pixels.to(CUDA), policy, 0.5).cpu()
    assert (found - expected).abs().max() < 0.01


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
    for labels in (values.long(), torch.eye(count).bool()):
        assert torch.allclose(mixed_labels(labels, shares, count) @ values, expected, atol=1e-4)


@pytest.mark.parametrize("recipe", [{}, {"albumentations": [{"Affine": {"rotate": [-30, 30], "p": 1}}]}])
def test_augmentation_differs_by_image_epoch_and_seed_and_repeats(tmp_path, recipe):
    loader = loader_of(tmp_path, policy={"rotate": 30}, **recipe)

    def batch(seed, epoch):
        reseed(seed, Stream.STEPS, epoch)
        return loader.train_batch(torch.zeros(8, dtype=torch.long), 8, epoch)

    assert len(torch.cat([batch(0, 0), batch(0, 1), batch(1, 0)]).unique(dim=0)) >= 22
    assert torch.equal(batch(0, 1), batch(0, 1))


def test_alternating_flips_show_each_image_both_ways(tmp_path):
    loader = loader_of(tmp_path, policy={"flip": "alternate", "shift": 0})
    rows = torch.arange(32)
    assert torch.equal(loader.train_batch(rows, 8, 0), loader.train_batch(rows, 8, 1).flip(-1))


@pytest.mark.parametrize("size", [8, 20, 40, 48])
def test_a_loader_gives_the_chosen_rows_at_any_size(tmp_path, size):
    loader = loader_of(tmp_path, 40, indices=np.array([30, 4, 7]), augment=0)
    pixels = torch.from_numpy(np.load(save_images(tmp_path, np.arange(32), 40))[[7, 30]])
    expected = Normaliser([0.5] * 3, [0.25] * 3)(as_floats(pixels), size)
    assert torch.equal(loader.eval_batch(torch.tensor([2, 0]), size), expected)
    assert torch.allclose(loader.train_batch(torch.tensor([2, 0]), size, 0), expected, atol=0.02)


def test_a_row_of_features_is_swapped_only_for_its_own_views():
    features, views = torch.tensor([[0.0], [1], [2]]), torch.tensor([[2.1], [0.1], [2.2]])
    loader = FeatureLoader(features, Recipe(augment=0.25), views, torch.tensor([2, 0, 2]))
    torch.manual_seed(0)
    found = (loader.train_batch(torch.arange(3).repeat(1000), 0, 0).view(-1, 3).T * 10).round()
    assert [set(row.tolist()) for row in found] == [{0, 1}, {10}, {20, 21, 22}]
    assert (found[2] != 20).float().mean() == pytest.approx(0.25, abs=0.04)


FIXED = {"brightness": [1, 1], "contrast": [1, 1], "saturation": [1, 1], "hue": [0, 0], "p": 1}
MOVE = {
    "rotate": [20, 20],
    "scale": {"x": [1.2, 1.2], "y": [0.9, 0.9]},
    "translate_percent": [0.1, 0.1],
    "p": 1,
}


@pytest.mark.parametrize(
    "transform",
    [
        {"Resize": {"height": 20, "width": 27}},
        {"Resize": {"height": 50, "width": 50}},
        {"PadIfNeeded": {"min_height": 37, "min_width": 36, "border_mode": 4}},
        {"CenterCrop": {"height": 21, "width": 20}},
        {"Affine": MOVE | {"border_mode": 4}},
        {"Affine": MOVE | {"border_mode": 1}},
        *({"ColorJitter": FIXED | {name: [1.3, 1.3]}} for name in ("brightness", "contrast", "saturation")),
        {"ColorJitter": FIXED | {"hue": [-0.1, -0.1]}},
    ],
    ids=str,
)
def test_a_transform_gives_the_same_picture_on_the_device(transform):
    pipeline, pixels = Pipeline([transform], 32, 0.5), gradients(32)
    expected = as_floats(torch.from_numpy(pipeline(pixels.numpy(), seed=0)))
    assert pipeline.is_batched
    assert (pipeline.on_device(as_floats(pixels)) - expected).abs().max() < 0.02


@pytest.mark.parametrize("model", ["resnet10-cifar", "efficientnet-b4-progressive"])
def test_the_published_pipelines_vary_each_pixel_alike_on_the_device(model):
    recipe = load_model(model, {}).recipe(Task(classes=3, train_images=100, image_size=32))
    pipeline, pixels = Pipeline(recipe.albumentations, 16, 0.5), gradients(16).repeat(1500, 1, 1, 1)
    torch.manual_seed(0)
    expected = as_floats(torch.from_numpy(pipeline(pixels.numpy(), seed=0)))
    found = pipeline.on_device(as_floats(pixels))
    assert pipeline.is_batched
    for statistic in (torch.mean, torch.std):
        assert (statistic(found, 0) - statistic(expected, 0)).abs().mean() < 0.01


@pytest.mark.parametrize(
    "transform", ["Blur", {"Affine": {"shear": 5, "border_mode": 4}}, {"CoarseDropout": {"fill": "random"}}]
)
def test_other_transforms_and_settings_stay_with_albumentations(transform):
    assert not Pipeline(["HorizontalFlip", transform], 8, 0.5).is_batched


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
