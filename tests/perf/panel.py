"""Run `bench tune` with no model named on each task of a panel, and score the recommended model.

    python -m tests.perf.panel FOLDER [--tasks signs trash] [--keep DIR] [OPTIONS OF BENCH TUNE]

FOLDER holds each task as NAME/{train,test}/CLASS/FILE. Every task is a whole command with a cold cache,
and is scored on its test folder as given. Download the weights first, with any earlier run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

RELEASED = {"signs": 0.951, "solar": 0.873, "textures": 0.952, "trash": 0.893, "ultrasound": 0.766}
"""The scores of release 0.1.0, by the better of its two models."""
BALANCED = ("signs", "trash", "ultrasound")
BENCH = [sys.executable, "-m", "benchmark"]


def run_task(task, folder, options):
    """Return the whole command's seconds, and the recommended row."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"BENCH_CACHE_DIR": cache, "BENCH_RESULTS_DIR": str(folder)}
        folder.mkdir(parents=True)
        with (folder / "log.txt").open("w") as log:
            started = time.perf_counter()
            subprocess.run([*BENCH, "tune", task, *options], env=env, stdout=log, stderr=log, check=True)
            seconds = time.perf_counter() - started
        rows = json.loads(subprocess.check_output([*BENCH, "leaderboard", "--format", "json"], env=env))
    return seconds, next(row for row in rows if row["recommended"])


def score_as_given(folder, entry_id, balanced):
    """Return the mean over the seeds of the score on every test image, twins included."""
    import numpy as np
    from sklearn.metrics import accuracy_score, recall_score

    from benchmark.store.results import Results

    results = Results(folder)
    entry = next(entry for entry in results.entries() if entry.id == entry_id)
    labels = results.test_set(entry.test_set).labels
    answers = [results.arrays(entry.study, key, "predictions")["top"][:, 0] for key in entry.finals]
    if balanced:
        return np.mean(
            [recall_score(labels, each, labels=sorted(set(labels)), average="macro") for each in answers]
        )
    return np.mean([accuracy_score(labels, each) for each in answers])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--keep", type=Path, help="Keep each task's results and log here.")
    arguments, options = parser.parse_known_args()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.tasks or sorted(
            path.name for path in arguments.folder.iterdir() if path.is_dir()
        ):
            folder = (arguments.keep or Path(scratch)) / name
            seconds, row = run_task(arguments.folder / name, folder, options)
            balanced = name in BALANCED if name in RELEASED else row["objective"] == "balanced_accuracy"
            score, beside = score_as_given(folder, row["id"], balanced), ""
            if name in RELEASED:
                ratios.append(max(1 - score, 1e-4) / (1 - RELEASED[name]))
                beside = f"{ratios[-1]:.2f}× the released error  "
            print(
                f"{name:11} {score:.1%} {seconds:4.0f} s  {beside}{row['latency_ms']:.3g} ms  {row['model']}",
                flush=True,
            )
    if ratios:
        print(f"Geometric mean: {geometric_mean(ratios):.2f}× the released error")


if __name__ == "__main__":
    main()
