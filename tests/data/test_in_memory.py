"""Datasets that are given as Python objects."""

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.data.dataset import open_dataset
from benchmark.data.readers.in_memory import as_source
from benchmark.errors import DataError
from tests.data.pictures import encoded, scene, write
from tests.data.reading import read

PICTURES = [scene(at) for at in range(20)]
X = np.stack(PICTURES)
Y = np.arange(20) // 10
NAMES = [f"{label}/{at}.png" for at, label in enumerate(Y)]
TENSORS = torch.from_numpy(X).permute(0, 3, 1, 2) / 255


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return ({"img": image, "target": label} for image, label in zip(PICTURES, Y, strict=True))


@pytest.mark.parametrize(
    "data",
    [
        pytest.param((X, Y), id="arrays"),
        pytest.param((X, np.eye(2)[Y]), id="one-hot"),
        pytest.param({"images": X, "labels": Y}, id="named arrays"),
        pytest.param((PICTURES, pd.Series(Y)), id="PIL images"),
        pytest.param((NAMES, Y), id="paths"),
        pytest.param((TENSORS, torch.from_numpy(Y)), id="tensors"),
        pytest.param(torch.utils.data.TensorDataset(TENSORS, torch.from_numpy(Y)), id="torch dataset"),
        pytest.param(Stream(), id="iterable dataset"),
        pytest.param(pd.DataFrame({"shot": NAMES, "label": Y * 1.0, "age": 7}), id="frame of paths"),
        pytest.param(pd.DataFrame({"pixels": list(X), "label": pd.Categorical(Y)}), id="frame of arrays"),
    ],
)
def test_objects_give_the_dataset_that_their_files_give(tmp_path, monkeypatch, data):
    monkeypatch.chdir(write(tmp_path, dict(zip(NAMES, map(encoded, PICTURES), strict=True))))
    name = as_source(data)
    monkeypatch.chdir("/")
    assert open_dataset(name).fingerprint == open_dataset(str(tmp_path)).fingerprint


def test_splits_are_kept():
    expected = "test: 0 2, 1 2; train: 0 8, 1 8"
    held = np.arange(20) % 5 == 0
    assert read(as_source({"train": (X[~held], Y[~held]), "test": (X[held], Y[held])})) == expected
    frame = pd.DataFrame({"image": PICTURES, "kind": Y, "is_test": held, "age": Y[::-1] + 5})
    assert read(as_source(frame), columns={"label": "kind"}) == expected


def test_a_torch_dataset_keeps_its_class_names():
    data = torch.utils.data.TensorDataset(TENSORS, torch.from_numpy(Y))
    data.classes = ["tench, fish", "dog"]
    assert read(as_source(torch.utils.data.Subset(data, range(8, 14)))) == "train: dog 4, tench, fish 2"


def test_several_labels_and_missing_ones():
    assert read(as_source((X[:3], [["a"], ["a", "b"], []]))) == "train: a 1, a+b 1, none 1"
    assert (
        read(as_source((X[:3], pd.DataFrame({"a": [1, 1, 0], "b": [0, 1, 0]}))))
        == "train: a 1, a+b 1, none 1"
    )
    assert (
        read(as_source(pd.DataFrame({"image": list(X[:3]), "label": [1, None, 2]}))) == "train: 1 1, 2 1, ? 1"
    )


def test_the_name_follows_the_content():
    assert as_source((X, Y)) == as_source((X.copy(), list(Y))) != as_source((X, 1 - Y))
    assert open_dataset(as_source((X, Y), "my scans v1.2")).name == "my scans v1.2"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X, "lone ndarray"),
        ((X, Y[:3]), "20 images but 3 labels"),
        ((X.reshape(20, -1), Y), "Reshape"),
        ([], "no images"),
        (PICTURES, "an image and its label"),
    ],
    ids=["no labels", "too few labels", "flat", "empty", "only images"],
)
def test_unusable_objects_are_explained(data, message):
    with pytest.raises(DataError, match=message):
        as_source(data)
