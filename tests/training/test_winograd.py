import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from benchmark.training.winograd import WinogradConvolutions


def outputs_and_gradients(layer, inputs):
    with FlopCounterMode(display=False) as counter:
        outputs = layer(inputs).mul_(2)
    wanted = [each for each in (inputs, *layer.parameters()) if each.requires_grad]
    direction = torch.linspace(-1, 2, outputs.numel()).view(outputs.shape)
    return [outputs, *torch.autograd.grad(outputs, wanted, direction)], counter.get_total_flops()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    side=st.integers(6, 13),
    padding=st.sampled_from([0, 1]),
    bias=st.booleans(),
    frozen=st.sampled_from(["nothing", "inputs", "weight"]),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
)
def test_outputs_and_gradients_are_those_of_a_direct_convolution(side, padding, bias, frozen, layout):
    torch.manual_seed(side)
    layer = nn.Conv2d(96, 128, 3, padding=padding, bias=bias).to(memory_format=layout)
    layer.weight.requires_grad_(frozen != "weight")
    inputs = torch.randn(67, 96, side, side).to(memory_format=layout).requires_grad_(frozen != "inputs")
    expected, direct_flops = outputs_and_gradients(layer, inputs)
    with WinogradConvolutions():
        found, flops = outputs_and_gradients(layer, inputs)
    assert flops < direct_flops
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"stride": 2}, (64, 128, 8, 8)),
        ({"dilation": 2}, (64, 128, 8, 8)),
        ({"groups": 2}, (64, 128, 8, 8)),
        ({"padding": "same"}, (64, 128, 8, 8)),
        ({}, (64, 128, 8, 12)),
        ({}, (128, 8, 8)),
    ],
)
def test_other_convolutions_are_left_as_they_are(options, shape):
    layer, inputs = nn.Conv2d(128, 128, 3, **options), torch.randn(shape)
    with WinogradConvolutions():
        found = layer(inputs)
    assert torch.equal(found, layer(inputs))
