"""Heat maps, on noisy pictures whose class is the colour of a planted patch."""

import numpy as np
import pytest
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torch.nn import functional
from torchvision.models.vision_transformer import VisionTransformer as TorchvisionTransformer

from benchmark.errors import PluginError
from benchmark.inference.explain import heat_maps, overlay

SIDE, PATCH = 32, 8
COLOURS = [(255, 0, 0), (0, 255, 0), (255, 255, 255)]


def planted(count, seed):
    """Pictures, their classes, and the top left corner of each patch."""
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 160, (count, SIDE, SIDE, 3), np.uint8)
    labels, corners = np.arange(count) % 3, random.integers(2, SIDE - PATCH - 2, (count, 2))
    for picture, label, (y, x) in zip(pixels, labels, corners, strict=True):
        picture[y : y + PATCH, x : x + PATCH] = COLOURS[label]
    return pixels, labels, corners


class FromPixels(nn.Module):
    def __init__(self, network, prepare=lambda images: images):
        super().__init__()
        self.network, self.prepare = network, prepare

    def forward(self, pixels):
        return self.network(self.prepare(pixels.permute(0, 3, 1, 2).float() / 255) * 4 - 2)


def stages():
    return [nn.Sequential(nn.Conv2d(n, 16, 3, 2, 1), nn.ReLU(inplace=True)) for n in (3, 16, 16)]


def convolutional():
    return nn.Sequential(*stages(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3))


def transformer():
    return VisionTransformer(SIDE, 4, num_classes=3, embed_dim=16, depth=2, num_heads=2, reg_tokens=2)


class JoinedProbe(nn.Module):
    """A head on the pooled layers of two frozen backbones."""

    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(stages()).requires_grad_(False)
        self.transformer = transformer().requires_grad_(False)
        self.head = nn.Sequential(nn.BatchNorm1d(160, affine=False), nn.Linear(160, 3))

    def forward(self, images):
        maps = self.transformer.forward_intermediates(images, intermediates_only=True)
        for stage in self.stages:
            maps.append(images := stage(images))
        return self.head(torch.cat([f(each, (2, 3)) for each in maps for f in (torch.mean, torch.amax)], 1))


NETWORKS = {
    "convolutional": convolutional,
    "timm transformer": transformer,
    "torchvision transformer": lambda: TorchvisionTransformer(SIDE, 4, 2, 2, 16, 32, num_classes=3),
    "probe": JoinedProbe,
    "perceptron": lambda: nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(192, 3)),
}


def trained(build):
    torch.manual_seed(0)
    module = FromPixels(build())
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for step in range(40):
        pixels, labels, _ = planted(18, step + 1)
        optimiser.zero_grad()
        functional.cross_entropy(module(torch.tensor(pixels)), torch.tensor(labels)).backward()
        optimiser.step()
    return module.eval().requires_grad_(False)


def share_found(maps, corners):
    """The share of the maps that are hottest on the patch, or within two pixels of it."""
    peaks = np.array([np.unravel_index(each.argmax(), each.shape) for each in maps])
    return np.all((peaks >= corners - 2) & (peaks < corners + PATCH + 2), axis=1).mean()


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """Threads only slow such small networks down."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def module():
    return trained(convolutional)


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_map_is_hottest_on_the_patch(kind):
    pixels, labels, corners = planted(30, 0)
    maps = heat_maps(trained(NETWORKS[kind]), pixels, labels)
    assert (maps.shape, maps.min(), maps.max()) == ((30, SIDE, SIDE), 0, 1)
    assert share_found(maps, corners) >= 0.9


def test_each_class_gets_its_own_patch(module):
    pixels = np.full((2, SIDE, SIDE, 3), 80, np.uint8)
    pixels[:, 4:12, 4:12], pixels[:, 20:28, 20:28] = COLOURS[:2]
    with torch.inference_mode():
        assert share_found(heat_maps(module, pixels, [0, 1]), np.array([[4, 4], [20, 20]])) == 1


def test_the_map_follows_an_ensemble_through_mirroring_cropping_and_resizing(module):
    class Ensemble(nn.Module):
        def __init__(self):
            super().__init__()
            self.mirrored = FromPixels(module.network, lambda images: images.flip(-1))
            self.zoomed = FromPixels(
                module.network,
                lambda images: functional.interpolate(images[..., 2:-2, 2:-2], 48, mode="bicubic").clamp(
                    0, 1
                ),
            )

        def forward(self, pixels):
            return self.mirrored(pixels) + self.zoomed(pixels)

    pixels, labels, corners = planted(30, 0)
    for explained in (Ensemble(), Ensemble().mirrored, Ensemble().zoomed):
        assert share_found(heat_maps(explained, pixels, labels), corners) >= 0.9


def test_a_network_that_stops_gradients_gets_a_message(module):
    with pytest.raises(PluginError, match="needs gradients"):
        heat_maps(FromPixels(module.network, torch.detach), planted(1, 0)[0], [0])


def test_the_overlay_is_enlarged_and_brightest_where_the_map_is_hot():
    heat = np.zeros((SIDE, SIDE), np.float32)
    heat[:8, :8] = 1
    drawn = np.array(overlay(np.full((SIDE, SIDE, 3), 100, np.uint8), heat, 128))
    assert drawn.shape == (128, 128, 3)
    assert drawn[10, 10, 0] > 150 > 60 > drawn[100, 100, 0]
