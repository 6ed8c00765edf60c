"""The example notebook, in a real kernel."""

import json
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from benchmark.store.results import Results

EXAMPLE = Path(__file__).parents[2] / "examples" / "notebook.ipynb"
INTERRUPTED = """
import json, os, random, signal, subprocess, sys, threading

def state():
    hooks = sys.excepthook, threading.excepthook, sys.stdout, sys.stderr
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), list(sys.path), random.getstate(), hooks, handlers

class PressTheButton(tune.Callback):
    ended = False

    def on_trial_complete(self, iteration, trials, trial, **info):
        if not hasattr(self, "child"):
            self.child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
            os.kill(os.getpid(), signal.SIGINT)

    def on_experiment_end(self, trials, **info):
        self.ended = True

before, button, message = state(), PressTheButton(), None
try:
    benchmark.tune(data, name="stopped", models=Perceptron, trials=500, workers=1, callbacks=[button])
except KeyboardInterrupt as stop:
    message = str(stop)
found = {"same": state() == before, "child": button.child.poll(), "ended": button.ended, "message": message}
button.child.communicate(b"\\n")
print(json.dumps(found | {"kernel": os.getpid(), "tried": len(tried)}))
"""


def shown(cell, kind):
    return "".join(output.get("data", {}).get(kind, "") for output in cell.outputs)


def test_the_example_runs_and_an_interrupt_leaves_the_kernel_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_RESULTS_DIR", str(tmp_path / "results"))
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(EXAMPLE, as_version=4)
    notebook.cells.append(new_code_cell(INTERRUPTED))
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    with client.setup_kernel():
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
        found = json.loads(notebook.cells[-1].outputs[-1].text.splitlines()[-1])
        left = psutil.Process(found.pop("kernel")).children(recursive=True)
        assert not any("ray" in child.name() or "serve()" in child.cmdline()[-1] for child in left)
    assert "Finished work is kept" in found.pop("message")
    assert found == {"same": True, "child": None, "ended": True, "tried": 6}

    board = next(cell for cell in notebook.cells if "benchmark.run(" in cell.source)
    assert "<table>" in shown(board, "text/html")
    assert ">perceptron</td>" in shown(board, "text/html")
    results = Results(tmp_path / "results")
    entries = {(entry.dataset, entry.model): entry for entry in results.current_entries()}
    assert entries["digits", "perceptron"].status == entries["digits", "small-cnn"].status == "done"
    [stopped] = (entry for (dataset, _), entry in entries.items() if dataset == "stopped")
    assert 0 < len(results.trials(stopped.study)) < 500
    assert (tmp_path / "results" / "report.html").exists()
