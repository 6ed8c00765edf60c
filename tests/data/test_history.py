import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmark.data.dataset import open_dataset, open_unsplit
from benchmark.data.history import load_splits, save_splits, seen_images
from benchmark.errors import DataError
from benchmark.store.records import Data, Entry, TestSet
from benchmark.store.results import Results
from tests.data.pictures import encoded, homes, labels, noted, scene, scenes, write


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


@pytest.fixture
def photos(tmp_path):
    return write(tmp_path / "photos", scenes({"a": 30, "b": 30}))


def run(results, folder, recorded=True, folds=None):
    """Open the folder and record an entry, as a run does. Format 1 did not record the splits."""
    dataset = open_dataset(str(folder), results=results)
    test = dataset.test
    data = Data(
        fingerprint=dataset.fingerprint, test_fingerprint=test.fingerprint, classes=dataset.classes,
        train_images=len(dataset.train), validation_images=len(dataset.validation), test_images=len(test),
        image_size=32, folds=folds,
        splits=save_splits(results, dataset.whole() if folds else dataset) if recorded else None,
    )  # fmt: skip
    test_set = TestSet(
        fingerprint=test.fingerprint, classes=dataset.all_classes, labels=test.labels.tolist(),
        groups=test.groups.tolist(), names=test.names,
    )  # fmt: skip
    entry = Entry(
        id=str(len(results.entries())), dataset=dataset.name, dataset_source=dataset.source, model="m",
        plugin="m", track="scratch", status="done", updated=datetime.now(UTC), command="",
        objective="accuracy", data=data, test_set=results.write_test_set(test_set),
    )  # fmt: skip
    results.write(results.entry_path(entry.id), entry)
    return dataset, entry


def grow(folder):
    return write(folder, scenes({"a/new": 20, "b/new": 20, "c": 10}, start=100))


def resized(seed):
    return encoded(scene(seed, (60, 48)), "JPEG", quality=95)


def seed_of(name):
    return int(name[2:-4]) + 30 * name.startswith("b")


def test_the_record_holds_each_image(results, photos):
    dataset, entry = run(results, photos)
    saved = load_splits(results, entry.data.splits)
    assert dict(zip(saved.names, np.array(saved.classes)[saved.labels], strict=True)) == labels(dataset)
    assert [saved.names[at] for at in np.flatnonzero(saved.assignment == 2)] == dataset.test.names
    assert dataset.fingerprint == open_dataset(str(photos)).fingerprint


def test_only_new_images_join_the_test_split(results, photos):
    before, _ = run(results, photos)
    after, _ = run(results, grow(photos).rename(photos.with_name("moved")))
    assert set(after.test.names) & set(before.names) == set(before.test.names)
    assert np.bincount(after.test.labels).tolist() == [10, 10, 2]
    assert open_dataset(after.source, results=results).fingerprint == after.fingerprint
    assert set(open_dataset(after.source).test.names) & set(before.names) != set(before.test.names)


def test_relabelled_images_keep_their_side(results, photos):
    before, _ = run(results, photos)
    (photos / "c").mkdir()
    for name in before.train.names[:10] + before.test.names[:1]:
        (photos / name).rename(photos / "c" / name.replace("/", "-"))
    write(photos, scenes({"a/new": 1}, start=100))
    after = open_dataset(str(photos), results=results)
    assert {name.replace("c/", "").replace("-", "/") for name in after.test.names} - {"a/new/0.png"} == set(
        before.test.names
    )


def test_twins_follow_their_originals_even_when_those_have_gone(results, photos):
    before, _ = run(results, photos)
    shutil.rmtree(photos)
    write(photos, {f"{name[0]}/{seed_of(name)}.jpg": resized(seed_of(name)) for name in before.names})
    after = open_dataset(str(photos), results=results)
    assert {int(name[2:-4]) for name in after.test.names} == set(map(seed_of, before.test.names))


def test_an_image_that_comes_back_is_remembered(results, photos, tmp_path):
    first, _ = run(results, photos)
    (photos / "b").rename(tmp_path / "b")
    run(results, grow(photos))
    shutil.copytree(tmp_path / "b", photos / "b", dirs_exist_ok=True)
    assert set(open_dataset(str(photos), results=results).test.names) & set(first.names) == set(
        first.test.names
    )


@pytest.mark.parametrize("name", ["photos", "moved"])
def test_an_entry_that_knows_only_its_test_names_is_kept_to(results, photos, name):
    before, _ = run(results, photos, recorded=False)
    after = open_dataset(str(grow(photos).rename(photos.with_name(name))), results=results)
    assert {name for name in after.test.names if name[0] != "c"} == set(before.test.names)
    assert np.bincount(after.test.labels).tolist() == [6, 6, 2]


@pytest.mark.parametrize("recorded", [True, False])
def test_other_images_with_the_same_names_are_carved_afresh(results, photos, tmp_path, recorded):
    _, entry = run(results, photos, recorded)
    other = str(write(tmp_path / "other", scenes({"a": 30, "b": 30}, start=500)))
    assert open_dataset(other, results=results).fingerprint == open_dataset(other).fingerprint
    assert not seen_images(results, entry, open_unsplit(other)).any()


def test_after_cross_validation_only_new_images_are_tested_if_there_are_enough(results, photos):
    before, entry = run(results, photos, folds=5)
    assert seen_images(results, entry, before).all()
    again = open_dataset(str(photos), results=results)
    assert again.fingerprint == before.fingerprint
    assert noted(again, "cross-validated")
    after = open_dataset(str(grow(photos)), results=results)
    assert (len(after.test), set(after.test.names) & set(before.names)) == (22, set())


def test_images_that_were_all_trained_on_are_refused(results, photos):
    for name in run(results, photos)[0].test.names:
        (photos / name).unlink()
    with pytest.raises(DataError, match=r"No image of photos can be a test image.* new --results"):
        open_dataset(str(photos), results=results)


@pytest.mark.parametrize("recorded", [True, False])
def test_seen_images_are_the_trained_ones_and_their_twins(results, photos, tmp_path, recorded):
    dataset, entry = run(results, photos, recorded)
    assert seen_images(results, entry, dataset).tolist() == [
        homes(dataset)[n] != "test" for n in dataset.names
    ]
    files = {
        "a/copy.png": (photos / dataset.validation.names[0]).read_bytes(),
        "a/twin.jpg": resized(seed_of(dataset.train.names[0])),
        "b/twin of a test image.jpg": resized(seed_of(dataset.test.names[0])),
        "b/new.jpg": resized(999),
    }
    outside = open_unsplit(str(write(tmp_path / "outside", files)))
    seen = seen_images(results, entry, outside)
    assert set(np.array(outside.names)[seen]) == {"a/copy.png", "a/twin.jpg"}
    shutil.rmtree(photos)
    assert np.array_equal(seen_images(results, entry, outside), seen if recorded else None)
