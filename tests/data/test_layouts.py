import io
import shutil
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest

from benchmark.data.dataset import check_source, open_dataset
from benchmark.errors import BenchError, DataError
from tests.data.pictures import homes, hub_parquet, labels, noted, scenes, sizes, write

PETS = scenes({"cat": 10, "dog": 10})
CLUTTER = dict.fromkeys(
    [
        *(".DS_Store", "README.md", "cat/._0.png", "cat/Thumbs.db", "cat/IMG_1.MOV", "dog/IMG_1.AAE"),
        *("__MACOSX/cat/._0.png", ".ipynb_checkpoints/0-checkpoint.png", "dog/.ipynb_checkpoints/0.png"),
    ],
    PETS["cat/0.png"],
)


def opened(folder, files, **options):
    return open_dataset(str(write(folder, files)), options)


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return str(path)


def test_every_container_gives_the_same_dataset(tmp_path):
    plain = opened(tmp_path / "plain", PETS)
    renamed = {name.replace("/", "/renamed ").replace("0", "zero"): image for name, image in PETS.items()}
    write(tmp_path / "wrapper" / "pets", {**renamed, **CLUTTER})
    table = "path,label\n" + "".join(f"{name},{name[:3]}\n" for name in reversed(PETS))
    write(
        tmp_path / "listed",
        {**{f"images/{name}": image for name, image in PETS.items()}, "labels.csv": table.encode()},
    )
    parquet = hub_parquet([(image, int(name[:3] == "cat")) for name, image in PETS.items()], ["dog", "cat"])
    paths = [
        tmp_path / "wrapper",
        shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "wrapper"),
        shutil.make_archive(tmp_path / "pets", "gztar", tmp_path / "wrapper"),
        shutil.make_archive(tmp_path / "only" / "listed", "tar", tmp_path, "listed"),
        tmp_path / "only",
        tmp_path / "listed" / "labels.csv",
        write(tmp_path / "hub", {"data/train-00000-of-00001.parquet": parquet}),
    ]
    assert (plain.classes, sizes(plain)) == (["cat", "dog"], [12, 4, 4])
    for path in paths:
        other = open_dataset(str(path))
        assert (other.fingerprint, other.notes) == (plain.fingerprint, plain.notes), path
        assert np.array_equal(other.train.labels, plain.train.labels)
        assert other.prepared(8, None) == plain.prepared(8, None)


@pytest.mark.parametrize(
    "names",
    [("train", "val", "test"), ("Train", "VALID", "Test"), ("training_set", "validation", "test/test")],
)
def test_given_splits_are_kept(tmp_path, names):
    folders = {f"{split}/{label}": n for split, n in zip(names, (4, 3, 5), strict=True) for label in "ab"}
    dataset = opened(tmp_path, scenes(folders))
    assert (dataset.classes, sizes(dataset), dataset.carved, dataset.notes) == (
        ["a", "b"],
        [8, 6, 10],
        [],
        [],
    )


def test_val_is_held_back_when_there_is_no_test(tmp_path):
    dataset = opened(tmp_path, scenes({"train/a": 10, "train/b": 10, "val/a": 5, "val/b": 5}))
    assert sizes(dataset) == [16, 4, 10]
    assert all(name.startswith("val/") for name in dataset.test.names)
    assert dataset.validation_carved
    assert noted(dataset, "held back as the test split")


def test_a_class_may_be_called_train_or_valid(tmp_path):
    assert opened(tmp_path, scenes({"train": 5, "valid": 5, "bus": 5})).classes == ["bus", "train", "valid"]


