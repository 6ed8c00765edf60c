"""Datasets laid out as their publishers and exporters leave them."""

import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmark.errors import BenchError, DataError
from tests.data.pictures import encoded, hub_parquet
from tests.data.reading import answers, lay_out, lines, pictures, read, source

PETS = "train: cat 4, dog 4"
SPLIT = "test: cat 4, dog 4; train: cat 4, dog 4"
LISTED = "train: cat 2, dog 2"
LISTED_SPLIT = "test: cat 2, dog 2; train: cat 2, dog 2"
MASK = encoded(Image.fromarray(np.eye(32, dtype=bool)))
CLASSES = pictures("cat", "dog")
SPLITS = pictures("train/cat", "train/dog", "test/cat", "test/dog")
FLAT = pictures("images")


def masks(*patterns):
    return dict.fromkeys(pictures(*patterns), MASK)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(**columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def workbook(**sheets):
    import openpyxl

    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def arrays(**named):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **named)
    return buffer.getvalue()


def coco(names, *labels):
    return json.dumps(
        {
            "images": [{"id": at, "file_name": name, "width": 40 + at % 2} for at, name in enumerate(names)],
            "annotations": [
                {"image_id": at, "category_id": n} for some in labels for at, n in enumerate(some)
            ],
            "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
        }
    )


def shard(rows=4):
    return hub_parquet([(MASK, at % 2) for at in range(rows)], ["cat", "dog"])


NAMES = [f"{at}.jpg" for at in range(4)]
TURNS = ["cat", "dog"] * 2
X, Y = np.zeros((4, 8, 8), np.uint8), np.arange(4) % 2

