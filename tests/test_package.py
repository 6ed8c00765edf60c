"""The package as users install it."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.command import Bench

ROOT = Path(__file__).parents[1]
SOURCES = ("benchmark", "plugins", "suites")


def test_the_wheel_holds_everything_and_runs_the_quickstart_outside_the_checkout(tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    wanted = {path.name for folder in SOURCES for path in (copy / folder).rglob("*.*")}
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, copy], check=True)
    assert wanted <= {path.name for path in site.rglob("*.*")}

    bench = Bench(tmp_path / "work", PYTHONPATH=str(site))
    where = [sys.executable, "-c", "import benchmark; print(benchmark.__file__)"]
    assert subprocess.check_output(where, env=bench.env, cwd=bench.folder, text=True).startswith(str(site))
    listed = bench("list").stdout
    assert all(name in listed for name in ("flowers102", "speednet", "quickstart"))
    bench("run", "quickstart", "--trials", 2, "--seeds", 1, "--epochs", 6)
    assert {name: row["accuracy"] > 0.5 for name, row in bench.rows().items()} == {
        "small-cnn": True,
        "speednet": True,
    }


def test_help_and_list_import_nothing_heavy():
    code = """
import sys
from benchmark.cli.app import app
for arguments in (["--help"], ["list"]):
    app(arguments, standalone_mode=False)
print({"torch", "ray", "optuna", "numpy", "pandas", "timm"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
