"""Reading data in which an image has several labels."""

import json

import numpy as np
import pytest

from benchmark.errors import DataError
from tests.data.reading import answers, lay_out, pictures, read

IMAGES = pictures("images", each=6)
LABELS = [["sea"], ["sun"], ["sea", "sun"], ["tree"], ["sun", "tree"], []]
EXPECTED = "train: none 1, sea 1, sea+sun 1, sun 1, sun+tree 1, tree 1"


def table(header, cells):
    return header + "\n" + "".join(f"{at}.jpg,{cell}\n" for at, cell in enumerate(cells))


def quoted(cells):
    return ['"{}"'.format(cell.replace('"', '""')) for cell in cells]


@pytest.mark.parametrize(
    "write", [",".join, ", ".join, ";".join, "|".join, " ".join, json.dumps, repr, lambda x: str(np.array(x))]
)
def test_lists_of_labels(tmp_path, write):
    assert (
        read(lay_out(tmp_path, IMAGES, {"a.csv": table("file,tags", quoted(map(write, LABELS)))})) == EXPECTED
    )


def test_columns_of_0_and_1_read_as_the_lists_do(tmp_path):
    marks = [",".join(str(int(name in row)) for name in ("sea", "sun", "tree")) for row in LABELS]
    tables = {
        "a.csv": table("file,sea,sun,tree", marks),
        "b.csv": table("file,labels", map("|".join, LABELS)),
    }
    assert read(lay_out(tmp_path, IMAGES, tables)) == read(tmp_path / "a.csv") == EXPECTED


def test_many_rows_of_zeros_are_images_with_no_class(tmp_path):
    lay_out(tmp_path, IMAGES, {"a.csv": table("file,crack,dent", ["1,0", "0,1", "0,0"] * 2)})
    assert read(tmp_path) == "train: crack 2, dent 2, none 2"


def test_a_stray_value_among_0_and_1_is_named(tmp_path):
    lay_out(tmp_path, IMAGES, {"a.csv": table("file,a,b,c", ["1,1e0,0"] * 4 + ["0,1,1", "1,0,?"])})
    assert answers(tmp_path, "line 7: '\\?' in the column 'c'") == ["train: a 1, a+b 4, b 1"]


def test_lists_in_parquet_and_arrays(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = ["sea", "sun", "tree"]
    features = {"labels": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": names}}}
    columns = {"image": list(IMAGES.values()), "labels": [list(map(names.index, row)) for row in LABELS]}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet")
    marks = [[name in row for name in names] for row in LABELS]
    np.savez(tmp_path / "a.npz", images=np.zeros((6, 8, 8), np.uint8), labels=marks, classes=names)
    assert read(tmp_path / "a.parquet") == read(tmp_path / "a.npz") == EXPECTED


def test_a_comma_that_may_be_part_of_a_name_is_asked_about(tmp_path):
    lay_out(tmp_path, IMAGES, {"a.csv": table("file,kind", quoted(["pepper, bell", "tomato"] * 3))})
    expected = ["train: bell+pepper 3, tomato 3", "train: pepper, bell 3, tomato 3"]
    assert answers(tmp_path, "'pepper, bell' .* one class or a list of 2") == expected
    assert answers(tmp_path, "one class or a list", columns={"label": "kind"}) == expected


def test_names_with_spaces_are_single_labels(tmp_path):
    lay_out(tmp_path, IMAGES, {"a.csv": table("file,label", ["sea lion", "lion", "red fox"] * 2)})
    assert read(tmp_path) == "train: lion 2, red fox 2, sea lion 2"


def test_a_row_for_each_label_is_asked_about(tmp_path):
    rows = "".join(f"{at}.jpg,sea\n{at}.jpg,sun\n" for at in range(3))
    lay_out(tmp_path, IMAGES, {"a.csv": f"file,label\n{rows}3.jpg,sea\n"})
    assert answers(tmp_path, "several rows") == ["train: sea 1, sea+sun 3", "train: sea 4, sun 3"]


def plugin(folder, labels):
    code = f"""
import numpy as np
from benchmark.api import DatasetPlugin, Sample

class Mine(DatasetPlugin):
    def samples(self):
        return (Sample(image=np.zeros((8, 8), np.uint8), label=label) for label in {labels!r})
"""
    return lay_out(folder, {"mine.py": code}) / "mine.py"


def test_a_plugin_may_give_lists(tmp_path):
    assert read(plugin(tmp_path / "lists", [row[::-1] for row in LABELS])) == EXPECTED
    with pytest.raises(DataError, match="Give a list for every image"):
        read(plugin(tmp_path / "mixed", ["sea", ["sea", "sun"]]))
