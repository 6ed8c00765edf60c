"""The report's heat maps, drawn with the trained models of the first release's results."""

import shutil
from pathlib import Path

import pytest

from benchmark.leaderboard.board import load_board
from benchmark.report import details
from benchmark.report.details import EntrySection, add_heat_maps
from benchmark.report.mistakes import confident_mistakes
from benchmark.report.page import write_report
from benchmark.store.results import Results

LOCAL_PLUGIN = """
from pathlib import Path
from bench_plugins.models.speednet import SpeedNet

Path(__file__).with_suffix(".ran").touch()

class Mine(SpeedNet):
    pass
"""


@pytest.fixture
def results(tmp_path):
    return Results(
        shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/results", tmp_path / "results")
    )


def use_plugin(results, plugin):
    (entry,) = (each for each in results.entries() if each.model == "speednet")
    results.write(results.entry_path(entry.id), entry.model_copy(update={"plugin": plugin}))


def explained(results, models=("speednet",), most=None, trust_plugins=False):
    """For each model, whether its mistakes got heat maps, and the note on why not."""
    rows = {row.entry.model: row for table in load_board([results.root]).tables for row in table.rows}
    sections = [
        EntrySection(row, [], mistakes=confident_mistakes(row, row.outputs()))
        for row in map(rows.get, models)
    ]
    add_heat_maps(sections, most, trust_plugins)
    return [(all(mistake.heat_map for mistake in each.mistakes), each.heat_map_note) for each in sections]


def test_every_mistake_of_a_network_and_of_a_probe_has_a_heat_map(results, tmp_path):
    assert write_report(load_board([results.root]), tmp_path / "report.html") == []
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('class="pictures paired"') == 2
    assert page.count('class="heat-map"') == page.count('class="mistake"') > 2


def test_only_the_best_entries_are_explained(results, monkeypatch):
    first, second = explained(results, ["speednet", "probe"], most=1)
    assert (first, second[0]) == ((True, ""), False)
    assert "--heat-maps" in second[1]
    monkeypatch.setattr(details, "HEAT_MAP_FLOPS", 0)
    assert sorted(drawn for drawn, _ in explained(results, ["speednet", "probe"])) == [False, True]
    assert explained(results, ["speednet", "probe"], most=2) == [(True, "")] * 2


def test_a_local_plugin_runs_only_when_it_is_trusted(results, tmp_path):
    (tmp_path / "mine.py").write_text(LOCAL_PLUGIN)
    use_plugin(results, str(tmp_path / "mine.py"))
    ((drawn, note),) = explained(results)
    assert (drawn, "--trust-plugins" in note, (tmp_path / "mine.ran").exists()) == (False, True, False)
    assert explained(results, trust_plugins=True) == [(True, "")]
    assert (tmp_path / "mine.ran").exists()


def test_a_model_that_cannot_be_loaded_costs_only_its_heat_maps(results):
    use_plugin(results, "gone")
    ((drawn, note),) = explained(results)
    assert (drawn, "No model called 'gone' is installed" in note) == (False, True)
    for path in results.root.rglob("*.weights.safetensors"):
        path.unlink()
    assert explained(results) == [(False, "")]
