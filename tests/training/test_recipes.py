"""The published recipes, pinned."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from benchmark.api import AdaptiveDropout, Schedule, Stopping, Task
from benchmark.errors import BenchError
from benchmark.registry import load_model
from benchmark.training.early_stopping import EarlyStopping, adapted_dropout
from benchmark.training.optim.schedule import Timeline, rate
from tests.training.loops import image_loop

CIFAR = Task(classes=100, train_images=50_000, image_size=32)
REPTILES = Task(classes=5, train_images=2000, image_size=32)
FLOWERS = Task(classes=102, train_images=1020, image_size=500)
PROGRESSIVE = "efficientnet-b4-progressive"


def recipe_of(name, task, **changes):
    return load_model(name, {}).recipe(task).updated(changes, "test")


@pytest.mark.parametrize(
    ("name", "task", "count"),
    [
        ("resnet10-cifar", CIFAR, 4_949_412),
        ("small-cnn", REPTILES, 356_165),
        (PROGRESSIVE, FLOWERS, 18_523_566),
    ],
)
def test_parameter_counts(name, task, count):
    with torch.device("meta"):
        network = load_model(name, {}).build(task, recipe_of(name, task))
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize(
    ("epoch", "lr"), [(0, 0.01), (20.5, 0.055), (41, 0.1), (82, 0.01), (91, 0.0055), (100, 0.001)]
)
def test_the_resnets_rate_at_each_turning_point(epoch, lr):
    recipe = recipe_of("resnet10-cifar", CIFAR)
    assert recipe.lr * rate(recipe.schedule, epoch / recipe.epochs) == pytest.approx(lr)


def test_the_resnet_takes_the_same_steps_as_its_published_recipe_in_plain_pytorch(tmp_path):
    changes = {"epochs": 6, "size": 8, "albumentations": None, "augment": 0, "mixed_precision": False}
    loop = image_loop(tmp_path, "resnet10-cifar", changes, images=12, side=8)
    start, network = (deepcopy(loop.stepper.network) for _ in range(2))
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9, nesterov=True, weight_decay=1e-4)
    inputs = loop.train.loader.eval_batch(torch.arange(12), 8)
    for step in range(6):
        optimiser.param_groups[0]["lr"] = np.interp(step / 6, [0, 0.41, 0.82, 1], [0.01, 0.1, 0.01, 0.001])
        optimiser.zero_grad()
        logits = network.train()(inputs)
        torch.nn.functional.cross_entropy(logits, loop.train.labels, label_smoothing=0.1).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    loop.run()
    before, plain, ours = (
        torch.cat([weight.detach().flatten() for weight in each.parameters()])
        for each in (start, network, loop.stepper.network)
    )
    assert (ours - plain).norm() < 0.02 * (plain - before).norm()
    # The decay is too small to show in so few steps.
    assert {group["weight_decay"] for group in loop.stepper.optimisers[0].param_groups} == {1e-4}


@pytest.mark.parametrize(
    ("epoch", "share"), [(0, 1), (2.5, 0.5), (4.999, 0), (5, 1), (10, 0.5), (15, 1), (25, 0.5), (35, 1)]
)
def test_warm_restarts_come_after_5_15_and_35_epochs(epoch, share):
    recipe = recipe_of(PROGRESSIVE, FLOWERS)
    assert rate(recipe.schedule, epoch / recipe.epochs) == pytest.approx(share, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "shares"),
    [("constant", [0.1, 1, 1, 1]), ("linear", [0.1, 1, 0.75, 0]), ("cosine", [0.1, 1, 0.8536, 0])],
)
def test_the_other_schedules(name, shares):
    schedule = Schedule(name=name, warmup=0.2)
    assert [rate(schedule, at) for at in (0, 0.2, 0.4, 1)] == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("epochs", [40, 8, 1])
def test_the_phase_table_scales_with_the_length(epochs):
    recipe = recipe_of(PROGRESSIVE, FLOWERS, epochs=epochs)
    timeline = Timeline(recipe, FLOWERS.train_images)
    assert [end / timeline.epoch_steps * 40 / epochs for end in timeline.phase_ends] == [
        5,
        10,
        15,
        20,
        30,
        40,
    ]
    assert [(phase.size, phase.mixup, phase.cutmix, phase.dropout) for phase in recipe.phases] == [
        (280, 0, 0, 0.4),
        (320, 0.2, 0, 0.2),
        (320, 0.4, 0, 0.2),
        (380, 0, 0.2, 0.2),
        (380, 0, 0.5, 0.2),
        (400, 0.1, 0.3, 0.2),
    ]


def test_phases_follow_a_changed_size_and_dropout():
    phases = recipe_of(PROGRESSIVE, FLOWERS, size=100, dropout=0.1).phases
    assert [(phase.size, phase.dropout) for phase in phases[:2]] == [(70, 0.2), (80, 0.1)]


def test_another_optimiser_brings_its_own_rate_and_settings():
    recipe = recipe_of("speednet", REPTILES, optimiser="Adam")
    assert (recipe.lr, recipe.optimiser.name, recipe.optimiser.weight_decay) == (1e-3, "adam", 0)
    assert recipe_of("speednet", REPTILES, optimiser="adam", lr=0.02).lr == 0.02


def test_a_fine_tuning_rate_stays_low_with_another_optimiser():
    gentle = recipe_of("small-cnn", REPTILES, lr=1e-4, optimiser={"layer_decay": 0.1})
    changed = gentle.updated({"optimiser": "sgd"}, "test")
    assert (changed.lr, changed.optimiser.layer_decay) == (0.005, 0.1)


@pytest.mark.parametrize("name", ["resnet10-cifar", "speednet", "small-cnn", PROGRESSIVE])
def test_setting_a_value_to_what_it_is_changes_nothing(name):
    recipe = recipe_of(name, CIFAR)
    for key, value in recipe.model_dump().items():
        parts = [{part: value[part]} for part in value] if isinstance(value, dict) else []
        assert all(recipe.updated({key: change}, "test") == recipe for change in [value, *parts])


def test_a_policy_replaces_albumentations_only_when_asked_to():
    with pytest.raises(BenchError, match="set albumentations to null"):
        recipe_of("resnet10-cifar", CIFAR, policy={"rotate": 10})
    assert recipe_of("resnet10-cifar", CIFAR, policy={"rotate": 10}, albumentations=None).policy.rotate == 10


def follow(losses):
    stopping = EarlyStopping()
    for train, validation in losses:
        yield stopping, stopping.observe(train, validation)


def test_training_stops_after_its_patience_with_no_better_loss():
    losses = [(1, loss) for loss in (1, 1.1, 1.2, 0.9, 0.9, 1, 0.95)]
    assert [state.stops(Stopping(patience=3)) for state, _ in follow(losses)] == [False] * 6 + [True]


def test_two_epochs_running_of_overfitting_end_a_phase():
    losses = [(1, 1), (0.9, 1.1), (1, 1.2), (0.9, 1.3), (0.8, 1.4)]
    rule = Stopping(phase_patience=2)
    assert [state.leaves_phase(rule) for state, _ in follow(losses)] == [False] * 4 + [True]


def test_adaptive_dropout_moves_by_its_rule_within_its_bounds():
    def dropouts(dropout, losses):
        return [dropout := adapted_dropout(dropout, trend, AdaptiveDropout()) for _, trend in follow(losses)]

    losses = [(1, 1), (0.9, 1.1), (0.8, 1.2), (0.7, 1.1), (0.8, 1.2), (0.9, 1.1)]
    assert dropouts(0.45, losses) == [0.45, 0.5, 0.5, 0.5, 0.45, 0.45]
    assert dropouts(0.15, [(1, 1), (2, 2), (3, 3)]) == [0.15, 0.1, 0.1]