FOLDERS = {
    "glued split names": (SPLIT, pictures("trainset/cat", "trainset/dog", "TestData/cat", "TestData/dog")),
    "Portuguese": (SPLIT, pictures("treino/cat", "treino/dog", "teste/cat", "teste/dog")),
    "holdout": (SPLIT, pictures("train/cat", "train/dog", "holdout/cat", "holdout/dog")),
    "doubled folders and images to predict": (
        SPLIT,
        pictures(*(f"seg_{s}/seg_{s}/{c}" for s in ("train", "test") for c in TURNS), "seg_pred/seg_pred"),
    ),
    "splits inside classes": (SPLIT, pictures("cat/train", "cat/test", "dog/train", "dog/test")),
    "test beside the classes": (SPLIT, CLASSES, pictures("test/cat", "test/dog")),
    "unlabelled test beside the classes": (PETS, CLASSES, pictures("test")),
    "placeholder class": (PETS, pictures("train/cat", "train/dog", "test/unknown")),
    "test labelled by name": (
        SPLIT,
        pictures("train/cat", "train/dog", "test/cat_{}.jpg", "test/dog_{}.jpg"),
    ),
    "another test set": (SPLIT, SPLITS, pictures("test_ood/cat", "test_ood/dog")),
    "only another test set": (PETS, pictures("train/cat", "train/dog", "test_ood/cat", "test_ood/dog")),
    "labels in names": (PETS, pictures("train/cat.{}.jpg", "train/dog.{}.jpg", "test1")),
    "mark for no label": (PETS, CLASSES, pictures("_unlabeled")),
    "a class called nan": ("train: cat 4, nan 4", pictures("cat", "nan")),
    "masks under classes": (PETS, pictures("cat/images", "dog/images"), masks("cat/masks", "dog/masks")),
    "masks beside images": (PETS, CLASSES, masks("cat/{}_mask.png", "dog/{}_mask_1.png")),
    "masks by their ending": (PETS, CLASSES, masks("cat/{}.png", "dog/{}.png")),
    "masks by any suffix": (PETS, CLASSES, masks("cat/{}_m.png", "dog/{}_m.png")),
    "masks beside classes": (PETS, CLASSES, masks("cat_mask", "dog_mask")),
    "masks in a parallel tree": (PETS, pictures("images/cat", "images/dog"), masks("gt/cat", "gt/dog")),
    "masks beside splits": (SPLIT, SPLITS, masks("ground_truth/dog/{}_mask.png")),
    "masks in a folder named for them": (
        PETS,
        pictures("with_masks/cat", "with_masks/dog"),
        masks("with_masks/cat/{}_mask.png"),
    ),
    "mask classes in a folder named for them": (
        PETS,
        pictures("with_GT/cat", "with_GT/dog"),
        masks("with_GT/cat_mask"),
    ),
    "masks in a folder of any name": (PETS, CLASSES, masks("cat/outlines/{}.png")),
    "numbered classes with a key": (
        "train: 0 8, 1 8",
        pictures("0", "1", each=8),
        {"classes.txt": "0 cat\n1 dog\n"},
    ),
    "a row for each patient": (
        "train: cat 8, dog 8",
        pictures("p0", "p1", "p2", "p3"),
        {"patients.csv": lines("patient,label", "p{n},{c}")},
    ),
    "faces in masks": ("train: mask 4, no_mask 4", pictures("mask", "no_mask")),
    "README pictures": (
        PETS,
        CLASSES,
        pictures("examples"),
        {"README.md": lines("", "![](examples/{n}.jpg)")},
    ),
    "README assets": (PETS, CLASSES, pictures("assets", each=1), {"README.md": "Pets"}),
    "a zip for each split": (
        SPLIT,
        {"train.zip": zipped(CLASSES), "test.zip": zipped(pictures("test/cat", "test/dog"))},
    ),
    "a zip for each class": (PETS, {"cat.zip": zipped(pictures("cat")), "dog.zip": zipped(pictures("x"))}),
    "zips in a zip": (
        SPLIT,
        {"all.zip": zipped({"train.zip": zipped(CLASSES), "test.zip": zipped(CLASSES)})},
    ),
    "a zip beside its folder": (SPLIT, SPLITS, {"train.zip": b"never opened"}),
    "a table in each class": (
        PETS,
        CLASSES,
        {
            f"{c}/GT.csv": lines("Filename;Width;ClassId", f"{{n}}.jpg;{{bit}};{at}")
            for at, c in enumerate(TURNS[:2])
        },
    ),
    "boxes in each class": (
        PETS,
        CLASSES,
        {f"{c}/boxes.txt": lines("", "{n}.jpg\t{bit}\t0\t9\t9") for c in TURNS},
    ),
    "captions": (PETS, CLASSES, {"text.csv": lines("file,caption", "cat/{n}.jpg,Cat {n}")}),
    "a training log": (PETS, CLASSES, {"log.csv": lines("epoch,loss,best", "{n},0.{n},{bit}")}),
    "split lists": (
        LISTED_SPLIT,
        CLASSES,
        {
            "meta/train.txt": "cat/0\ncat/1\ndog/0\ndog/1\n",
            "meta/test.txt": "cat/2\ncat/3\ndog/2\ndog/3\n",
            "meta/test.json": json.dumps({"cat": ["cat/2", "cat/3"], "dog": ["dog/2", "dog/3"]}),
            "meta/classes.txt": "cat\ndog\n",
        },
    ),
    "only a test list": (LISTED_SPLIT, CLASSES, {"TestImages.txt": lines("", "{c}/{n}.jpg")}),
    "splits in JSON": (
        LISTED_SPLIT,
        CLASSES,
        {
            "splits.json": json.dumps(
                {s: lines("", "{c}/{n}.jpg", n).split() for s, n in [("test", range(4))]}
            )
        },
    ),
    "a split column beside class folders": (
        LISTED_SPLIT,
        CLASSES,
        {
            "meta.csv": lines("file,stage", "{c}/{n}.jpg,test")
            + "cat/1.jpg,train\ncat/3.jpg,train\ndog/0.jpg,train\ndog/2.jpg,train\n"
        },
    ),
    "Tiny ImageNet": (
        "train: cat 4, dog 4; validation: cat 2, dog 2",
        pictures("train/cat/images", "train/dog/images", "val/images", "test/images"),
        {"val/val_annotations.txt": lines("", "{n}.jpg\t{c}\t0\t{bit}\t9\t9"), "wnids.txt": "cat\ndog\n"},
    ),
    "train in folders and test in a table": (
        "test: 00 2, 01 2; train: 00 4, 01 4",
        pictures("Train/00", "Train/01", "Test"),
        {"Test.csv": lines("Width,ClassId,Path", "9,{bit},Test/{n}.jpg")},
    ),
}

