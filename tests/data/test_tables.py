import unicodedata

import pytest

from benchmark.data.dataset import open_dataset
from benchmark.errors import DataError
from tests.data.pictures import homes, labels, noted, scenes, sizes, write

CLASSES = ["2", "007", "10", "NA", "None", "été 猫"]
FILES = scenes({"photos/é": 24})
EXPECTED = {name: CLASSES[at % 6] for at, name in enumerate(FILES)}
BODY = "".join(f"{name},{label}\n" for name, label in EXPECTED.items())
CLEAN = "path,label\n" + BODY


def opened(folder, text, **options):
    write(folder, {**FILES, "list.csv": text if isinstance(text, bytes) else text.encode()})
    return open_dataset(str(folder / "list.csv"), options)


def with_column(header, value):
    return f"path,label,{header}\n" + "".join(
        f"{row},{value(at)}\n" for at, row in enumerate(BODY.splitlines())
    )


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"), id="from Excel"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param("My photos, by class,\n\n" + CLEAN.replace("\n", ",,\n,,\n") + "24 rows\n", id="title"),
        pytest.param("File Name , Class\n" + BODY.replace(",", " , "), id="spaces"),
        pytest.param(CLEAN.replace("été ", "été\xa0", 1), id="non-breaking space"),
        pytest.param(BODY, id="no header"),
        pytest.param("scan,diagnosis\n" + BODY, id="unusual header"),
        pytest.param(CLEAN.replace("photos/", ".\\photos\\"), id="backslashes"),
        pytest.param(CLEAN.replace("photos/é/", "C:\\Users\\Me\\photos\\é\\"), id="another computer"),
        pytest.param(unicodedata.normalize("NFD", CLEAN), id="decomposed accents"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    dataset = opened(tmp_path, text)
    assert (dataset.classes, labels(dataset), dataset.audit.skipped) == (CLASSES, EXPECTED, [])


def test_paths_may_be_absolute_or_differ_in_case(tmp_path):
    assert labels(opened(tmp_path, CLEAN.replace("photos", f"{tmp_path}/photos"))) == EXPECTED
    assert opened(tmp_path, CLEAN.replace(".png", ".PNG")).fingerprint == opened(tmp_path, CLEAN).fingerprint


def test_a_split_column_is_kept(tmp_path):
    dataset = opened(tmp_path, with_column("Split", lambda at: ["train", "TRAIN", "val", "Test"][at // 6]))
    assert list(map(homes(dataset).get, FILES)) == ["train"] * 12 + ["validation"] * 6 + ["test"] * 6


def test_a_table_for_each_split(tmp_path):
    rows = BODY.splitlines(keepends=True)
    tables = {
        "train.csv": "".join(rows[:18]),
        "test.csv": "".join(rows[18:]),
        "submission.csv": "id,guess\n1,2",
    }
    dataset = open_dataset(str(write(tmp_path, {**FILES, **{n: t.encode() for n, t in tables.items()}})))
    assert set(dataset.test.names) == set(list(FILES)[18:])
    assert noted(dataset, "Ignored a table", "submission.csv")


def test_a_table_in_each_split_folder(tmp_path):
    table = b"file_name,label\n" + b"".join(b"%d.png,%d\n" % (at, at % 2) for at in range(10))
    files = scenes({"train": 10, "test": 10}) | {"train/metadata.csv": table, "test/metadata.csv": table}
    assert sizes(open_dataset(str(write(tmp_path, files)))) == [8, 2, 10]


def test_labels_that_may_be_one_class_are_reported(tmp_path):
    dataset = opened(tmp_path, CLEAN.replace(",10", ",10.0", 1).replace("None", "none", 1))
    assert noted(dataset, "look the same", "10 and 10.0, None and none")


def test_a_group_stays_on_one_side(tmp_path):
    dataset = opened(tmp_path, with_column("patient", lambda at: at // 3))
    places = list(map(homes(dataset).get, FILES))
    assert all(len(set(places[at : at + 3])) == 1 for at in range(0, 24, 3))
    assert len(set(dataset.test.groups)) == len(dataset.test) / 3


def test_groups_that_given_splits_divide_are_reported(tmp_path):
    text = with_column(
        "split,group", lambda at: f"{'test' if at > 17 else 'train'},{'Ann' if at in (0, 23) else ''}"
    )
    assert noted(opened(tmp_path, text), "divide", "Ann")


def test_columns_can_be_chosen_or_turned_off(tmp_path):
    text = with_column("colour,set", lambda at: f"{['red', 'blue'][at % 2]},A")
    assert opened(tmp_path, text, columns={"label": "colour", "split": ""}).classes == ["blue", "red"]
    with pytest.raises(DataError, match=r"no column 'color'. Did you mean 'colour'"):
        opened(tmp_path, text, columns={"label": "color"})


def test_rows_without_a_file_or_a_label_are_named(tmp_path):
    dataset = opened(tmp_path, CLEAN + "photos/gone.png,2\nphotos/é/0.png,\n")
    assert labels(dataset) == EXPECTED
    assert dataset.audit.skipped == [
        {"path": "photos/gone.png", "reason": "missing file"},
        {"path": "photos/é/0.png", "reason": "no label"},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "photos/é/0.png,red, ripe\n", "line 26: 3 cells"),
        (CLEAN.replace(",007", ',"007', 1), "line 3: a quote is never closed"),
        (
            with_column("split", lambda at: "tset" if at == 4 else "train"),
            "line 6: 'tset' .* Did you mean 'test'",
        ),
        (with_column("split", lambda at: "" if at == 4 else "train"), "line 6: '' .* is not a split"),
        (with_column("Label", str), "two columns called 'label'"),
        (with_column("size", str).replace("label", "kind"), "no label column among: path, kind, size"),
        (CLEAN.replace("photos", "elsewhere"), "24 of the 24 images .*missing file"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        opened(tmp_path, text)
