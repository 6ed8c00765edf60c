import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from benchmark.cli.app import app
from tests.support.records import add_entry


@pytest.fixture
def folder(tmp_path):
    add_entry(tmp_path / "results", "strong", 0.9, trials=2)
    add_entry(tmp_path / "results", "weak_net", 0.5, seeds=1)
    return tmp_path / "results"


def invoke(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def run(*arguments, flags=(), **variables):
    line = [sys.executable, *flags, "-m", "benchmark", *arguments]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | variables, check=False)


def test_leaderboard_imports_nothing_heavy_and_survives_an_ascii_terminal(folder):
    done = run("leaderboard", "--results", folder, flags=["-X", "importtime"], PYTHONIOENCODING="ascii")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "strong" in done.stdout, "numpy" in imported) == (0, True, True)
    assert not imported & {"torch", "ray", "optuna", "pandas", "sklearn", "scipy.stats", "matplotlib"}


def test_no_results_is_bad_input(tmp_path):
    done = run("leaderboard", "--results", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"No results in {tmp_path}" in done.stderr


def test_warnings_stay_out_of_the_json(folder):
    (folder / "entries" / "torn.json").write_text("{")
    done = invoke("leaderboard", "pets", "--results", folder, "--format", "json", "--model", "weak*")
    assert [(row["model"], row["rank"]) for row in json.loads(done.stdout)] == [("weak_net", 2)]
    assert "torn.json is damaged" in done.stderr


def test_comparing_entries_never_fails_the_command(folder):
    done = invoke("compare", "pets/weak_net", "pets/strong", "--results", folder)
    assert done.exit_code == 0
    assert "-40.00 points" in done.stdout
    assert "B is significantly better" in done.stdout


def test_only_a_drop_between_folders_fails_the_command(folder, tmp_path):
    add_entry(tmp_path / "tonight", "strong", 0.6)
    dropped = invoke("compare", folder, tmp_path / "tonight")
    assert (dropped.exit_code, "worse" in dropped.stdout) == (1, True)
    assert invoke("compare", tmp_path / "tonight", folder).exit_code == 0


def test_an_accented_name_in_an_ascii_locale(tmp_path):
    add_entry(tmp_path / "résultats", dataset="café")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run("leaderboard", "café", "--results", tmp_path / "résultats", "--format", "csv", **locale)
    assert (done.returncode, done.stderr) == (0, "")
    assert ",café," in done.stdout


@pytest.mark.parametrize("command", [[], ["leaderboard"], ["tune"], ["predict"]])
def test_flags_take_no_value_in_the_help(command):
    text = invoke(*command, "--help").stdout
    assert "--help" in text
    assert not [leak for leak in ("<bool>", "<list[", "}...") if leak in text]