TABLES = {
    "ids": (LISTED, pictures("train/a{}.jpg"), {"train.csv": lines("name,label", "a{n},{c}")}),
    "unpadded ids": (LISTED, pictures("scans/{:05}.png"), {"labels.csv": lines("id,label", "{n},{c}")}),
    "any column name": (LISTED, FLAT, {"labels.csv": lines(",shot,label,by", "{n},{n}.jpg,{c},me")}),
    "several folders": (
        LISTED,
        {"part_1/0.jpg": MASK, "part_1/1.jpg": MASK, "part_2/2.jpg": MASK, "part_2/3.jpg": MASK},
        {"meta.csv": lines("lesion_id,image_id,dx,age", "L{n},{n},{c},5{bit}")},
    ),
    "names that repeat in each split": (
        LISTED_SPLIT,
        pictures("train", "test"),
        {"all.csv": lines("file,label,split", "{n}.jpg,{c},train") + lines("", "{n}.jpg,{c},test")},
    ),
    "splits only in the paths": (
        LISTED_SPLIT,
        pictures("train", "test"),
        {"all.csv": lines("file,label", "train/{n}.jpg,{c}") + lines("", "test/{n}.jpg,{c}")},
    ),
    "a competition": (
        LISTED,
        pictures("train_images", "test_images"),
        {
            "train.csv": lines("image_id,label", "{n}.jpg,{c}"),
            "test.csv": lines("image_id", "{n}.jpg"),
            "sample_submission.csv": lines("image_id,label", "{n}.jpg,cat"),
        },
    ),
    "a zipped competition": (
        LISTED,
        {
            "train.zip": zipped(pictures("train")),
            "test.zip": zipped(pictures("test")),
            "labels.csv.zip": zipped({"labels.csv": lines("id,breed", "{n},{c}")}),
        },
    ),
    "one-hot": (
        LISTED_SPLIT,
        pictures("train", "test"),
        {
            f"{s}/_classes.csv": lines("filename, cat, dog", "{n}.jpg, {other}, {bit}")
            for s in ("train", "test")
        },
    ),
    "one-hot with a class called train": (
        "train: bus 2, train 2",
        FLAT,
        {"labels.csv": lines("file,bus,train", "{n}.jpg,{other}.0,{bit}.0")},
    ),
    "a list": (
        "train: 0 2, 1 2",
        pictures("my photos/a {}.jpg"),
        {"list.txt": lines("", "my photos/a {n}.jpg {bit}")},
    ),
    "a list of long names": (
        "train: big cat 2, big dog 2",
        FLAT,
        {"train.txt": lines("", "{n}.jpg big {c}")},
    ),
    "lists with trainval": (
        "train: cat 2, dog 2; validation: cat 2, dog 2",
        pictures("images", each=8),
        {
            f"{name}.txt": lines("", "{n}.jpg {c}", rows)
            for name, rows in {"train": range(4), "val": range(4, 8), "trainval": range(8)}.items()
        },
    ),
    "true and false": (
        "train: cat 2, dog 2; validation: cat 2, dog 2",
        pictures("images", each=8),
        {
            "a.csv": lines("path,label,is_valid", "{n}.jpg,{c},False")
            + lines("", "{n}.jpg,{c},True", range(4, 8))
        },
    ),
    "marks for no label": (
        LISTED,
        pictures("images", each=6),
        {"a.csv": lines("path,label", "{n}.jpg,{c}") + "4.jpg,#N/A\n5.jpg,NaN\n"},
    ),
    "a workbook": (LISTED, FLAT, {"a.xlsx": workbook(pets=[["Pets"], ["id", "class"], *enumerate(TURNS)])}),
    "a sheet for each split": (
        LISTED_SPLIT,
        pictures("train", "test"),
        {
            "a.xlsx": workbook(
                **{s: [["file", "class"], *zip(NAMES, TURNS, strict=True)] for s in ("train", "test")}
            )
        },
    ),
    "JSON lines": (
        LISTED,
        pictures("train"),
        {"train/metadata.jsonl": lines("", '{{"file_name": "{n}.jpg", "label": "{c}"}}')},
    ),
    "metadata.parquet": (
        LISTED,
        pictures("train"),
        {"train/metadata.parquet": parquet(file_name=NAMES, label=TURNS)},
    ),
    "a JSON map": (LISTED, FLAT, {"labels.json": json.dumps(dict(zip(NAMES, TURNS, strict=True)))}),
    "COCO across sites": (
        LISTED,
        pictures("site0", "site1", each=2),
        {"labels.json": coco(["site0/0.jpg", "site0/1.jpg", "site1/0.jpg", "site1/1.jpg"], [0, 1, 0, 1])},
    ),
    "COCO for each split": (
        LISTED_SPLIT,
        pictures("train2017", "test2017"),
        {f"annotations/instances_{s}2017.json": coco(NAMES, [0, 1, 0, 1]) for s in ("train", "test")},
    ),
    "Label Studio's CSV": (
        LISTED,
        FLAT,
        {"export.csv": lines("annotator,choice,id,image", "1,{c},{other},/data/upload/1/0a1b2c3d-{n}.jpg")},
    ),
    "Label Studio's JSON": (
        LISTED,
        FLAT,
        {
            "export.json": json.dumps(
                [
                    {
                        "data": {"image": f"/data/local-files/?d=pets%2F{name}"},
                        "annotations": [{"result": [{"value": {"choices": [label]}}]}],
                    }
                    for name, label in zip(NAMES, TURNS, strict=True)
                ]
            )
        },
    ),
    "a table with masks": (
        LISTED,
        FLAT,
        masks("masks/{}.png"),
        {"a.csv": lines("mask_file,scan,label", "masks/{n}.png,images/{n}.jpg,{c}")},
    ),
    "a split column in parquet": (
        LISTED_SPLIT,
        {
            "data/train-0-of-1.parquet": parquet(
                image=[MASK] * 8, label=TURNS * 2, is_test=[False] * 4 + [True] * 4
            )
        },
    ),
    "the Hub with another test set and pictures": (
        LISTED_SPLIT,
        {f"data/{split}-00000-of-00001.parquet": shard() for split in ("train", "test", "test_ood")},
        pictures("plots", "samples", each=1),
    ),
    "a test table with another column": (
        LISTED,
        pictures("train", "test"),
        {"train.csv": lines("file,label", "{n}.jpg,{c}"), "test.csv": lines("file,site", "{n}.jpg,s{bit}")},
    ),
    "test parquet with only ids": (
        "test: ? 2; train: cat 2, dog 2",
        {"train.parquet": shard(), "test.parquet": parquet(image=[MASK] * 2, key=["a", "b"])},
    ),
    "MedMNIST": (
        "test: 0 2, 1 2; train: 0 2, 1 2; validation: 0 2, 1 2",
        {
            "a.npz": arrays(
                **{
                    f"{s}_{k}": a
                    for s in ("train", "val", "test")
                    for k, a in [("images", X), ("labels", Y[:, None])]
                }
            )
        },
    ),
    "Keras arrays": (
        LISTED_SPLIT,
        {"a.npz": arrays(x_train=X, y_train=Y, x_test=X, y_test=Y, classes=["cat", "dog"])},
    ),
}


