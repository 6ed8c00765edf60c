import random
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import benchmark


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
