"""The Python functions give what the commands give."""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchmark
from benchmark.planning.request import OPTIONS
from benchmark.python_api.running import RunOptions
from tests.inference.commands import bench, spawn
from tests.support.records import add_entry

STORED = Path(__file__).parents[1] / "fixtures" / "format1" / "results"


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("BENCH_RESULTS_DIR", raising=False)


def as_json(*words):
    return json.loads(bench(*words, "--format", "json").stdout)


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    script = "import sys, benchmark.cli.app; print({'numpy', 'torch', 'pandas', 'ray'} & set(sys.modules))"
    assert spawn("-c", script).stdout == "set()\n"


def test_every_name_is_a_function_and_report_is_a_subpackage_too():
    import benchmark.report.page as page

    assert set(benchmark.__all__) & {module.name for module in pkgutil.iter_modules(benchmark.__path__)} == {
        "report"
    }
    assert all(callable(getattr(benchmark, name)) for name in benchmark.__all__)
    assert benchmark.report.page is page
    signatures = {name: inspect.signature(getattr(benchmark, name)) for name in ("run", "tune", "report")}
    assert "output" in signatures["report"].parameters
    assert benchmark.report(details=0, heat_maps=0) == Path("results/report.html").absolute()
    assert "speednet" in Path("results/report.html").read_text("utf-8")
    assert set(RunOptions.__annotations__) == set(OPTIONS)


def test_the_board_comparisons_and_scores_are_those_of_the_commands():
    rows, frame = as_json("leaderboard"), benchmark.load_leaderboard("digits")
    assert list(zip(frame.id, frame.accuracy, strict=True)) == [(row["id"], row["accuracy"]) for row in rows]
    assert list(benchmark.load_leaderboard(models="speed*").model) == ["speednet"]
    assert benchmark.compare(*frame.id) == as_json("compare", *frame.id)
    assert list(benchmark.evaluate(list(frame.id)).accuracy) == pytest.approx(list(frame.accuracy))
    assert len(benchmark.evaluate("digits/probe", per_image=True)) == 359
    add_entry(Path("earlier"), accuracy=0.9), add_entry(Path("later"), accuracy=0.5)
    assert benchmark.compare("earlier", "later").to_dict("records") == as_json("compare", "earlier", "later")
    assert "speednet" in benchmark.export("digits/speednet", "tuned.yaml").read_text()


def test_a_board_shows_names_as_text_until_it_is_changed():
    add_entry(Path("other"), "<script>$x$")
    frame = benchmark.load_leaderboard(results="other")
    assert ">&lt;script&gt;$x$</td>" in frame._repr_html_()
    assert "<script>" not in frame._repr_html_()
    assert type(frame[["model"]]) is pd.DataFrame
    frame.insert(0, "my_column", 1)
    assert "my_column" in frame._repr_html_()


def test_data_in_memory_is_inspected_and_audited(monkeypatch):
    random, labels = np.random.default_rng(0), np.arange(90) % 3
    images = random.integers(0, 100, (90, 8, 8, 3), np.uint8)
    images[np.arange(90), :, :, labels] += 150
    labels[0] = 1
    summary = benchmark.inspect((images, labels), name="colours")
    assert (summary["dataset"], sum(summary["splits"].values())) == ("colours", 90)
    assert benchmark.inspect((images, labels), per_image=True).label.value_counts()["1"] == 31

    def mean_colours(data, progress):
        return [np.load(data.prepared(8, None)).mean(axis=(1, 2), dtype=np.float32)]

    monkeypatch.setattr("benchmark.planning.default_features.default_features", mean_colours)
    first = benchmark.audit((images, labels), top=2, page="suspects.html").iloc[0]
    assert (first.label, first.suggested, Path("suspects.html").exists()) == ("1", "0", True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: benchmark.run("quickstart", trails=1), "Did you mean 'trials'"),
        (lambda: benchmark.run(3), "A suite is a name, a path or a dict"),
        (lambda: benchmark.tune("digits", callbacks=[print]), "instances of ray.tune.Callback"),
        (lambda: benchmark.load_leaderboard(metric="macro-f1"), "macro_f1"),
        (lambda: benchmark.inspect("digits", exlude="x"), "exlude"),
        (lambda: benchmark.export("digits", formt="onnx"), "formt"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    with pytest.raises(benchmark.BenchError, match=cause):
        call()
