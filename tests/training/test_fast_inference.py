import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from benchmark.training import fast_inference
from benchmark.training.device import autocast, low_precision
from benchmark.training.fast_inference import FastInference
from benchmark.training.networks import resized
from tests.training.loops import CPU


class Tangled(nn.Module):
    """Only the first norm can be folded: the other convolutions' outputs or norms have a second use."""

    def __init__(self):
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(3, 3, 3, padding="same") for _ in range(6))
        self.norms = nn.ModuleList(nn.BatchNorm2d(3, affine=bool(index)) for index in range(5))

    def forward(self, x):
        convolve, norm = self.convolutions, self.norms
        x = norm[0](convolve[0](x))
        x = norm[1](raw := convolve[1](x)) + raw
        x = norm[2](convolve[3](norm[2](convolve[2](x))))
        x = convolve[4](norm[3](convolve[4](x)))
        return [raw := convolve[5](x), norm[4](raw)]


@pytest.mark.parametrize(
    "dtype", dict.fromkeys([torch.float32, low_precision(CPU) or torch.float32]), ids=str
)
@pytest.mark.parametrize("name", ["tangled", "test_efficientnet", "test_convnext", "test_nfnet", "test_vit"])
@pytest.mark.parametrize("only_avx2", [True, False])
def test_the_outputs_are_the_networks_own(name, dtype, only_avx2, monkeypatch):
    monkeypatch.setattr(fast_inference, "has_only_avx2", lambda device: only_avx2)
    torch.manual_seed(0)
    size = {"img_size": 32} if "vit" in name else {}
    network = Tangled() if name == "tangled" else timm.create_model(name, num_classes=0, **size)
    inputs = torch.randn(4, 3, 32, 32) + 1
    with torch.no_grad():
        network(inputs)  # Moves BatchNorm's statistics off their starting values.
    expected = torch.stack(list(network.eval().requires_grad_(False)(inputs)))
    fast = FastInference(network, inputs[:1], dtype)
    with torch.inference_mode(), autocast(CPU, dtype != torch.float32), fast:
        found = torch.stack(list(network(inputs)))
    assert relative_error(found, expected) < (1e-5 if dtype == torch.float32 else 0.03)
    assert name != "tangled" or len(fast.folded) == 1


def idle_fast_path():
    fast = FastInference(nn.Identity(), torch.zeros(1), torch.bfloat16)
    fast.plain_attention = True  # Whatever the processor is.
    return fast


def relative_error(found, expected):
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("scores_in_cache", [1, 2 * 3 * 5 * 9, 2**19])
def test_attention_stays_accurate_when_the_keys_share_a_large_offset(scores_in_cache, monkeypatch):
    monkeypatch.setattr(fast_inference, "SCORES_IN_CACHE", scores_in_cache)
    torch.manual_seed(0)
    inputs = torch.randn(5, 3, 5, 16), torch.randn(5, 3, 9, 16) + 40, torch.randn(5, 3, 9, 8)
    inputs = [each.bfloat16() for each in inputs]
    expected = functional.scaled_dot_product_attention(*(each.float() for each in inputs))
    with torch.profiler.profile() as profile, idle_fast_path():
        found = functional.scaled_dot_product_attention(*inputs, attn_mask=None, dropout_p=0.0)
    assert relative_error(found, expected) < 0.01
    assert not any("attention" in event.name for event in profile.events())


@pytest.mark.parametrize(
    "options", [{"attn_mask": torch.eye(6, dtype=torch.bool)}, {"is_causal": True}, {"scale": 2.0}], ids=min
)
def test_attention_keeps_its_options(options):
    inputs = torch.randn(3, 2, 2, 6, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    with idle_fast_path():
        found = functional.scaled_dot_product_attention(*inputs, **options)
    assert found.equal(functional.scaled_dot_product_attention(*inputs, **options))


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (7, 20)])
@pytest.mark.parametrize("options", [{}, {"antialias": True}, {"align_corners": True}], ids=str)
def test_images_are_enlarged_as_in_prediction(shape, options):
    images = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0))

    def enlarged():
        other = functional.interpolate(images, (28, 28), mode="bicubic", **options)
        return torch.stack([resized(images, 28), other])

    with torch.autocast("cpu"), idle_fast_path():
        found = enlarged()
    assert relative_error(found, enlarged()) < 1e-6


def test_a_batch_is_enlarged_by_matrix_products():
    images = torch.zeros(2, 3, 8, 8)
    with torch.profiler.profile(record_shapes=True) as profile, idle_fast_path():
        resized(images, 28)
    interpolated = [event.input_shapes[0] for event in profile.events() if "bicubic" in event.name]
    assert {tuple(shape) for shape in interpolated} == {(1, 1, 8, 8)}  # This is the identity matrix.
