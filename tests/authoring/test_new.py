import json
from pathlib import Path

import pytest

from tests.inference.commands import bench, spawn


def test_generated_plugins_install_and_are_ranked_beside_a_broken_one(tmp_path, monkeypatch):
    for kind, name in (("model", "my-net"), ("dataset", "shapes"), ("model", "wrecked")):
        assert bench("new", kind, name).stdout == f"bench-{name}\n"
    assert len(Path("bench-my-net/bench_my_net/__init__.py").read_text().splitlines()) < 20
    Path("bench-wrecked/bench_wrecked/__init__.py").write_text("import a_missing_library\n")
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")
    done = spawn("-m", "pip", "install", *offline, "--target", "site", *sorted(tmp_path.glob("bench-*")))
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    monkeypatch.syspath_prepend(tmp_path / "site")

    assert "Two convolutions" in bench("list").stdout
    for name in ("my-net", "shapes"):
        test = {}
        exec(Path(f"bench-{name}/tests/test_contract.py").read_text(), test)
        test["test_contract"]()
    assert bench("check", "wrecked").returncode == 1

    models = ("--model", "wrecked", "--model", "my-net")
    assert bench("tune", "shapes", *models, "--trials", 0, "--epochs", 2, "--seeds", 1).returncode == 1
    rows = {row["model"]: row for row in json.loads(bench("leaderboard", "--format", "json").stdout)}
    assert (rows["my-net"]["dataset"], rows["my-net"]["rank"]) == ("shapes", 1)
    assert rows["wrecked"]["status"] == "failed"
    assert "a_missing_library" in rows["wrecked"]["error"]


@pytest.mark.parametrize("name", ["../up", "My Net", 'a"b', "3d", "a" * 61, "net\n", "speednet", "plugins"])
def test_an_unfit_name_writes_nothing(name, tmp_path):
    assert bench("new", "model", name).returncode == 2
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_alone():
    Path("bench-mine").mkdir()
    assert "already exists" in bench("new", "model", "mine").stderr
    assert not list(Path("bench-mine").iterdir())
