"""Classes from cells, saved as plugin files."""

import linecache
import sys
import threading
from textwrap import dedent
from types import ModuleType

import pytest

from benchmark.errors import PluginError
from benchmark.python_api.cell_code import save_as_plugin
from benchmark.registry import load_model, local_file

SETUP = """
import os.path, numpy as np
from math import floor as down
from benchmark.api import ModelPlugin, Recipe
WIDTH, TAGS, TABLE, unused = 8, {"b", "a"}, np.arange(3), lambda: 0
def helper(): return down(WIDTH * 1.5) + int(TABLE.sum())
"""
MODEL = """
class Net(ModelPlugin):
    depth: int = WIDTH
    def recipe(self, task): return Recipe(epochs=helper(), batch_size=4, lr=0.1, size=8)
    def build(self, task, recipe): return sorted(TAGS), os.path.basename("a/b")
"""


@pytest.fixture
def notebook(monkeypatch):
    """Runs cells as IPython does: in a `__main__` that has no file, with their source in `linecache`."""

    def run(*cells, keep_source=True):
        main = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", main)
        for cell in map(dedent, cells):
            file = f"<cell {len(linecache.cache)}>"
            if keep_source:
                monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
            exec(compile(cell, file, "exec"), vars(main))
        return main

    return run


def test_the_file_holds_all_that_the_class_uses_and_is_named_by_that(notebook, tmp_path):
    name = save_as_plugin(notebook(SETUP, MODEL).Net, tmp_path)
    assert save_as_plugin(notebook("\n\n" + SETUP, "# a remark\n" + MODEL).Net, tmp_path) == name
    assert save_as_plugin(notebook(SETUP, MODEL, "WIDTH = 9").Net, tmp_path) != name
    notebook()
    plugin = load_model(name, {})
    assert (plugin.depth, plugin.recipe(None).epochs, plugin.build(None, None)) == (8, 15, (["a", "b"], "b"))
    assert "unused" not in local_file(name).read_text()


def test_the_latest_definition_counts_even_with_no_methods(notebook, tmp_path):
    main = notebook(SETUP, MODEL, "class Deep(Net): depth: int = 1", "class Deep(Net): depth: int = 2")
    assert load_model(save_as_plugin(main.Deep, tmp_path), {}).depth == 2


def test_a_class_with_no_source_is_saved_too(notebook, tmp_path):
    name = save_as_plugin(notebook(SETUP, MODEL, keep_source=False).Net, tmp_path)
    assert load_model(name, {}).recipe(None).epochs == 15


def test_a_module_beside_the_notebook_is_copied(notebook, tmp_path, monkeypatch):
    (tmp_path / "beside_cell.py").write_text("def helper(): return 3")
    monkeypatch.syspath_prepend(tmp_path)
    name = save_as_plugin(notebook(SETUP, "from beside_cell import helper", MODEL).Net, tmp_path / "saved")
    (tmp_path / "beside_cell.py").unlink()
    del sys.modules["beside_cell"]
    assert load_model(name, {}).recipe(None).epochs == 3


def test_a_value_that_cannot_be_saved_is_named(notebook, tmp_path):
    main = notebook(SETUP, MODEL)
    main.TAGS = threading.Lock()
    with pytest.raises(PluginError, match="uses 'TAGS', which cannot be saved"):
        save_as_plugin(main.Net, tmp_path)