def test_unlabelled_test_images_are_set_aside(tmp_path):
    dataset = opened(tmp_path / "folders", scenes({"train/a": 10, "train/b": 10, "test": 7}))
    assert sizes(dataset) == [12, 4, 4]
    assert noted(dataset, "Ignored", "7 images")
    rows = [(image, at // 10) for at, image in enumerate(PETS.values())]
    hidden = [(image, -1) for image in scenes({"x": 30}, 100).values()]
    files = {"train.parquet": hub_parquet(rows, ["a", "b"]), "test.parquet": hub_parquet(hidden, ["a", "b"])}
    dataset = opened(tmp_path / "hub", files)
    assert sizes(dataset) == [12, 4, 4]
    assert noted(dataset, "test split", "30 images lack labels")


def test_labels_never_shift_when_splits_have_different_classes(tmp_path):
    (tmp_path / "train" / "a empty").mkdir(parents=True)
    folders = ["train/b", "train/c", "train/d", "val/c", "val/d", "test/a", "test/b", "test/d"]
    dataset = opened(tmp_path, scenes(dict.fromkeys(folders, 2)))
    assert (dataset.classes, dataset.all_classes) == (["b", "c", "d"], ["b", "c", "d", "a"])
    assert all(name.split("/")[1] == label for name, label in labels(dataset).items())
    assert noted(dataset, "empty", "train/a empty")
    assert noted(dataset, "in test but not in train", ": a.")
    assert noted(dataset, "no validation images: b.")
    assert noted(dataset, "under 5 test images", ": a, b, d.")


def test_class_names_are_text_in_natural_order(tmp_path):
    names = ["2", "007", "10", "NA", "None", "crème brûlée", "猫"]
    files = scenes({unicodedata.normalize("NFD", name): 3 for name in names})
    assert opened(tmp_path / "folders", files).classes == names
    assert open_dataset(zipped(tmp_path / "folders.zip", files)).classes == names


def test_what_is_not_used_is_said(tmp_path):
    dataset = opened(tmp_path, {**PETS, **scenes({"cat/more": 1, ".": 1}, 50), "dog/raw.CR2": b"II*\0"})
    assert len(homes(dataset)) == 21
    assert noted(dataset, "outside the class folders", "0.png")
    assert noted(dataset, "part of that class", "cat/more")
    assert noted(dataset, "1 .cr2")


def test_a_link_back_up_is_not_followed(tmp_path):
    write(tmp_path, PETS)
    (tmp_path / "cat" / "up").symlink_to(tmp_path)
    assert len(homes(open_dataset(str(tmp_path)))) == 20


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README": b"hello"}, "holds no images"),
        (scenes({".": 3}), "no class folders"),
        (scenes({"cat": 3}), "two classes or more, but has images only in cat"),
        (scenes({"train/cat": 5, "test/dog": 5}), "two classes or more to train on"),
        (scenes({"train": 5, "test": 5}), "only in test, train"),
        (scenes({"a": 2, "b": 2}), "too small to spare a validation split"),
        (scenes({"a/" * 25 + "b": 1}), "nested past the limit of 20"),
        ({"train.parquet": b"PAR1 cut short"}, "not a readable parquet file"),
        ({"train.parquet": hub_parquet([(b"", 7)], ["a", "b"])}, "row 1 has the label 7"),
        ({"one/train.parquet": b"", "two/train.parquet": b""}, "several folders: one, two"),
    ],
)
def test_a_folder_that_is_no_dataset_is_explained(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        opened(tmp_path, files)


@pytest.mark.parametrize(
    "name", ["../outside.png", "cat/../../outside.png", "..\\outside.png", "C:/outside.png"]
)
def test_an_archive_cannot_escape_its_folder(tmp_path, monkeypatch, name):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    for path in (zipped(tmp_path / "bad.zip", {**PETS, name: b"x"}), str(tmp_path / "bad.tar")):
        with pytest.raises(DataError, match="would land outside its folder"):
            open_dataset(path)
    assert not list(tmp_path.rglob("*.png"))


def test_a_tar_may_hold_hard_links_but_not_symbolic_ones(tmp_path):
    folder = write(tmp_path / "pets", PETS)
    (folder / "cat" / "copy.png").hardlink_to(folder / "cat" / "0.png")
    archive = shutil.make_archive(tmp_path / "hard", "tar", folder)
    assert open_dataset(archive).fingerprint == open_dataset(str(folder)).fingerprint
    (folder / "cat" / "link").symlink_to(tmp_path)
    with pytest.raises(DataError, match="cat/link is a link"):
        open_dataset(shutil.make_archive(tmp_path / "soft", "tar", folder))


def test_an_archive_that_swells_or_is_damaged_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"swells past the limit of 100 MB"):
        open_dataset(zipped(tmp_path / "swells.zip", {"cat/0.png": bytes(101_000_000)}))
    whole = tmp_path / shutil.make_archive(tmp_path / "pets", "gztar", write(tmp_path / "pets", PETS))
    whole.write_bytes(whole.read_bytes()[:20_000])
    with pytest.raises(DataError, match="Cannot unpack"):
        open_dataset(str(whole))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cifar-100", {}, "Did you mean 'cifar100'"),
        ("cifar100:reptile", {}, "Did you mean 'reptiles'"),
        ("reptiles:trees", {}, "takes no argument"),
        ("hf", {}, "hf:<owner>/<name>"),
        ("hf:beans", {}, "hf:<owner>/<name>"),
        ("./fotos", {}, "no file or folder .* Did you mean 'photos'"),
        ("photos", {"group_burst": False}, "Did you mean 'group_bursts'"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(tmp_path, monkeypatch, name, options, message):
    (tmp_path / "photos").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BenchError, match=message):
        check_source(name, options)
