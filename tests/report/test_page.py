from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmark.cli.app import app
from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.report.classes import ClassResults
from benchmark.report.page import write_report
from benchmark.report.plots import Printer, styled
from benchmark.store.results import Results
from tests.support.browser import browser
from tests.support.records import add_entry, make_test_set

MARKUP = "../<b id=x>$\\bad{$ 猫\x07"
SHOWN = MARKUP.replace("\x07", "\\x07")


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    tests = make_test_set([40, 40, 3], ["cat", "dog", MARKUP])
    add_entry(root, "tuned", 0.8, test_set=tests, trials=15, mistakes=True, id="a1")
    add_entry(root, MARKUP, 0.5, test_set=tests, seeds=1, flops=10**8, id="b2", command=MARKUP)
    add_entry(root, "broken", seeds=0, status="failed", error=MARKUP, data=None, budget=None, study=None)
    with matplotlib.rc_context({"text.usetex": True}):
        assert (
            write_report(load_board([root]), root / "report.html", plots=root / "plots", plot_format="svg")
            == []
        )
    return root


def test_every_plot_is_saved_under_a_safe_name(folder):
    names = {path.name for path in (folder / "plots").iterdir()}
    kinds = ["accuracy", "loss", "learning-rate", "splits", "confusion", "search", "setting-1-lr"]
    assert {f"pets-tuned-a1-{kind}.svg" for kind in kinds} <= names
    assert {
        "1-pets-scratch-intervals.svg",
        "1-pets-scratch-flops.svg",
        "pets-b-id-x-bad-b2-loss.svg",
    } <= names
    assert set(folder.rglob("*.svg")) == {folder / "plots" / name for name in names}


def test_plots_say_what_the_records_say(folder):
    def words(name):
        return texts((folder / "plots" / f"{name}.svg").read_bytes())

    assert SHOWN in words("1-pets-scratch-intervals")
    assert {"95.0", "79.5"} <= set(words("pets-tuned-a1-splits"))
    assert {" 1", " 2"} <= set(words("pets-tuned-a1-learning-rate"))
    assert {"complete", "pruned", "winner", "failed"} <= set(words("pets-tuned-a1-search"))
    assert any(text.startswith("lr: importance") for text in words("pets-tuned-a1-setting-1-lr"))
    assert "validation" in words("pets-tuned-a1-accuracy")
    assert "validation" not in words("pets-b-id-x-bad-b2-accuracy")


def test_the_page_works_offline_in_a_browser(folder, tmp_path):
    alone = tmp_path / "alone.html"
    alone.write_bytes((folder / "report.html").read_bytes())
    with browser() as opened:
        page = opened.page
        page.goto(alone.as_uri())
        assert page.locator(".board > .scroll a").all_inner_texts() == ["tuned", SHOWN, "broken"]
        assert page.locator("#x").count() == 0
        page.get_by_role("link", name="tuned").click()
        entry = page.locator(".entry[open]")
        for words in (
            "bench tune pets --model tuned",
            "Validation: the winning trial",
            "3 (few)",
            "Worst by",
        ):
            assert words in entry.inner_text()
        assert entry.locator(".mistake img").count() == 12
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for kind in ("PNG", "SVG"):
            with page.expect_download() as started:
                entry.locator(".plot").first.get_by_role("button", name=kind).click()
            started.value.save_as(tmp_path / started.value.suggested_filename)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert (opened.errors, opened.outside) == ([], [])
    assert np.array(Image.open(tmp_path / "pets-tuned-a1-accuracy.png").convert("L")).std() > 10
    assert "Epoch" in texts((tmp_path / "pets-tuned-a1-accuracy.svg").read_bytes())


def test_class_results_are_means_over_seeds(tmp_path):
    predicted = np.array([[0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1]])
    add_entry(tmp_path, test_set=make_test_set([4, 2], ["cat", "dog"]), predicted=predicted)
    classes = ClassResults(load_board([tmp_path]).tables[0].rows[0])
    assert set(classes.table().rows) == {
        ("cat", "4 (few)", "100.0", "75.0", "83.3"),
        ("dog", "2 (few)", "75.0", "100.0", "83.3"),
    }
    assert classes.pairs().rows == [("cat", "dog", "1", "25.0")]


@pytest.mark.parametrize(("count", "named"), [(100, 100), (300, 120)])
def test_a_large_confusion_matrix_names_its_classes(tmp_path, count, named):
    add_entry(tmp_path, test_set=make_test_set([3] * count), seeds=1)
    with styled():
        plot = ClassResults(load_board([tmp_path]).tables[0].rows[0]).matrix("net", Printer())
    assert sum(text.startswith("class ") for text in texts(plot.svg)) == 2 * named
    assert ("most confused" in plot.caption) == (named < count)


def test_damaged_parts_are_named_and_the_rest_is_drawn(tmp_path):
    entry, results = add_entry(tmp_path, trials=3, mistakes=True), Results(tmp_path)
    paths = [results.trial_path(entry.study, 1), results.attachment_path(entry.study, "0", "mistakes")]
    for path in paths:
        path.write_text("{")
    problems = write_report(load_board([tmp_path]), tmp_path / "report.html")
    assert sorted(problem.split(" is damaged")[0] for problem in problems) == sorted(map(str, paths))
    assert "Confusion matrix" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_saves_pngs_and_limits_the_sections(tmp_path):
    add_entry(tmp_path, "first", seeds=0, trials=2, id="c3")
    add_entry(tmp_path, "second", seeds=0, status="skipped")
    options = ["--results", tmp_path, "--details", 1, "--plots", tmp_path / "plots"]
    done = CliRunner().invoke(app, ["report", *map(str, options)])
    assert (done.exit_code, done.stdout) == (0, f"{tmp_path / 'report.html'}\n")
    assert "1 of 2 entries" in done.stderr
    assert Image.open(tmp_path / "plots" / "pets-first-c3-search.png").format == "PNG"


def test_an_impossible_path_is_bad_input(tmp_path):
    add_entry(tmp_path, seeds=0)
    (tmp_path / "file").touch()
    for path, message in ((tmp_path, "is a folder"), (tmp_path / "file" / "report.html", "Cannot write")):
        with pytest.raises(BenchError, match=message):
            write_report(load_board([tmp_path]), path)
