import pytest
import timm
import torch
from torch import nn

from benchmark.training import fast_inference
from benchmark.training.device import autocast, low_precision
from benchmark.training.fast_inference import FastInference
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
    assert (found - expected).norm() < expected.norm() * (1e-5 if dtype == torch.float32 else 0.03)
    assert name != "tangled" or len(fast.folded) == 1
