"""Running `bench` as its users do: in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from benchmark.store.results import Results

PLUGINS = Path(__file__).with_name("plugins.py")
BLOBS, TINY = f"{PLUGINS}:Blobs", f"{PLUGINS}:Tiny"


class Bench:
    """The command, with its own results and cache in `folder`."""

    def __init__(self, folder, **env):
        self.folder, self.mark = folder, uuid.uuid4().hex
        folder.mkdir(exist_ok=True)
        self.results = Results(folder / "results")
        own = {"BENCH_CACHE_DIR": str(folder / "cache"), "BENCH_RESULTS_DIR": str(self.results.root)}
        self.env = {**os.environ, **own, "BENCH_TEST_MARK": self.mark, **env}

    def suite(self, *models, **more):
        """Write a suite of `Tiny` models on `Blobs`, and return the arguments that run it."""
        listed = [{"plugin": TINY, "name": "tiny", **model} for model in models or [{}]]
        path = self.folder / "suite.yaml"
        path.write_text(yaml.safe_dump({"datasets": [BLOBS], "models": listed, **more}))
        return "run", path

    def start(self, *arguments):
        command = [sys.executable, "-m", "benchmark", *map(str, arguments)]
        # If the tests run in a shell's background, the command would otherwise inherit ignoring Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            command, env=self.env, cwd=self.folder, text=True, start_new_session=True, **pipes
        )

    def __call__(self, *arguments, code=0):
        process = self.start(*arguments)
        try:
            out, err = process.communicate(timeout=300)
        finally:
            process.kill()
        assert process.returncode == code, err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def rows(self):
        return {row["model"]: row for row in json.loads(self("leaderboard", "--format", "json").stdout)}

    def entry(self, model="tiny"):
        return next(entry for entry in self.results.current_entries() if entry.model == model)

    def trials(self, model="tiny"):
        return self.results.trials(self.entry(model).study)

    def files(self, pattern):
        return sorted(self.results.root.glob(pattern))

    def processes(self):
        """Every live process that a command started, found by the mark in its environment."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("BENCH_TEST_MARK") == self.mark and process.status() != "zombie":
                    found.append(process)
        return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