@pytest.mark.parametrize("case", FOLDERS | TABLES)
def test_a_published_layout_is_read(tmp_path, case):
    expected, *parts = (FOLDERS | TABLES)[case]
    assert read(lay_out(tmp_path, *parts)) == expected


STOPS = {
    "an unknown folder beside the splits": (
        "there are images in extra",
        [SPLIT, "test: cat 4, dog 4; train: cat 8, dog 4"],
        SPLITS,
        pictures("extra/cat"),
    ),
    "a copy inside": (
        "photos looks like another copy",
        [PETS, "train: cat 4, dog 4, photos 8"],
        CLASSES,
        pictures("photos/cat", "photos/dog"),
    ),
    "a copy inside a class": (
        "cat/cat, cat/dog looks like another copy",
        [PETS],
        CLASSES,
        pictures("cat/cat", "cat/dog"),
    ),
    "splits of unknown names": (
        "hold the same folders",
        ["train: cat 6, dog 6", "train: koe 4, oppi 8", PETS, "test: cat 2, dog 2; train: cat 4, dog 4"],
        pictures("oppi/cat", "oppi/dog"),
        pictures("koe/cat", "koe/dog", each=2),
    ),
    "two test sets": (
        "there are images in test_a, test_b",
        [PETS, "train: cat 8, dog 8", "test: cat 4; train: cat 4, dog 4", "test: dog 4; train: cat 4, dog 4"],
        pictures("train/cat", "train/dog", "test_a/cat", "test_b/dog"),
    ),
    "labels at the end of names": ("no class folders", [PETS], pictures("{}_cat.jpg", "{}_dog.jpg")),
    "a row for each folder": (
        "names folders",
        ["train: cat 8, dog 8", "train: p0 4, p1 4, p2 4, p3 4"],
        pictures("p0", "p1", "p2", "p3"),
        {"a.csv": lines("code,label", "p{n},{c}")},
    ),
    "labels under other ids": (
        "cannot match it",
        [PETS],
        CLASSES,
        {"a.csv": lines("id,label", "scan {n},{c}")},
    ),
    "a split of 0 and 1": (
        "'0' in the column 'data_split' is not a split",
        [LISTED, "test: dog 1; train: cat 2, dog 1"],
        FLAT,
        {"a.csv": lines("file,label,data_split", "{n}.jpg,{c},0", range(3)) + "3.jpg,dog,1\n"},
    ),
    "a table of something else": (
        "differ from the names of the class folders",
        ["train: 0 4, 1 4", PETS],
        CLASSES,
        {"a.csv": lines("path,category", "cat/{n}.jpg,{bit}") + lines("", "dog/{n}.jpg,{bit}")},
    ),
    "a flat copy": (
        "all looks like another copy",
        [PETS, "train: all 8, cat 4, dog 4"],
        {
            f"{folder}/{name.replace('/', '')}": image
            for name, image in CLASSES.items()
            for folder in (name[:3], "all")
        },
    ),
    "classes that hold the same folders": (
        "hold the same folders",
        ["train: cat 8, dog 8", "train: north 8, south 8", PETS],
        pictures("north/cat", "north/dog", "south/cat", "south/dog"),
    ),
    "a dataset beside other pictures": (
        "looks like a whole dataset",
        [PETS, "train: data 8, results 4"],
        pictures("data/cat", "data/dog", "results"),
    ),
    "parts of one collection": (
        "no table labels them",
        ["train: batch1 4, batch2 4"],
        pictures("batch1", "batch2"),
    ),
    "only good parts in train": (
        "train has only 'good'",
        ["train: crack 4, good 8"],
        pictures("train/good", "test/good", "test/crack"),
        masks("ground_truth/crack/{}_mask.png"),
    ),
    "a table that corrects the folders": (
        "differ from the names of the class folders",
        ["train: cat 6, dog 2", PETS],
        CLASSES,
        {"labels.csv": lines("path,label", "cat/{n}.jpg,cat") + lines("", "dog/{n}.jpg,{c}")},
    ),
    "a table with an unusual label column": (
        "may give them other labels",
        [PETS, "train: north 4, south 4"],
        pictures("north", "south"),
        {"meta.csv": lines("path,animal", "north/{n}.jpg,{c}") + lines("", "south/{n}.jpg,{c}")},
    ),
    "two columns that could be the label": (
        "has no label column",
        ["train: 0.0 2, 0.1 2", LISTED],
        FLAT,
        {"labels.csv": lines("", "images/{n}.jpg  0.{bit}   {c}")},
    ),
    "two tables that disagree": (
        "different labels",
        [LISTED, "train: 0 2, 1 2"],
        FLAT,
        {"a.csv": lines("path,label", "{n}.jpg,{c}"), "b.csv": lines("path,label", "{n}.jpg,{bit}")},
    ),
    "several sets of split lists": (
        "different splits",
        ["test: cat 1; train: cat 1, dog 2", "test: dog 1; train: cat 2, dog 1"],
        pictures("cat", "dog", each=2),
        {
            "test1.txt": "cat/0.jpg",
            "train1.txt": "cat/1.jpg\ndog/0.jpg\ndog/1.jpg",
            "test2.txt": "dog/0.jpg",
            "train2.txt": "cat/0.jpg\ncat/1.jpg\ndog/1.jpg",
        },
    ),
    "images in two folders": (
        "are in 2 folders",
        [LISTED, LISTED],
        pictures("large", "small"),
        {"labels.csv": lines("file,label", "{n}.jpg,{c}")},
    ),
    "a renamed folder": (
        "missing file",
        [LISTED],
        FLAT,
        {"labels.csv": lines("file,label", "old/{n}.jpg,{c}")},
    ),
    "splits that are keyed by another file": (
        "train_test_split.txt may hold labels or splits",
        [PETS],
        CLASSES,
        {"train_test_split.txt": lines("", "10{n} {bit}", range(8))},
    ),
    "labels in an unread format": ("labels.mat may hold labels", [PETS], CLASSES, {"labels.mat": b"MATLAB"}),
    "a table that is not UTF-8": (
        "not UTF-8",
        [PETS],
        CLASSES,
        {"labels.csv": lines("path,label", "cat/{n}.jpg,é").encode("latin-1")},
    ),
    "two files of arrays": (
        "several files of arrays",
        ["train: 0 2, 1 2", "train: 1 2, 2 2"],
        {"a.npz": arrays(x=X, y=Y), "b.npz": arrays(x=X, y=Y + 1)},
    ),
    "two configurations": (
        "several folders",
        [LISTED, "train: cat 1, dog 1"],
        {"full/train.parquet": shard(), "mini/train.parquet": shard(2)},
    ),
}


