"""Time the preparation of a folder of images against a Pillow loop on the same cores.

    python -m tests.perf.prepare [--photos N] [--megapixels N] [--small N]

Preparing is all that precedes training, from a cold cache: ids, splits and the pixels of every image. It is
timed with and without the search for near-duplicates. The loop only decodes and resizes. Each is timed in a
new process, the imports of bench included.
The photographs are synthetic, with enough grain to make files as large as a camera's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageChops

from benchmark.data.parallel import cores

CLASSES = 4


def write_images(folder: Path, number: int, width: int, height: int) -> None:
    grain = Image.fromarray(np.random.default_rng(0).integers(24, size=(height, width, 3), dtype=np.uint8))
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True)
    for seed in range(number):
        blotches = Image.fromarray(np.random.default_rng(seed).integers(230, size=(9, 12, 3), dtype=np.uint8))
        image = ImageChops.add(blotches.resize((width, height), Image.Resampling.BILINEAR), grain)
        image.save(folder / str(seed % CLASSES) / f"{seed}.jpg", quality=90)


def pillow_loop(folder: str, size: int) -> None:
    def work(paths: list[Path]) -> list[np.ndarray]:
        return [np.asarray(Image.open(path).convert("RGB").resize((size, size))) for path in paths]

    paths = sorted(Path(folder).glob("*/*.jpg"))
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(work, [paths[start :: cores()] for start in range(cores())]))


def prepare(folder: str, size: int, search: bool = True) -> None:
    from benchmark.data.dataset import open_dataset

    open_dataset(folder, {"group_bursts": search}).prepared(size, None)


JOBS = {"pillow_loop": pillow_loop, "prepare": prepare, "no_search": partial(prepare, search=False)}


def measure(job: str, folder: Path, size: int) -> tuple[float, float, float]:
    """Return the seconds of wall time and of processor time, and the peak of private memory in MB."""
    command = [sys.executable, "-m", "tests.perf.prepare", "--job", job, str(folder), str(size)]
    env = {**os.environ, "BENCH_CACHE_DIR": f"{folder}-cache-{job}"}
    peak = 0
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.1)
        return (*json.load(process.stdout), peak / 1e6)


def compare(folder: Path, number: int, width: int, height: int, size: int) -> None:
    write_images(folder, number, width, height)
    megabytes = sum(path.stat().st_size for path in folder.glob("*/*")) / 1e6
    print(f"{number:,} JPEGs of {width} × {height} ({megabytes:,.0f} MB) to {size} px, on {cores()} cores")
    steps = {
        "Pillow loop": "pillow_loop",
        "no search": "no_search",
        "prepare": "prepare",
        "reopen": "prepare",
    }
    for title, job in steps.items():
        wall, processor, memory = measure(job, folder, size)
        print(f"  {title:12}{wall:7.2f} s {processor:7.2f} s of processor time {memory:6,.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=int, default=80, help="how many photographs; 0 for none")
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--small", type=int, default=60_000, help="how many images of 32 × 32; 0 for none")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        job, folder, size = arguments.job
        wall, processor = time.perf_counter(), time.process_time()
        JOBS[job](folder, int(size))
        print(json.dumps([time.perf_counter() - wall, time.process_time() - processor]))
        return
    unit = round((arguments.megapixels * 1e6 / 12) ** 0.5)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.photos:
            compare(Path(scratch, "photos"), arguments.photos, 4 * unit, 3 * unit, 224)
        if arguments.small:
            compare(Path(scratch, "small"), arguments.small, 32, 32, 32)


if __name__ == "__main__":
    main()
