import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

from bench_plugins.datasets.flowers import CLASSES
from benchmark.data.dataset import open_dataset
from benchmark.errors import BenchError, DataError
from tests.data.pictures import encoded, hub_parquet, labels, scene, scenes, sizes, write

REAL_DATA = Path(os.environ.get("BENCH_DATA_DIR") or os.devnull)
PLUGIN = """
import random
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark.api.datasets import DatasetPlugin, Sample


class Mine(DatasetPlugin):
    def samples(self):
        paths = sorted(Path(__file__).parent.glob("*/*.*g"))
        for path in random.sample(paths, len(paths)):
            with Image.open(path) as image:
                yield {}
"""


def local_plugin(folder, sample):
    return str(write(folder, {"mine.py": PLUGIN.format(sample).encode()}) / "mine.py")


@pytest.mark.parametrize("image", ["path", "path.read_bytes()", "image", "image.copy()", "np.asarray(image)"])
def test_a_plugin_may_give_images_in_any_form_and_order(tmp_path, image):
    write(tmp_path, {f"{at % 2}/{at}.png": encoded(scene(at, (70, 70))) for at in range(20)})
    dataset = open_dataset(local_plugin(tmp_path, f"Sample(image={image}, label=int(path.parent.name))"))
    pixels = np.load(dataset.prepared(70, None))[dataset.train.indices]
    folders = open_dataset(str(tmp_path))
    assert dataset.fingerprint == folders.fingerprint
    assert np.array_equal(pixels, [scene(int(Path(name).stem), (70, 70)) for name in folders.train.names])


def test_an_edited_plugin_is_noticed(tmp_path):
    write(tmp_path, scenes({"a": 5, "b": 5}))
    assert open_dataset(local_plugin(tmp_path, "Sample(image=path, label=path.parent.name)")).classes == [
        "a",
        "b",
    ]
    edited = local_plugin(tmp_path, "Sample(image=path, label=path.parent.name.upper())")
    assert open_dataset(f"{edited}:Mine").classes == ["A", "B"]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("path, 0", "must yield Sample objects, not tuple"),
        ("1 / 0", "'mine' cannot be read: ZeroDivisionError"),
        ("Sample(image=[1], label=0)", "must be a path, bytes, a PIL image or an array, not list"),
        ("Sample(image=path, label=0, split='tran')", "unknown split 'tran'. Did you mean 'train'"),
        ("Sample(image=path, label=0, split='test')", "no training images"),
    ],
)
def test_a_broken_plugin_is_explained(tmp_path, sample, message):
    with pytest.raises(BenchError, match=message):
        open_dataset(local_plugin(write(tmp_path, scenes({"a": 2})), sample))


def test_digits_are_those_of_scikit_learn():
    from sklearn.datasets import load_digits

    dataset, digits = open_dataset("digits"), load_digits()
    assert (sizes(dataset), dataset.fingerprint, dataset.image_size) == (
        [1151, 287, 359],
        "22dfe23996752e09",
        8,
    )
    rows = [int(name.removeprefix("#")) for name in dataset.test.names]
    assert np.array_equal(dataset.test.labels, digits.target[rows])
    assert np.array_equal(
        np.load(dataset.prepared(8, None))[dataset.test.indices, ..., 0],
        np.rint(digits.images[rows] * 255 / 16),
    )


def test_a_folder_hidden_by_a_plugins_name_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, scenes({"digits/a": 5, "digits/b": 5})))
    assert "write ./digits" in open_dataset("digits").notes[0]
    assert open_dataset("./digits").classes == ["a", "b"]


def test_reopening_imports_nothing_heavy():
    open_dataset("digits").prepared(8, None)
    script = (
        "import sys; from benchmark.data.dataset import open_dataset\n"
        "open_dataset('digits').prepared(8, None)\n"
        "print(*{'torch', 'sklearn', 'pandas', 'scipy', 'pyarrow', 'PIL.Image'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_cifar_and_its_parts_come_from_a_copy_in_any_layout(tmp_path, monkeypatch):
    classes = ["lizard", "snake", "train"]
    rows = [(image, at % 3) for at, image in enumerate(scenes({"x": 45}).values())]
    parts = {"train": rows[:30], "test": rows[30:]}
    write(
        tmp_path, {f"cifar100/{n}.parquet": hub_parquet(r, classes, "fine_label") for n, r in parts.items()}
    )
    monkeypatch.setenv("BENCH_DATA_DIR", str(tmp_path))
    assert open_dataset("cifar100").classes == classes
    assert open_dataset("cifar100:coarse").classes == ["reptiles", "vehicles_1"]
    reptiles = open_dataset("reptiles")
    assert (reptiles.classes, sizes(reptiles)) == (["lizard", "snake"], [16, 4, 10])
    assert reptiles.fingerprint == open_dataset("cifar100:reptiles").fingerprint


def test_without_a_copy_cifar_is_downloaded_once(monkeypatch):
    calls = []

    def reader(root, train, download):
        calls.append((root.parent.name, download))
        if len(calls) == 1:
            raise OSError("no route")
        images = [np.asarray(scene(at + 100 * train)) for at in range(10)]
        return SimpleNamespace(data=images, targets=[0, 1] * 5, classes=["cat", "dog"])

    monkeypatch.setitem(sys.modules, "torchvision", SimpleNamespace(datasets=SimpleNamespace(CIFAR10=reader)))
    with pytest.raises(DataError, match=r"Cannot download cifar10: OSError: no route.*BENCH_DATA_DIR"):
        open_dataset("cifar10")
    assert sizes(open_dataset("cifar10")) == sizes(open_dataset("cifar10")) == [8, 2, 10]
    assert calls == [("downloads", True)] * 3


def test_flowers_in_the_official_layout(tmp_path, monkeypatch):
    folder = tmp_path / "flowers102" / "flowers-102"
    write(folder, {f"jpg/image_{at:05d}.jpg": encoded(scene(at), "JPEG") for at in range(1, 7)})
    savemat(folder / "imagelabels.mat", {"labels": [1, 102] * 3})
    savemat(folder / "setid.mat", {"trnid": [5, 6], "valid": [1, 2], "tstid": [3, 4]})
    monkeypatch.setenv("BENCH_DATA_DIR", str(tmp_path))
    dataset = open_dataset("flowers102")
    assert sorted(dataset.train.names) == ["image_00005.jpg", "image_00006.jpg"]
    assert labels(dataset)["image_00001.jpg"] == "pink primrose"
    assert labels(dataset)["image_00004.jpg"] == "blackberry lily"
    assert len(set(CLASSES)) == 102


@pytest.mark.skipif(not (REAL_DATA / "cifar100").is_dir(), reason="BENCH_DATA_DIR holds no CIFAR-100")
def test_the_real_reptiles_keep_their_splits(monkeypatch):
    monkeypatch.setenv("BENCH_DATA_DIR", str(REAL_DATA))
    dataset = open_dataset("reptiles")
    assert (sizes(dataset), dataset.fingerprint) == ([2000, 500, 500], "88196c0754018d44")
