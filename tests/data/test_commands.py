import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from benchmark.cli import data
from benchmark.data.readers.in_memory import as_source
from tests.data.pictures import scenes, write

app = typer.Typer()
app.command()(data.inspect)
app.command()(data.cache)


def bench(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_inspect_as_json(tmp_path):
    files = scenes({"a": 10, "b": 15})
    write(tmp_path, {**files, "a/empty.jpg": b"", "b/copy.png": files["b/0.png"]})
    shown = json.loads(bench("inspect", tmp_path, "--format", "json"))
    assert shown["classes"] == ["a", "b"]
    assert shown["splits"] == {"train": 16, "validation": 5, "test": 5}
    assert shown["class_counts"]["a"] == {"train": 6, "validation": 2, "test": 2}
    assert shown["skipped"] == [{"path": "a/empty.jpg", "reason": "empty file"}]
    assert [same["paths"] for same in shown["duplicates"]] == [["b/0.png", "b/copy.png"]]
    assert shown["image_sizes"]["median"] == [40, 32]
    assert shown["fingerprint"] in bench("inspect", tmp_path)


def test_inspect_shows_names_as_text(tmp_path):
    shown = bench("inspect", write(tmp_path, scenes({"[bold]a": 10, "b\x1b[2J": 10})))
    rows = [line.split() for line in shown.splitlines()]
    assert ["[bold]a", "6", "2", "2"] in rows
    assert "\x1b" not in shown


def test_inspect_takes_column_names(tmp_path):
    files = scenes({"x": 10})
    table = "scan,side,age\n" + "".join(f"{name},{'LR'[at % 2]},40\n" for at, name in enumerate(files))
    write(tmp_path, {**files, "scans.csv": table.encode()})
    shown = bench("inspect", tmp_path, "--column", "image=scan", "--column", "label=side", "--format", "json")
    assert json.loads(shown)["classes"] == ["L", "R"]


def test_cache_shows_its_size_and_clears(tmp_path):
    bench("inspect", write(tmp_path, scenes({"a": 5, "b": 5})))
    held = json.loads(bench("cache", "--format", "json"))["bytes"]["index"]
    assert json.loads(bench("cache", "--clear", "--format", "json"))["freed"] == held > 0
    assert "0 B in all" in bench("cache")


def test_inspect_leads_with_its_verdict_and_keeps_lists_short(tmp_path):
    files = scenes({f"class {number}": 5 for number in range(30)})
    write(tmp_path / "many", files | {f"class 0/empty{number}.jpg": b"" for number in range(15)})
    shown = bench("inspect", tmp_path / "many")
    assert shown.startswith("many has 150 images in 30 classes. It can be used, but see the warning below.")
    assert shown.index("Left out 15 images") < shown.index("Splits:") < shown.index("under 5 test images")
    assert "5 smallest of 30 classes" in shown
    assert "and 5 more, which" in shown


def scans():
    return np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(
            lambda folder: write(folder, scenes({"=1+1": 10, "sea, sun": 10, "sea": 5, "sun": 5})),
            id="folders",
        ),
        pytest.param(
            lambda _: as_source((scans(), [["a"], ["a", "b, c"], [], ["b, c"]] * 5)), id="multi-label"
        ),
        pytest.param(lambda _: as_source((scans().astype(np.uint16) * 4, [0, 1] * 10)), id="10 bits"),
    ],
)
def test_the_list_of_images_reads_back_to_the_same_dataset(tmp_path, make):
    dataset = make(tmp_path / "data")
    listed = bench("inspect", dataset, "--format", "csv")
    assert listed.startswith("path,label,split,group\n")
    assert ",=1+1" not in listed
    write(tmp_path, {"elsewhere/list.csv": listed.encode()})
    first, second = (
        json.loads(bench("inspect", d, "--format", "json"))
        for d in (dataset, tmp_path / "elsewhere/list.csv")
    )
    assert (second["fingerprint"], second["classes"], second["carved"]) == (
        first["fingerprint"],
        first["classes"],
        [],
    )
