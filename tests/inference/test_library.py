import json
import pkgutil
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import benchmark
from tests.inference.commands import bench, spawn


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    script = "import sys, benchmark.cli.app; print({'numpy', 'torch', 'pandas', 'ray'} & set(sys.modules))"
    assert spawn("-c", script).stdout == "set()\n"


def test_no_subpackage_can_shadow_a_function():
    assert not set(benchmark.__all__) & {module.name for module in pkgutil.iter_modules(benchmark.__path__)}
    assert all(callable(getattr(benchmark, name)) for name in benchmark.__all__)


def test_the_frame_has_the_rows_of_the_command():
    rows = json.loads(bench("leaderboard", "--format", "json").stdout)
    frame = benchmark.load_leaderboard("photos", results="results")
    with pytest.raises(benchmark.BenchError, match="macro_f1"):
        benchmark.load_leaderboard(metric="macro-f1")
    assert list(frame.id) == [row["id"] for row in rows]
    assert list(frame.accuracy.dropna()) == [row["accuracy"] for row in rows if row["accuracy"] is not None]


def test_every_kind_of_image_gets_the_same_answer():
    model, path = benchmark.load_model("photos/speednet"), Path("new/1.png")
    array = np.array(Image.open(path))
    answers = model.predict([path, str(path), path.read_bytes(), Image.fromarray(array), array])
    answers += model.predict(array) + model.predict(np.stack([array, array]))
    assert [answer.confidence for answer in answers] == pytest.approx([answers[0].confidence] * 8, abs=1e-5)
    with pytest.raises(benchmark.BenchError, match="not int"):
        model.predict([3])


def test_loading_a_model_leaves_the_callers_random_numbers_alone():
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return random.random(), np.random.rand(), torch.rand(1).item()

    assert draws(lambda: benchmark.load_model("photos/speednet")) == draws(lambda: None)


@pytest.mark.parametrize(
    ("options", "cause"), [({"trails": 1}, "Did you mean 'trials'"), ({"seeds": -1}, "seeds")]
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(benchmark.BenchError, match=cause):
        benchmark.run("quickstart", **options)
