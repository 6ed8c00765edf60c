"""Multi-label data, class balance, frozen layers and layer-wise rates."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from benchmark.api import Recipe
from benchmark.metrics.targets import Target
from benchmark.training.layers import trace_layers
from benchmark.training.optim.losses import TrainingLoss
from benchmark.training.stepper import predict_logits
from tests.training.loops import head_loop, image_loop

FEATURES = torch.randn(600, 6, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"label_smoothing": 0.1, "phases": [{"length": 1, "mixup": 0.4}]},
        {"balanced_sampling": True, "stopping": {"patience": 2}},
    ],
)
def test_multi_label_data_is_learnt(changes):
    labels = FEATURES[:, :3] > 0.3
    loop = head_loop(FEATURES, labels, changes, multi_label=True)
    assert loop.run().validation.average_precision > 0.99
    assert ((loop.validation_logits > 0) == labels.numpy()).mean() > 0.94


def test_multi_label_train_loss_is_on_the_scale_of_validation_loss():
    last = head_loop(FEATURES, FEATURES[:, :4] > 0, multi_label=True).run().curve[-1]
    assert last.train_loss == pytest.approx(last.validation_loss, rel=0.05)
    assert last.train_accuracy == pytest.approx(last.validation_accuracy, abs=0.02)


def test_the_validation_logits_are_those_of_the_kept_epoch():
    labels = torch.randint(20, (60,), generator=torch.Generator().manual_seed(0))
    loop = head_loop(FEATURES[:60], labels, {"epochs": 30, "stopping": {"patience": 3}}, labels.roll(1))
    training = loop.run()
    assert training.kept_epoch == training.curve[-1].epoch - 3
    assert np.allclose(
        loop.validation_logits, predict_logits(loop.stepper, loop.train.loader, 0, lambda: None, True)
    )


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    ("remedy", "chance"), [(None, 0.1), ("balanced_loss", 0.5), ("balanced_sampling", 0.5)]
)
def test_balancing_removes_the_prior_where_the_inputs_say_nothing(remedy, chance, multi_label):
    rare = torch.arange(600) < 60
    labels = rare[:, None] if multi_label else rare.long()
    loop = head_loop(FEATURES * 0, labels, {remedy: True} if remedy else {}, multi_label=multi_label)
    loop.run()
    assert loop.target.probabilities(loop.validation_logits)[0, -1] == pytest.approx(chance, abs=0.03)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 0.1, 0.9]))
def test_smoothed_cross_entropy_is_pytorchs(count, classes, smoothing):
    logits, labels = torch.randn(count, classes) * 5, torch.randint(classes, (count,))
    found = TrainingLoss(Recipe(label_smoothing=smoothing), Target(), labels)(logits, labels)
    assert torch.allclose(
        found, nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing), atol=1e-5
    )


def test_layers_come_in_the_order_in_which_they_run():
    network = timm.create_model("test_vit", img_size=32)
    names = {parameter: name for name, parameter in network.named_parameters()}
    layers = [
        [names[parameter] for parameter in layer]
        for layer in trace_layers(network, torch.zeros(2, 3, 32, 32))
    ]
    assert layers[:3] == [["patch_embed.proj.weight", "patch_embed.proj.bias"], ["cls_token"], ["pos_embed"]]
    assert layers[-1] == ["head.weight", "head.bias"]
    assert sum(map(len, layers)) == len(names)


def test_frozen_layers_keep_their_weights_and_statistics_and_need_no_backward_pass(tmp_path):
    loop = image_loop(tmp_path, "resnet10-cifar", {"frozen": 0.5, "epochs": 1, "size": 8}, images=12)
    network, tracked = loop.stepper.network, []
    before = {name: value.clone() for name, value in network.state_dict().items()}
    network[3].register_forward_hook(lambda _, __, outputs: tracked.append(outputs.requires_grad))
    loop.run()
    changed = {name for name, value in network.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == {name for name in before if name[0] in "459"}
    assert not any(tracked)


@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "muon"])
def test_rates_grow_geometrically_from_the_first_layer_to_the_last(optimiser):
    network = nn.Sequential(*(nn.Linear(6, 6, bias=False) for _ in range(3)))
    changes = {"lr": 0.1, "optimiser": {"name": optimiser, "layer_decay": 0.25, "head_rate": 1}}
    stepper = head_loop(FEATURES, FEATURES.argmax(1), changes, network=network).stepper
    groups = [group for each in stepper.optimisers for group in each.param_groups]
    rates = {parameter: group["peak_lr"] for group in groups for parameter in group["params"]}
    assert [rates[layer.weight] for layer in network] == pytest.approx([0.025, 0.05, 0.1])
