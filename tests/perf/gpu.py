"""Everything that needs a CUDA GPU, each result beside its target.

    python -m tests.perf.gpu [PART ...] [--results DIR]    # all the parts by default; the trainings resume
    python -m tests.perf.gpu --tiny                        # proves this script on a CPU, on the digits

Data comes from BENCH_DATA_DIR or is downloaded. Flowers-102's target assumes the original images.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from benchmark.store.results import Results
from tests.perf.same_work import BENCH, compare, timed


class Parts:
    def __init__(self, results, tiny):
        self.results, self.tiny, self.device = results, tiny, "cpu" if tiny else "cuda"

    def tests(self):
        command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/training/test_cuda.py"]
        subprocess.run(command, env=os.environ | {"BENCH_TEST_DEVICE": self.device}, check=True)

    def resnet10(self):
        self._published("cifar100", "resnet10-cifar", 0.7568)

    def efficientnet(self):
        self._published("flowers102", "efficientnet-b4-progressive", 0.9299)

    def speednet(self):
        with tempfile.TemporaryDirectory() as cold:
            seconds, _ = self._finals(cold, "cifar100", "speednet", "--seeds", 1, BENCH_CACHE_DIR=f"{cold}/c")
        _, runs = self._finals(self.results, "cifar100", "speednet", "--seeds", 5, "--workers", 1)
        print(f"speednet: {runs[-1].training.seconds:.1f} s warm (target 5), {seconds:.0f} s from cold (30)")
        branched = ["--seeds", 5, "--set", "options.branches=2", "--epochs", 17]
        _, runs = self._finals(f"{self.results}/branches", "cifar100", "speednet", *branched)
        scores = [run.test.accuracy for run in runs]
        print(f"two branches: {mean(scores):.2%} (target 77.0%), from {min(scores):.2%} to {max(scores):.2%}")
        print(f"two branches: {runs[0].cost.train_flops / 1e15:.3f} PFLOP (at most 1)")

    def search(self):
        print("A search beside the conventional stack (target 5×):")
        compare(*(("digits", 2, 1) if self.tiny else ("reptiles", 50, 8)), ["--device", self.device])

    def _published(self, dataset, model, target):
        seconds, (final,) = self._finals(self.results, dataset, model, "--seeds", 1)
        hardware = final.training.hardware.name
        print(f"{model}: {final.test.accuracy:.2%} (target {target:.2%}) in {seconds:.0f} s on {hardware}")

    def _finals(self, folder, dataset, model, *options, **env):
        """Return the whole command's seconds, and its finals."""
        if self.tiny:
            dataset, options = "digits", (*options, "--epochs", 0.1, "--set", "size=32")
        tune = [*BENCH, "tune", dataset, "--model", model, "--trials", 0, "--device", self.device]
        seconds, _ = timed([*tune, "--results", folder, *options], **env)
        results = Results(Path(folder))
        entry = next(e for e in results.current_entries() if (e.dataset, e.model) == (dataset, model))
        return seconds, [results.final(entry.study, key) for key in entry.finals]


if __name__ == "__main__":
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(names))
    parser.add_argument("--results", default="results/gpu")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    for name in options.parts or names:
        getattr(Parts(options.results, options.tiny), name)()
