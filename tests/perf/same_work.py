"""Time bench and the conventional stack on the same search, each as a whole command.

    BENCH_DATA_DIR=… python -m tests.perf.same_work [--dataset reptiles] [--trials 8] [--epochs 8]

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


def compare(dataset, trials, epochs, extra=()):
    with tempfile.TemporaryDirectory() as folder:
        env = {"BENCH_CACHE_DIR": f"{folder}/cache", "BENCH_RESULTS_DIR": f"{folder}/results"}
        budget = ["--trials", trials, "--epochs", epochs]
        ours = timed(
            [*BENCH, "tune", dataset, "--model", "small-cnn", *budget, "--no-prune", "--seeds", 0, *extra],
            **env,
        )[0]
        runs = trainings(env["BENCH_RESULTS_DIR"])
        best = max(run.validation.accuracy for run in runs)
        print(
            f"bench         {ours:6.1f} s  {sum(len(run.curve) for run in runs)} epochs  best {best:.1%}",
            flush=True,
        )
        for name, flags in (("conventional", []), ("expert", ["--expert"])):
            script = Path(__file__).with_name("conventional.py")
            seconds, output = timed([*OFFLINE, sys.executable, script, dataset, *budget, *flags], **env)
            found = json.loads(next(line for line in output.splitlines() if line.startswith('{"epochs"')))
            print(
                f"{name:13} {seconds:6.1f} s  {found['epochs']} epochs  best {found['best']:.1%}  "
                f"bench is {seconds / ours:.2f}× faster",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--dataset", default="reptiles")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=8)
    options, extra = parser.parse_known_args()
    compare(options.dataset, options.trials, options.epochs, extra)
