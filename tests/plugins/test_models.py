"""The built-in models. Pretrained weights are made up here, so that no test needs a download."""

import io
import warnings

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

from bench_plugins.models.candidates import BACKBONES
from bench_plugins.models.timm_models import TimmProbe
from bench_plugins.networks.checkpoints import read_checkpoint, url_weights
from bench_plugins.networks.speednet import LeanPool
from benchmark.api import Task
from benchmark.data.decode import decode
from benchmark.errors import PluginError, WeightsError
from benchmark.registry import load_model
from tests.support.command import BLOBS, Bench
from tests.support.jobs import carry_out, fitter_for, make_job
from tests.training.loops import image_loop

TASK = Task(classes=3, train_images=100, image_size=300)
SCRATCH = {"pretrained": False}
MODELS = {
    "small-cnn": ({}, 8),
    "speednet": ({}, 16),
    "resnet10-cifar": ({}, 8),
    "efficientnet-b4-progressive": (SCRATCH | {"architecture": "test_efficientnet"}, 40),
    "timm:test_resnet": (SCRATCH, 32),
    "timm:test_vit": (SCRATCH, 32),
    "torchvision:shufflenet_v2_x0_5": (SCRATCH, 32),
    "probe:test_resnet": (SCRATCH, 32),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_searched_setting_changes_the_training(tmp_path, name):
    options, size = MODELS[name]

    def losses(**changes):
        recipe = {"epochs": 2, "batch_size": 8, "size": size, "dropout": 0.2, **changes}
        job, files = make_job(tmp_path, name, options, recipe, labels=np.arange(24) % 3)
        training = carry_out(job, files).training
        return [point.train_loss for point in training.curve], training.validation.log_loss

    plain = losses()
    assert losses() == plain
    for change in ({"lr": 3e-4}, {"dropout": 0.3}, {"augment": 0.1}):
        assert losses(**change) != plain, change


@pytest.mark.parametrize("side", [2, 7, 30, 181, 182])
def test_lean_pooling_has_the_outputs_and_gradient_of_max_pooling(side):
    maps = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(side), requires_grad=True)
    lean, plain = LeanPool.apply(maps), torch.nn.functional.max_pool2d(maps, 2)
    assert torch.equal(lean, plain)
    assert torch.equal(*(torch.autograd.grad(pooled.square().sum(), maps)[0] for pooled in (lean, plain)))


def test_speednet_sizes_itself_from_the_data():
    plugin, found = load_model("speednet", {}), []
    for images in (200, 2000, 45_000):
        task = Task(classes=10, train_images=images, image_size=32)
        recipe = plugin.recipe(task)
        found.append((recipe.epochs, plugin.build(task, recipe).head.in_features))
    assert found[0][0] > found[1][0] > found[2][0]
    assert [width for _, width in found] == [128, 128, 768]


def test_each_of_speednets_branches_learns_alone_and_scoring_averages_them(tmp_path):
    recipe = {"epochs": 4, "batch_size": 12, "phases": [{"length": 1, "mixup": 0.2}, {"length": 3}]}
    loop = image_loop(tmp_path, "speednet", recipe, images=48, options={"branches": 2})
    assert loop.run().validation.accuracy > 0.9
    network, inputs = loop.stepper.network, loop.train.loader.eval_batch(torch.arange(48), 16)
    averaged = network.eval()(inputs)
    network.training = True  # The layers within keep to their stored statistics.
    first, second = network(inputs)
    assert torch.allclose(averaged, (first + second) / 2, atol=1e-4)
    assert not torch.allclose(first, second, atol=0.01)
    assert all((own.argmax(1) == loop.train.labels).float().mean() > 0.9 for own in (first, second))


def test_the_loss_is_that_of_each_branch_and_not_of_their_average(tmp_path):
    recipe = {"mixed_precision": False, "label_smoothing": 0}
    loop = image_loop(tmp_path, "speednet", recipe, images=12, options={"branches": 2})
    inputs, labels = loop.train.loader.eval_batch(torch.arange(12), 16), loop.train.labels
    loop.stepper.train()
    logits = 50 * torch.randn(2, 12, 3, generator=torch.Generator().manual_seed(0))
    loop.stepper.network.register_forward_hook(lambda _, __, outputs: 0 * outputs + logits)
    loss, _ = loop.stepper.accumulate(inputs, labels, loop.recipe.phases[0]).tolist()
    own = [torch.nn.functional.cross_entropy(branch, labels).item() for branch in logits]
    assert loss == pytest.approx(np.mean(own))


def test_speednet_learns_grey_images(tmp_path):
    job, files = make_job(tmp_path, "speednet", recipe={"epochs": 4})
    path = job.work.pixels.path
    np.save(path, np.load(path)[..., :1].repeat(3, -1))
    curve = carry_out(job, files).training.curve
    assert curve[-1].train_accuracy > 0.6
    assert max(point.train_loss for point in curve) < 2


