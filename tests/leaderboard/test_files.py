import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.render.files import render, write_board
from benchmark.tables import Grid, GridColumn, as_latex, as_markdown, as_text, one_line
from benchmark.units import count, duration, percent
from tests.support.records import add_entry

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
names = st.text("ab 猫é\\`*_[]()<>|~$#&%^{}!@:/.\n\x1b", min_size=1, max_size=40)


def test_the_folder_gets_three_files_that_agree(tmp_path):
    add_entry(tmp_path, "net", 0.8, trials=3)
    add_entry(tmp_path, "broken", seeds=0, status="failed", error="Two\nlines", budget=None)
    write_board(tmp_path)
    rows = json.loads((tmp_path / "leaderboard.json").read_text())
    cells = list(csv.DictReader(io.StringIO((tmp_path / "leaderboard.csv").read_text("utf-8"))))
    assert rows == load_board([tmp_path]).rows()
    assert [row["accuracy"] for row in cells] == [str(rows[0]["accuracy"]), ""]
    assert (cells[0]["trials_complete"], json.loads(cells[0]["best"])) == ("3", rows[0]["best"])
    assert "| 1 | net | 80.0 |" in (tmp_path / "leaderboard.md").read_text("utf-8")


def test_an_empty_folder_gets_an_empty_board(tmp_path):
    write_board(tmp_path)
    assert json.loads((tmp_path / "leaderboard.json").read_text()) == []


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_csv_cells_never_become_formulas(tmp_path, name):
    add_entry(tmp_path, name, dataset=name, seeds=0, error=name)
    (row,) = csv.DictReader(io.StringIO(render(load_board([tmp_path]), "csv")))
    assert {row[key][0] for key in ("model", "dataset", "error")} <= {"'", "\\"}


@pytest.mark.parametrize("width", [80, 200])
def test_the_table_fits_the_terminal_and_keeps_names_whole(tmp_path, width):
    models = ["timm:vit_small_patch14_dinov2.lvd142m", "猫の分類器", "[red]x[/red]"]
    for index in range(6):
        add_entry(tmp_path, models[index % 3], dataset=f"cifar100:superclass-{index}", trials=2, seeds=1)
    text = render(load_board([tmp_path]), "table", width, full=True)
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(model in text for model in models)
    assert "optimistic" in text


@quick
@given(names)
def test_names_stay_text_in_markdown(name):
    name = f"a{name}a"
    text = as_markdown([Grid(name, [GridColumn("Model", [name]), GridColumn("Score", ["1"])], [name])])
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [[(part.type, part.content) for part in block.children] for block in blocks if block.children]
    shown = one_line(name)
    assert inline == [[("text", each)] for each in (shown, "Model", "Score", shown, "1", shown)]


@quick
@given(names)
def test_names_stay_text_in_latex(name):
    lines = as_latex([Grid(name, [GridColumn("Model", [name]), GridColumn("Score", ["1"])])]).splitlines()
    cell = lines[lines.index(r"\midrule") + 1].removesuffix(r" & 1 \\")
    cell = cell.replace(r"{\ifdefined\Umathchar 猫\else U+732B\fi}", "")
    assert len(lines) == 9
    assert not re.search(r"[\\&%$#_{}~^<>|\[*]", re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]\}", "", cell))


@quick
@given(st.lists(names, min_size=1, max_size=3), st.integers(70, 100))
def test_terminal_text_fits_and_has_no_control_characters(cells, width):
    columns = [
        GridColumn("Model", cells, text=True, key=True, shorten=True),
        *(GridColumn(c[:4], ["1"] * len(cells)) for c in cells),
    ]
    lines = as_text([Grid(cells[0] * 3, columns, [" ".join(cells) * 3])], width).splitlines()
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)


def test_units():
    assert [percent(each) for each in (None, 0, 0.5555, 0.99999, 1)] == ["–", "0.0", "55.5", "99.9", "100.0"]
    assert [count(each) for each in (12, 999_600, 4_250_000_000)] == ["12", "1M", "4.25G"]
    assert [duration(each) for each in (0.52, 45, 150, 9000)] == ["0.5 s", "45 s", "2.5 min", "2.5 h"]
