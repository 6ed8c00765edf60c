"""Time `bench leaderboard`, `compare` and `report` on made-up results.

    python -m tests.perf.large_board FOLDER [--entries 1000] [--datasets 10] [--images 2000]

FOLDER is filled on the first run and reused after. Each time is the best of three, with start-up.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from tests.support.records import add_entry, make_test_set


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--entries", type=int, default=1000)
    parser.add_argument("--datasets", type=int, default=10)
    parser.add_argument("--images", type=int, default=2000, help="in each test set")
    options = parser.parse_args()
    if not options.folder.exists():
        test_set = make_test_set([options.images // 10] * 10)
        for index in range(options.entries):
            model, dataset = divmod(index, options.datasets)
            accuracy = 0.5 + 0.4 * index / options.entries
            add_entry(
                options.folder,
                f"model-{model}",
                accuracy,
                dataset=f"data-{dataset}",
                test_set=test_set,
                epochs=30,
                flops=10**6 * (1 + index * 7919 % 1000),
            )
    for command in (
        "leaderboard",
        "leaderboard --format json",
        "leaderboard --metric macro_f1",
        "compare data-0/model-0 data-0/model-1",
        "report --details 10",
    ):
        line = [sys.executable, "-m", "benchmark", *command.split(), "--results", options.folder]
        times = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run(line, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        print(f"{min(times):6.2f} s  bench {command}", flush=True)


if __name__ == "__main__":
    main()