@pytest.mark.parametrize("case", STOPS)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_unclear_layout_stops_with_a_command_for_each_answer(tmp_path, case, is_zipped):
    message, expected, *parts = STOPS[case]
    if is_zipped:
        parts = [{"data.zip": zipped({name: content for part in parts for name, content in part.items()})}]
    path = lay_out(tmp_path / "it's here", *parts) / ("data.zip" if is_zipped else "")
    assert answers(path, message)[: len(expected)] == expected


def test_every_unused_image_is_accounted_for(tmp_path):
    layout = source(lay_out(tmp_path, SPLITS, pictures("test_ood/cat", "predict"), masks("masks"))).layout
    said = " ".join([*layout.notes, *layout.warnings])
    assert [said.count(f"4 images ({folder}/") for folder in ("test_ood", "predict", "masks")] == [1, 1, 1]
    assert "test_ood" in " ".join(layout.warnings)


def test_rows_find_the_images_of_their_own_split(tmp_path):
    lay_out(tmp_path, *TABLES["names that repeat in each split"][1:])
    (tmp_path / "test" / "0.jpg").unlink()
    found = [(item.split, str(item.image)) for item in source(tmp_path / "all.csv").items()]
    assert not any(split == "test" and "/train/" in path for split, path in found)
    assert found[-1] == ("test", str(tmp_path / "test" / "3.jpg"))


