"""Everything that needs a CUDA GPU, each result beside its target.

    python -m tests.perf.gpu [--results DIR]    # some hours; the trainings resume
    python -m tests.perf.gpu --tiny             # proves this script on a CPU, on the digits

Data comes from BENCH_DATA_DIR or is downloaded. Flowers-102's target assumes the original images.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.store.results import Results
from tests.perf.same_work import BENCH, compare, timed


def finals(folder, dataset, model, *options):
    """The whole command's seconds, and its finals."""
    seconds, _ = timed(
        [*BENCH, "tune", dataset, "--model", model, "--trials", 0, "--results", folder, *options]
    )
    results = Results(Path(folder))
    entry = next(
        entry for entry in results.current_entries() if (entry.dataset, entry.model) == (dataset, model)
    )
    return seconds, [results.final(entry.study, key) for key in entry.finals]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--results", default="results/gpu")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    device = "cpu" if options.tiny else "cuda"
    cifar, flowers, reptiles = ["digits"] * 3 if options.tiny else ["cifar100", "flowers102", "reptiles"]
    common = ["--device", device, *(["--epochs", 0.1, "--set", "size=32"] if options.tiny else [])]

    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu"], env=os.environ | {"BENCH_TEST_DEVICE": device}
    )
    print("GPU tests:", "failed" if tests.returncode else "passed")

    for dataset, model, target in (
        (cifar, "resnet10-cifar", 0.7568),
        (flowers, "efficientnet-b4-progressive", 0.9299),
    ):
        _, (final,) = finals(options.results, dataset, model, "--seeds", 1, *common)
        print(f"{model}: {final.test.accuracy:.2%} (target {target:.2%}), {final.training.hardware.name}")

    with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryDirectory() as warm:
        seconds, _ = finals(cold, cifar, "speednet", "--seeds", 1, *common)
        _, runs = finals(warm, cifar, "speednet", "--seeds", 3, "--workers", 1, *common)
    print(f"speednet: {sum(run.test.accuracy for run in runs) / 3:.2%} (target 76.7%)")
    print(f"speednet: {runs[-1].training.seconds:.1f} s warm (target 5), {seconds:.0f} s from cold (30)")

    print("A search beside the conventional stack (target 5×):")
    compare(reptiles, *((2, 1) if options.tiny else (50, 8)), ["--device", device])
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main())
