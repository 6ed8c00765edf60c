from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

from benchmark.data.dataset import open_dataset, open_unsplit
from benchmark.data.splits.near_duplicates import find_near_duplicates
from benchmark.data.splits.split import assign_folds, hold_out
from benchmark.errors import DataError
from tests.data.pictures import encoded, homes, labels, noted, scene, scenes, sizes, write

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def carve(classes, groups, most=None):
    numbers = np.unique(classes, return_inverse=True)[1]
    return set(np.flatnonzero(hold_out(numbers, np.array(groups), most)).tolist())


@quick
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 30)), max_size=80))
def test_carving_keeps_groups_whole_and_every_class_in_train(images):
    held = carve([label for label, _ in images], [group for _, group in images])
    kept = [image for at, image in enumerate(images) if at not in held]
    assert not {group for _, group in kept} & {images[at][1] for at in held}
    assert {label for label, _ in kept} == {label for label, _ in images}


@quick
@given(st.lists(st.integers(3, 200), min_size=1, max_size=8), st.integers(1, 150))
def test_carving_takes_a_fifth_of_each_class_up_to_a_limit(counts, most):
    classes = [str(label) for label, count in enumerate(counts) for _ in range(count)]
    held = carve(classes, range(len(classes)))
    assert Counter(classes[at] for at in held) == {str(label): round(n / 5) for label, n in enumerate(counts)}
    assert len(carve(classes, range(len(classes)), most)) == min(most, len(held))


@quick
@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 30)), min_size=2, max_size=80),
    st.integers(2, 6),
    st.booleans(),
)
def test_folds_keep_groups_whole_and_none_is_empty(images, k, multi_label):
    classes, groups = np.array(images).T
    classes = classes[:, None] & [1, 2, 4] > 0 if multi_label else classes
    if k > len(set(groups)):
        with pytest.raises(DataError, match="number of folds"):
            assign_folds(classes, groups, k)
        return
    folds = assign_folds(classes, groups, k)
    assert set(folds) == set(range(k))
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


@quick
@given(st.lists(st.integers(3, 40), min_size=2, max_size=6), st.integers(2, 6))
def test_folds_share_each_class_evenly(counts, k):
    classes = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    folds = assign_folds(classes, np.arange(len(classes)), k)
    assert max(np.ptp(np.bincount(folds[classes == label], minlength=k)) for label in set(classes)) <= 1


def test_each_of_several_labels_gets_its_share():
    tags = np.random.default_rng(0).random((1000, 4)) < [0.6, 0.3, 0.05, 0.01]
    held, folds = hold_out(tags, np.arange(1000)), assign_folds(tags, np.arange(1000), 5)
    for chosen in (held, *(folds == fold for fold in range(5))):
        assert np.abs(tags[chosen].sum(axis=0) - tags.sum(axis=0) / 5).max() <= 3
        assert abs(chosen.sum() - 200) <= 10


def test_every_image_is_tested_in_one_fold_of_one_array(tmp_path):
    dataset = open_dataset(
        str(write(tmp_path, scenes({"train/a": 12, "train/b": 12, "test/a": 3, "test/c": 1})))
    )
    folds, whole = dataset.folds(4), dataset.whole()
    assert sorted(at for fold in folds for at in fold.test.indices) == list(range(28))
    assert (sizes(whole), whole.classes) == ([23, 5, 0], ["a", "b", "c"])
    for fold in folds:
        assert (sum(sizes(fold)), len(fold.test), fold.classes) == (28, 7, whole.classes)
        assert np.array_equal(fold.labels, dataset.labels)
        assert fold.prepared(8, None) == dataset.prepared(8, None)


def test_multi_label_data_is_a_table_of_booleans(tmp_path):
    tags = {f"{at}.png": [tag for bit, tag in enumerate("pqr") if at >> bit & 1] for at in range(40)}
    rows = "".join(f"{name},{','.join(str(int(tag in tags[name])) for tag in 'pqr')}\n" for name in tags)
    files = {name: encoded(scene(at)) for at, name in enumerate(tags)}
    dataset = open_dataset(str(write(tmp_path, files | {"labels.csv": f"path,p,q,r\n{rows}".encode()})))
    assert (dataset.multi_label, dataset.classes) == (True, ["p", "q", "r"])
    assert dataset.labels.tolist() == [[tag in tags[name] for tag in "pqr"] for name in dataset.names]
    assert np.abs(dataset.test.labels.sum(axis=0) - 4).max() <= 1


def test_any_labelled_images_open_unsplit(tmp_path):
    dataset = open_unsplit(str(write(tmp_path, scenes({"test/a": 1, "test/b": 1}))))
    assert (sizes(dataset), dataset.classes) == ([2, 0, 0], ["a", "b"])