def test_a_table_finds_images_beside_its_folder_or_where_it_is_told(tmp_path):
    lay_out(tmp_path, pictures("pets/photos", "far/away"), {"pets/meta/a.csv": lines("id,label", "{n},{c}")})
    for options, folder in [({}, "pets/photos"), ({"images": "../../far/away"}, "far/away")]:
        assert (
            next(source(tmp_path / "pets/meta/a.csv", **options).items()).image
            == f"{tmp_path}/{folder}/0.jpg"
        )
    with pytest.raises(DataError, match="no folder nowhere"):
        read(tmp_path / "pets/meta/a.csv", images="nowhere")


@pytest.mark.parametrize(
    "glob", ["old", "old/", "*/old/*", "**/old/**", "cat/old", "./cat/old", "pets/cat/old", "x*.jpg"]
)
def test_exclude_takes_a_glob_as_people_write_it(tmp_path, glob):
    folder = lay_out(tmp_path / "pets", CLASSES, pictures("cat/old/x{}.jpg"))
    assert read(folder, exclude=glob) == PETS
    rows = "".join(f"{name},{name[:3]}\n" for name in CLASSES | pictures("cat/old/x{}.jpg"))
    lay_out(folder, {"all.csv": rows})
    assert read(folder, exclude=[glob]) == read(folder / "all.csv", exclude=[glob]) == PETS


