"""Time bench and the conventional stack on the same search, each as a whole command.

    BENCH_DATA_DIR=… python -m tests.perf.same_work [--dataset reptiles] [--trials 8] [--epochs 8]

The baselines train in float32. bench is timed in float32, which is like for like, and in its default mixed
precision, which is bfloat16 where the device has units for it.

bench starts from a cold cache; the baselines find their images decoded. They run in a network namespace with
loopback alone, as a stock Ray start contacts cloud metadata addresses. That needs Linux, `unshare` and `ip`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark.store.results import Results

OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]
BENCH = [sys.executable, "-m", "benchmark"]


def timed(command, **env):
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=os.environ | env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return time.perf_counter() - started, done.stdout


def trainings(folder):
    results = Results(Path(folder))
    return [
        run for entry in results.entries() for trial in results.trials(entry.study) for run in trial.trainings
    ]


def show(name, seconds, epochs, best, more=""):
    print(f"{name:22} {seconds:6.1f} s  {epochs} epochs  best {best:.1%}  {more}", flush=True)


def compare(dataset, trials, epochs, extra=()):
    budget, ours = ["--trials", trials, "--epochs", epochs], {}
    tune = [*BENCH, "tune", dataset, "--model", "small-cnn", *budget, "--no-prune", "--seeds", 0, *extra]
    with tempfile.TemporaryDirectory() as folder:
        for precision, mixed in (("float32", "false"), ("mixed precision", "true")):
            env = {f"BENCH_{kind}_DIR": f"{folder}/{mixed}/{kind}" for kind in ("CACHE", "RESULTS")}
            ours[precision] = timed([*tune, "--set", f"mixed_precision={mixed}"], **env)[0]
            runs = trainings(env["BENCH_RESULTS_DIR"])
            best = max(run.validation.accuracy for run in runs)
            show(f"bench, {precision}", ours[precision], sum(len(run.curve) for run in runs), best)
        for name, flags in (("conventional", []), ("expert", ["--expert"])):
            script = Path(__file__).with_name("conventional.py")
            seconds, output = timed([*OFFLINE, sys.executable, script, dataset, *budget, *flags], **env)
            found = json.loads(next(line for line in output.splitlines() if line.startswith('{"epochs"')))
            ratios = ", ".join(f"{seconds / took:.2f}× in {precision}" for precision, took in ours.items())
            show(name, seconds, found["epochs"], found["best"], f"bench is faster by {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--dataset", default="reptiles")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=8)
    options, extra = parser.parse_known_args()
    compare(options.dataset, options.trials, options.epochs, extra)