def test_a_class_of_few_large_groups_is_still_scored():
    assert len(carve(["a"] * 30, [at // 15 for at in range(30)])) == 15


def test_a_class_of_two_images_trains_and_is_flagged(tmp_path):
    dataset = open_dataset(str(write(tmp_path, scenes({"common": 50, "rare": 2}))))
    assert (sizes(dataset), dataset.imbalance) == ([34, 8, 10], 16)
    assert noted(dataset, "no test images: rare.")


def test_test_labels_change_nothing_about_train_or_validation(tmp_path):
    train = scenes({"train/a": 15, "train/b": 15})
    test = [*scenes({"test": 5}, 100).values(), train["train/a/0.png"]]
    one, other = (
        open_dataset(
            str(write(tmp_path / order, train | {f"test/{order[at]}/{at}.png": test[at] for at in range(6)}))
        )
        for order in ("00aabb", "bba00a")
    )
    assert one.classes == other.classes == ["a", "b"]
    assert one.test.fingerprint != other.test.fingerprint
    assert one.prepared(8, None) == other.prepared(8, None)
    for name in ("train", "validation"):
        for key in ("fingerprint", "names", "labels", "groups"):
            assert np.array_equal(getattr(one.splits[name], key), getattr(other.splits[name], key))


def test_copies_are_shown_and_never_split(tmp_path):
    files = scenes({"a": 15, "b": 15})
    copies = {f"{'ab'[at % 2]}/copy of {at}.bmp": encoded(scene(at), "BMP") for at in range(15)}
    dataset = open_dataset(str(write(tmp_path, files | copies)))
    assert [len(set(same["splits"])) for same in dataset.audit.duplicates] == [1] * 15
    assert noted(dataset, "more than one label in 7 cases")


def test_copies_across_given_splits_are_kept_and_counted(tmp_path):
    files = scenes({"train/a": 5, "train/b": 5, "test/b": 1})
    dataset = open_dataset(str(write(tmp_path, files | {"test/a/leak.png": files["train/a/0.png"]})))
    assert labels(dataset)["test/a/leak.png"] == "a"
    assert [same["paths"] for same in dataset.audit.duplicates] == [["train/a/0.png", "test/a/leak.png"]]
    assert noted(dataset, "more than one split in 1 case")


def test_bad_images_are_left_out_and_named(tmp_path):
    good = scenes({"a": 10, "b": 10})
    bad = {
        "a/cut.jpg": encoded(scene(99, (200, 200)), "JPEG")[:2000],
        "a/empty.png": b"",
        "b/page.jpg": b"<html>",
    }
    (write(tmp_path / "bad", good | bad) / "b" / "link.png").symlink_to(tmp_path / "gone.png")
    dataset = open_dataset(str(tmp_path / "bad"))
    assert dataset.fingerprint == open_dataset(str(write(tmp_path / "good", good))).fingerprint
    reasons = {image["path"]: image["reason"].split()[0] for image in dataset.audit.skipped}
    assert reasons == {
        "a/cut.jpg": "truncated",
        "a/empty.png": "empty",
        "b/link.png": "missing",
        "b/page.jpg": "not",
    }
    assert noted(dataset, "Left out 4 images", *reasons)
    with pytest.raises(DataError, match="10 of the 30 images of bad cannot be used"):
        open_dataset(str(write(tmp_path / "bad", {f"b/{at}.jpg": b"" for at in range(6)})))


def shot(subject, random):
    """A hand-held photograph: a little moved, turned and differently exposed."""
    left, top = random.integers(8, 14, size=2).tolist()
    image = scene(subject, (180, 140)).rotate(random.uniform(-1, 1)).crop((left, top, left + 160, top + 120))
    return encoded(ImageEnhance.Brightness(image).enhance(random.uniform(0.9, 1.1)), "JPEG")


@pytest.mark.parametrize(("subjects", "shots"), [(10, 4), (3, 12)])
def test_a_burst_stays_in_one_split(tmp_path, subjects, shots):
    random = np.random.default_rng(0)
    bursts = [
        [f"{'ab'[subject % 2]}/{subject}-{at}.jpg" for at in range(shots)] for subject in range(2 * subjects)
    ]
    write(tmp_path, {name: shot(subject, random) for subject, names in enumerate(bursts) for name in names})
    dataset = open_dataset(str(tmp_path))
    assert sorted(map(sorted, dataset.audit.bursts)) == sorted(map(sorted, bursts))
    assert all(len({homes(dataset)[name] for name in burst}) == 1 for burst in bursts)
    assert len(set(dataset.test.groups)) == len(dataset.test) / shots
    assert open_dataset(str(tmp_path), {"group_bursts": False}).audit.bursts == []


def test_twins_across_given_splits_are_not_chosen_or_ranked_on(tmp_path):
    random = np.random.default_rng(0)
    subjects = {"train": range(20), "val": [0, 20, 21, 22], "test": [1, 20, 30, 31, 32]}
    files = {
        f"{split}/{'ab'[at % 2]}/{at}.jpg": shot(at, random) for split in subjects for at in subjects[split]
    }
    dataset = open_dataset(str(write(tmp_path, files)))
    assert sizes(dataset) == [20, 3, 5]
    assert [dataset.names[at] for at in dataset.validation_twins] == ["val/a/0.jpg"]
    assert {dataset.test.names[at] for at in dataset.test_twins} == {"test/b/1.jpg", "test/a/20.jpg"}
    assert noted(dataset, "2 of the 5 test images have a twin", "test/b/1.jpg = train/b/1.jpg")
    write(tmp_path, {f"test/a/{at}.jpg": shot(at, random) for at in (2, 4)})
    with pytest.raises(DataError, match=r"4 of the 7 test images .* under half"):
        open_dataset(str(tmp_path))


def test_twins_under_different_labels_stay_together(tmp_path):
    random = np.random.default_rng(0)
    files = {f"{label}/{at}.jpg": shot(at, random) for at in range(20) for label in "ab"}
    dataset = open_dataset(str(write(tmp_path, files)))
    assert [sorted(same["labels"]) for same in dataset.audit.conflicts] == [["a", "b"]] * 20
    assert all(len(set(same["splits"])) == 1 for same in dataset.audit.conflicts)


def test_a_scene_is_found_at_several_exposures(tmp_path):
    gains = (0.5, 1, 1.8)
    for at in range(16):
        exposures = (ImageEnhance.Brightness(scene(at, (160, 120))).enhance(gain) for gain in gains)
        write(
            tmp_path, {f"{at % 2}/{at}-{n}.jpg": encoded(image, "JPEG") for n, image in enumerate(exposures)}
        )
    bursts = open_dataset(str(tmp_path)).audit.bursts
    assert sorted(map(sorted, bursts)) == sorted(
        [f"{at % 2}/{at}-{n}.jpg" for n in range(3)] for at in range(16)
    )


def test_parts_of_a_few_designs_are_not_twins_but_a_darker_shot_of_one_is():
    random = np.random.default_rng(0)
    designs = np.array([scene(seed, (32, 32)).convert("L") for seed in range(6)])
    parts = designs[np.arange(300) % 6] + random.normal(0, 8, (300, 32, 32))
    greys = np.concatenate([parts, 0.7 * parts[:5]]).clip(0, 255).round().astype(np.uint8).reshape(305, -1)
    found = find_near_duplicates(np.pad(greys, ((0, 0), (0, 3))), random.integers(2, size=305)).sets
    assert (len(set(found)), found[300:].tolist()) == (300, found[:5].tolist())


def test_a_shared_outline_or_pattern_does_not_make_twins():
    random, (y, x) = np.random.default_rng(0), np.mgrid[:32, :32]
    discs = [150 * (np.hypot(*(np.array([y, x]).T - random.integers(8, 24, 2)).T) < 5) for _ in range(30)]
    stripes = [80 + 60 * np.sin((x + y) * random.uniform(0.3, 0.6) + random.uniform(0, 6)) for _ in range(30)]
    greys = (random.normal(50, 8, (60, 32, 32)) + np.array(discs + stripes)).clip(0, 255).astype(np.uint8)
    found = find_near_duplicates(np.pad(greys.reshape(60, -1), ((0, 0), (0, 3))), np.arange(60) // 30)
    assert len(set(found.sets)) == 60


def test_bursts_are_found_among_too_many_images_to_compare_all():
    random = np.random.default_rng(0)
    coarse = random.integers(256, size=(9000, 8, 8), dtype=np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    originals = np.pad(coarse.reshape(9000, -1), ((0, 0), (0, 3)))
    again = (originals[:100] + np.random.default_rng(0).normal(0, 2, originals[:100].shape)).clip(0, 255)
    thumbnails = np.concatenate([originals, again.astype(np.uint8)])
    found = find_near_duplicates(thumbnails, np.arange(9100) % 7).sets
    assert np.array_equal(found[:100], found[9000:])
    assert len(set(found)) == 9000


def test_look_alikes_stay_apart(tmp_path):
    random = np.random.default_rng(0)
    files = {}
    for at in range(25):
        plate = Image.new("RGB", (96, 96), "white")
        ImageDraw.Draw(plate).ellipse((8, 8, 88, 88), fill="grey")
        plate.paste(scene(at, (40, 40)), (28, 28))
        files[f"plates/{at}.png"] = encoded(plate)
        stripes = np.tile([60] * 8 + [180] * 8, (64, 4)) + random.integers(-30, 30, (64, 64))
        files[f"stripes/{at}.png"] = encoded(Image.fromarray(stripes.astype(np.uint8)))
        files[f"blank/{at}.png"] = encoded(Image.new("L", (32, 32), 100 + at))
    dataset = open_dataset(str(write(tmp_path, files)))
    assert (dataset.audit.bursts, sizes(dataset)) == ([], [48, 12, 15])
    assert noted(dataset, "nearly all the same picture", ": stripes.")
