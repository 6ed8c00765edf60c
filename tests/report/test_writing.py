"""Where the report is written, and what it does with damaged records."""

import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmark.cli.app import app
from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.report.page import write_report
from benchmark.store.records import Screened
from benchmark.store.results import Results
from tests.report.pages import words
from tests.support.records import add_entry

FIRST_RELEASE = '<!doctype html>\n<html lang="en"><title>bench: pets</title><header>\n<h1>bench report</h1>'


@pytest.fixture
def board(tmp_path):
    add_entry(tmp_path / "results", seeds=1)
    return load_board([tmp_path / "results"])


def test_the_command_saves_pngs_and_limits_the_sections(tmp_path):
    add_entry(tmp_path, "first", seeds=0, trials=2, id="c3")
    add_entry(tmp_path, "second", seeds=0, status="skipped")
    (tmp_path / "report.html").write_text("mine")
    options = ["--results", tmp_path, "--details", 1, "--plots", tmp_path / "plots", "--force"]
    done = CliRunner().invoke(app, ["report", *map(str, options)])
    assert (done.exit_code, done.stdout) == (0, f"{tmp_path / 'report.html'}\n")
    assert "1 of 2 entries" in done.stderr
    assert Image.open(tmp_path / "plots" / "pets-first-c3-search.png").format == "PNG"


@pytest.mark.parametrize(
    "content", ["", "thesis", "<!doctype html><title>Mine</title>", f"See {FIRST_RELEASE}"]
)
def test_a_file_that_is_no_report_is_replaced_only_by_force(board, tmp_path, content):
    (path := tmp_path / "page.html").write_text(content)
    with pytest.raises(BenchError, match=r"already exists.*--force"):
        write_report(board, path, most_details=0)
    assert path.read_text() == content
    write_report(board, path, most_details=0, force=True)
    assert "Use net" in words(path)


def test_an_earlier_report_is_replaced_and_a_link_stays_a_link(board, tmp_path):
    (tmp_path / "real.html").write_text(FIRST_RELEASE)
    (link := tmp_path / "link.html").symlink_to("real.html")
    for _ in range(2):
        write_report(board, link, most_details=0)
    assert link.is_symlink()
    assert "Use net" in words(tmp_path / "real.html")


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_earlier_plots_are_replaced_but_not_a_user_s_file(board, tmp_path, kind, start):
    page, plot = tmp_path / "page.html", tmp_path / f"1-pets-scratch-intervals.{kind}"
    options = {"most_details": 0, "plots": tmp_path, "plot_format": kind}
    plot.write_text("mine")
    with pytest.raises(BenchError, match="already exists"):
        write_report(board, page, **options)
    assert (plot.read_text(), page.exists()) == ("mine", False)
    write_report(board, page, force=True, **options)
    write_report(board, page, **options)
    assert plot.read_bytes().startswith(start)


def test_an_impossible_path_is_bad_input(board, tmp_path):
    (tmp_path / "file").touch()
    paths = {
        tmp_path: "is a folder",
        tmp_path / "file" / "x.html": "Cannot write",
        tmp_path / ("x" * 300): "too long",
    }
    for path, message in paths.items():
        with pytest.raises(BenchError, match=message):
            write_report(board, path, most_details=0)


def test_damaged_parts_are_named_and_the_rest_is_drawn(tmp_path):
    entry = add_entry(tmp_path, trials=3, mistakes=True, screened=[Screened(name="net", outcome="finalist")])
    results = Results(tmp_path)
    paths = [
        results.trial_path(entry.study, 1),
        results.attachment_path(entry.study, "0", "mistakes"),
        results.screening_path(entry.screening),
    ]
    for path in paths:
        path.write_text("{")
    problems = write_report(load_board([tmp_path]), tmp_path / "report.html")
    assert sorted(problem.split(" is damaged")[0] for problem in problems) == sorted(map(str, paths))
    assert "Confusion matrix" in words(tmp_path / "report.html")
