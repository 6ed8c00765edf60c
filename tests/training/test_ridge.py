import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.training.ridge import leave_group_out, ridge_layer


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 1000), st.booleans())
def test_one_inverse_gives_what_refitting_without_each_group_gives(seed, multi_label):
    random = torch.Generator().manual_seed(seed)
    features, groups = torch.randn(30, 8, generator=random) / 3, torch.randint(12, (30,), generator=random)
    labels = torch.rand(30, 3, generator=random) < 0.4 if multi_label else torch.arange(30) % 3
    found = leave_group_out(features @ features.T, labels, groups, 3, 0.2, balanced=False)
    for group in groups.unique():
        weight, bias = ridge_layer(features[groups != group], labels[groups != group], 3, 0.2, balanced=False)
        assert torch.allclose(found[groups == group], features[groups == group] @ weight.T + bias, atol=2e-3)
