from pathlib import Path

import pytest

from benchmark.api import Task
from benchmark.authoring.checks import check_dataset, check_model, findings
from benchmark.errors import PluginError
from benchmark.registry import installed
from tests.inference.commands import bench

MODEL = """
import torch
from torch import nn
from benchmark.api import *

class Network(nn.Module):
    def __init__(self, task, recipe):
        super().__init__()
        self.dropout = nn.Dropout(recipe.dropout)
        self.head = nn.Linear(3 * recipe.size**2, task.classes)
        nn.init.zeros_(self.head.weight)
        self.gain = 1

    def forward(self, images):
        return self.head(self.dropout(images.flatten(1))) * self.gain

class Model(ModelPlugin):
    def build(self, task, recipe):
        return Network(task, recipe)
    # more
"""
DATASET = """
import numpy as np
from benchmark.api import *

class Data(DatasetPlugin):
    def samples(self):
        images = np.random.default_rng(0).integers(0, 256, (61, 8, 8), np.uint8)
        for at in range(60):
            yield Sample(image=images[at], label=at % 2, split="test" if at < 10 else "train", group=at)
        # more
"""
SCRATCH = {"pretrained": False}
BUILT_IN = {
    "small-cnn": {},
    "speednet": {},
    "resnet10-cifar": {},
    "timm:test_resnet": SCRATCH,
    "probe:test_resnet": SCRATCH,
    "torchvision:shufflenet_v2_x0_5": SCRATCH,
    "dinov2-probe": SCRATCH,
    "efficientnet-b4-progressive": SCRATCH | {"architecture": "test_efficientnet"},
}


def failures(source):
    Path("mine.py").write_text(source)
    return {found.check: found.detail for found in findings(None, "mine.py", {}) if not found.passed}


def test_every_built_in_model_is_listed_here():
    ours = {name for name, points in installed("model").items() if points[0].dist.name == "bench"}
    assert {name.partition(":")[0] for name in BUILT_IN} == ours


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_model_passes(name):
    task = Task(classes=5, train_images=500, image_size=32) if name == "dinov2-probe" else None
    assert {found.detail for found in findings("model", name, BUILT_IN[name], task)} == {""}


def test_sound_plugins_pass():
    assert failures(MODEL) == failures(DATASET) == {}
    assert bench("check", "digits").returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "check", "cause"),
    [
        ("task.classes", "10", "output shapes", "returned (3, 10)"),
        ("3 * recipe.size**2", "3072", "output shapes", "8 px"),
        ("flatten(1)", "view(len(images), -1)", "output shapes", "mine.py, line 15"),
        ("return Network(task, recipe)", "pass", "output shapes", "not NoneType"),
        ("nn.Dropout(recipe.dropout)", "nn.Dropout(0.3)", "dropout has an effect", "changes nothing"),
        ("* self.gain", ".squeeze()", "scoring is repeatable", "squeeze"),
        ("* self.gain", "- images.mean()", "scoring is repeatable", "rest of its batch"),
        ("* self.gain", ".detach()", "a step trains it", "grad"),
        ("# more", "def initialise(self, net, _): net.gain = 9", "saved weights restore it", "buffers"),
        (
            "# more",
            "def space(self, _): return {'lrr': Dimension(low=1, high=2)}",
            "recipe and search space",
            "'lr'",
        ),
        ("import torch", "import nothing", "it loads", "No module named 'nothing'"),
    ],
)
def test_a_fault_in_a_model_is_named(old, new, check, cause):
    assert cause in failures(MODEL.replace(old, new))[check]


def test_dropout_may_be_unused_if_it_is_not_searched():
    unused = MODEL.replace("nn.Dropout(recipe.dropout)", "nn.Identity()")
    assert failures(unused.replace("# more", "def space(self, _): return {}")) == {}


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("default_rng(0)", "default_rng()", "samples are the same each time"),
        ("# more", "yield Sample(image=b'junk', label=0)", "images are readable"),
        ("# more", "yield Sample(image=images[60], label=2, split='test')", "labels are in range"),
        ("# more", "yield Sample(image=images[0], label=0)", "splits are disjoint"),
        ("# more", "yield Sample(image=images[60], label=0, group=1)", "groups are undivided"),
        ("at % 2", "0", "it opens"),
    ],
)
def test_a_fault_in_a_dataset_is_named(old, new, check):
    assert list(failures(DATASET.replace(old, new))) == [check]


def test_authors_get_an_error_and_the_command_an_exit_code():
    Path("model.py").write_text(MODEL.replace("task.classes", "10"))
    Path("data.py").write_text(DATASET.replace("# more", "yield Sample(image=images[0], label=0)"))
    with pytest.raises(PluginError, match="output shapes"):
        check_model("model.py")
    with pytest.raises(PluginError, match="splits are disjoint"):
        check_dataset("data.py")
    done = bench("check", "model.py")
    assert done.returncode == 1
    assert "FAILED  output shapes" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["spednet"], "Did you mean 'speednet'"),
        (["absent.py"], "Cannot read"),
        (["speednet", "--option", "width=3"], "Did you mean 'widths'"),
        (["speednet", "--option", "widths"], "KEY=VALUE"),
    ],
)
def test_bad_input_is_explained(words, cause):
    done = bench("check", *words)
    assert done.returncode == 2
    assert cause in done.stderr