@pytest.mark.parametrize("architecture", BACKBONES)
def test_a_backbones_stated_input_is_what_timm_says(architecture, monkeypatch):
    plugin = TimmProbe(architecture=architecture)
    stated = plugin.expected()
    monkeypatch.setattr("bench_plugins.models.timm_models.BACKBONES", {})
    assert stated == plugin.expected()


@pytest.mark.parametrize("name", ["dinov2-probe", "timm:resnet18", "torchvision:resnet18"])
def test_a_pretrained_model_sees_the_edge_of_an_oblong_picture(tmp_path, name):
    pixels = np.zeros((300, 900, 3), np.uint8)
    pixels[:, -30:] = 255
    Image.fromarray(pixels).save(tmp_path / "part.png")
    recipe = load_model(name, {}).recipe(TASK)
    assert decode(tmp_path / "part.png", recipe.size, recipe.crop)[:, -1].min() > 200


@pytest.mark.parametrize("branches", [1, 2])
def test_speednet_can_be_exported_by_tracing(tmp_path, branches):
    job, files = make_job(tmp_path, "speednet", {"branches": branches}, side=16)
    network = fitter_for(job, files).context.network(job.work.model, 0).eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(network, (torch.zeros(1, 3, 16, 16),), content := io.BytesIO(), dynamo=False)
    assert b"MaxPool" in content.getvalue()


@pytest.mark.parametrize(
    ("name", "published", "body", "head"),
    [
        ("timm:test_resnet", lambda: timm.create_model("test_resnet"), "conv1.0.weight", "fc.weight"),
        ("timm:test_vit", lambda: timm.create_model("test_vit"), "blocks.0.mlp.fc1.weight", "head.weight"),
        (
            "torchvision:squeezenet1_1",
            torchvision.models.squeezenet1_1,
            "features.0.weight",
            "classifier.1.1.weight",
        ),
    ],
)
def test_local_weights_fill_the_body_at_any_size_and_leave_a_new_head(tmp_path, name, published, body, head):
    state, path = published().state_dict(), tmp_path / "weights.pth"
    torch.save(state, path)
    job, files = make_job(tmp_path, name, {"weights_file": str(path)}, {"size": 32})
    loaded = fitter_for(job, files).context.network(job.work.model, 0).state_dict()
    assert torch.equal(loaded[body], state[body])
    assert len(loaded[head]) == 3


def test_mnasnet_loads_weights_that_carry_no_version(tmp_path):
    state, path = torchvision.models.mnasnet0_5().state_dict(), tmp_path / "weights.safetensors"
    safetensors.torch.save_file(state, path)
    plugin = load_model("torchvision:mnasnet0_5", {})
    network = plugin.build(TASK, plugin.recipe(TASK))
    plugin.load(network, path)
    network.load_state_dict(dict(network.state_dict()))
    assert torch.equal(network.layers[0].weight, state["layers.0.weight"])


def test_vit_h_14_is_built_for_the_size_of_its_weights():
    plugin = load_model("torchvision:vit_h_14", {})
    with torch.device("meta"):
        assert plugin.build(TASK, plugin.recipe(TASK)).image_size == plugin.recipe(TASK).size == 518


def test_weights_at_a_url_are_fetched_once_and_unwrapped(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    torch.save({"state_dict": {"weight": torch.ones(2)}, "epoch": 3}, source := tmp_path / "weights.pth")
    path = url_weights(source.as_uri())
    source.unlink()
    assert url_weights(source.as_uri()) == path
    assert read_checkpoint(path)["weight"].tolist() == [1, 1]


def test_weights_of_another_network_are_refused(tmp_path):
    path = tmp_path / "other.safetensors"
    safetensors.torch.save_file({"other": torch.zeros(1)}, path)
    job, files = make_job(tmp_path, "timm:test_resnet", {"weights_file": str(path)})
    with pytest.raises(WeightsError, match="for another network"):
        fitter_for(job, files).context.network(job.work.model, 0)


@pytest.mark.parametrize("name", ["timm:resnet1800", "torchvision:resnet81", "timm:resnet18.a1_in1"])
def test_a_misspelt_architecture_gets_a_suggestion(name):
    with pytest.raises(PluginError, match="Did you mean 'resnet"):
        load_model(name, {}).recipe(Task(classes=2, train_images=10, image_size=32))


def test_a_named_model_whose_weights_cannot_be_had_fails(tmp_path):
    bench = Bench(tmp_path, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "hub"), CUDA_VISIBLE_DEVICES="")
    assert "cannot be downloaded" in bench("tune", BLOBS, "--model", "dinov2-probe", code=1).stderr
    assert bench.rows()["dinov2-probe"]["status"] == "failed"