def test_a_glob_that_matches_nothing_is_reported(tmp_path):
    assert "--exclude maks" in source(lay_out(tmp_path, CLASSES), exclude="maks").layout.warnings[0]


@pytest.mark.parametrize(
    "pattern", [r"^\d+_([a-z]+)", r"/\d+_(\w+)-", "cat|dog", r"_(?P<label>\w+)-(?P<group>\d)"]
)
def test_a_label_pattern_reads_names_and_keeps_the_splits(tmp_path, pattern):
    lay_out(
        tmp_path,
        pictures(*(f"{split}/{{0}}_{label}-{{0}}.jpg" for split in ("train", "test") for label in TURNS)),
    )
    assert read(tmp_path, label_pattern=pattern) == SPLIT


def test_a_pattern_may_give_only_groups(tmp_path):
    items = source(lay_out(tmp_path, CLASSES), label_pattern=r"(?P<group>\d)").items()
    assert {(item.label, item.group) for item in items} == {(c, n) for c in TURNS for n in "0123"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pattern": "("}, "not a regular expression"),
        ({"label_pattern": "fox"}, "matches none of the images"),
        ({"bands": "1,2"}, "three bands or one"),
        ({"bands": [0]}, "counted from 1"),
        ({"columns": {"label": "breed"}}, "No table lists the images"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, options, message):
    with pytest.raises(BenchError, match=message):
        read(lay_out(tmp_path, CLASSES), **options)


def test_only_the_names_that_are_used_must_be_utf8_in_a_zip(tmp_path):
    def legacy(files):
        return zipped(dict.fromkeys(files, b"")).replace(b"QQQQ", "Käse".encode("cp850"))

    lay_out(
        tmp_path, {"a.zip": legacy(CLASSES | {"QQQQ.txt": b""}), "b.zip": legacy(pictures("cat", "QQQQ"))}
    )
    assert read(tmp_path / "a.zip") == PETS
    with pytest.raises(DataError, match="not UTF-8"):
        read(tmp_path / "b.zip")


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"x": X.reshape(4, -1), "y": Y}, "No array holds images"),
        ({"x": X, "y": Y[:3]}, "which array holds the label"),
        ({"x": X, "y": np.array([{}] * 4)}, "plain numbers or text"),
    ],
)
def test_unusable_arrays_are_explained(tmp_path, named, message):
    with pytest.raises(DataError, match=message):
        read(lay_out(tmp_path, {"a.npz": arrays(**named)}))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    delimiter=st.sampled_from(",;\t|"),
    order=st.permutations(range(4)),
    name=st.sampled_from(["{:03}.jpg", "{:03}", "{}", "scans/{:03}.jpg", "D:\\scans\\{:03}.JPG"]),
    split=st.sampled_from([("split", "train", "test"), ("stage", "Training", "TEST"), ("is_test", "0", "1")]),
)
def test_a_table_reads_the_same_however_it_is_written(tmp_path_factory, delimiter, order, name, split):
    rows = [("image_id", "label", split[0], "age")]
    rows += [(name.format(n), TURNS[n % 2], split[1 + n // 4], str(n % 3)) for n in range(8)]
    table = "".join(delimiter.join(row[at] for at in order) + "\n" for row in rows)
    folder = lay_out(tmp_path_factory.mktemp("table"), pictures("scans/{:03}.jpg", each=8), {"a.csv": table})
    assert read(folder) == read(folder / "a.csv") == LISTED_SPLIT
