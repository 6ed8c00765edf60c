"""Time every path that users call, small and large, each beside a baseline from the same run.

    BENCH_DATA_DIR=… python -m tests.perf.wide [SECTION…]

The small task is one that no default was tuned on. Run it on a quiet machine; all sections take some minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image

from benchmark.jobs.work import Extract
from benchmark.registry import load_model
from benchmark.store.results import Results
from tests.perf import prepare
from tests.perf.direct import DirectEntry, carry_out, files_of
from tests.perf.same_work import BENCH, compare, timed, trainings
from tests.support.command import BLOBS, TINY
from tests.support.jobs import fitter_for, job_for

SMALL, LARGE = "cifar100:large_carnivores", "flowers102"


def show(what, seconds, baseline=None, base_seconds=None):
    beside = f"  {baseline}: {base_seconds:.3g} s, {base_seconds / seconds:.2f}× ours" if baseline else ""
    print(f"{what:52} {seconds:8.3g} s{beside}", flush=True)


def best(work, repeats=2):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def fitter_of(dataset, model, recipe=None):
    job = DirectEntry(dataset, model, recipe).training()
    return fitter_for(job, files_of(job))


def startup(folder):
    floor = best(lambda: timed([sys.executable, "-c", "import typer, rich.console"]), 5)
    for word in ("--help", "list"):
        show(f"bench {word}", best(lambda word=word: timed([*BENCH, word]), 5), "importing Typer", floor)
    show(
        "bench run quickstart, cold cache",
        timed([*BENCH, "run", "quickstart"], BENCH_CACHE_DIR=f"{folder}/cold")[0],
    )


def preparing(folder):
    prepare.compare(folder / "photos", 120, 4000, 3000, 224)
    prepare.compare(folder / "small", 60_000, 32, 32, 32)


def epochs(folder):
    """Steps with augmentation, against float32, the default layout and plain Adam with none."""
    scratch = {"albumentations": None, "batch_size": 128}
    for dataset, model, recipe, steps in (
        (SMALL, "small-cnn", {}, 60),
        (SMALL, "speednet", {}, 20),
        (SMALL, "resnet10-cifar", scratch, 3),
        (SMALL, "timm:resnet18", {}, 3),
        (SMALL, "timm:vit_tiny_patch16_224", {}, 3),
        (LARGE, "timm:mobilenetv3_large_100", {}, 2),
    ):
        fitter = fitter_of(dataset, model, recipe)
        loop, last = fitter.make_loop(), fitter.recipe.phases[-1]
        rows, scale = torch.arange(loop.timeline.batch), loop.timeline.epoch_steps / steps
        network = fitter.context.network(fitter.work.model, 0).to(memory_format=torch.contiguous_format)
        optimiser = torch.optim.Adam(network.parameters())
        inputs, labels = (
            loop.train.loader.eval_batch(rows, fitter.recipe.size).contiguous(),
            loop.train.labels[rows],
        )

        def plain(network=network, optimiser=optimiser, inputs=inputs, labels=labels, steps=steps):
            for _ in range(steps):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network(inputs), labels).backward()
                optimiser.step()

        ours = best(lambda loop=loop, steps=steps, last=last: loop.train_steps(0, steps, last))
        show(f"an epoch of {model}", ours * scale, "plain PyTorch", best(plain) * scale)


def augmentation(folder):
    transforms = [
        {"Affine": {"rotate": [-15, 15], "translate_percent": [-0.1, 0.1], "p": 1}},
        "HorizontalFlip",
    ]
    for dataset, size, chunk in ((SMALL, 32, 256), (LARGE, 224, 16)):
        times = []
        for recipe in ({}, {"albumentations": transforms}):
            loader = fitter_of(dataset, "small-cnn", {"size": size, **recipe}).make_loop().train.loader
            chunks = torch.arange(1000).split(chunk)
            times.append(
                best(
                    lambda f=loader, chunks=chunks, size=size: [
                        len(f.train_batch(c, size, 0)) for c in chunks
                    ]
                )
            )
        show(f"augmenting 1,000 images of {size} px, batched", times[0], "albumentations", times[1])


def features(folder):
    for dataset, model in ((SMALL, "dinov2-probe"), (LARGE, "probe:mobilenetv3_large_100")):
        entry = DirectEntry(dataset, model)
        default = entry.spec.default
        work = Extract(model=default.spec, pixels=entry.features.pixels(default), rows=np.arange(128))
        network = load_model(model, {}).build(default.task, default.recipe).eval()
        for parameter in network.parameters():
            torch.nn.init.normal_(parameter, std=0.02)  # Some are built with no starting values.
        inputs = torch.randn(64, 3, default.recipe.size, default.recipe.size)
        with torch.no_grad():
            plain = 2 * best(lambda network=network, inputs=inputs: network(inputs))
        for split in ("train", "test"):
            job, _ = job_for(replace(work, exact=split == "test"))
            show(
                f"128 {split} features of {model}", best(lambda job=job: carry_out(job)), "plain timm", plain
            )


def overhead(folder):
    command = [*BENCH, "tune", BLOBS, "--model", TINY, "--epochs", 0.1, "--seeds", 0, "--workers", 1]
    few, many = (timed([*command, "--trials", n, "--results", folder / str(n)])[0] for n in (10, 210))
    show("an empty trial on a warm worker", (many - few) / 200)


def results(folder):
    seconds, _ = timed([*BENCH, "tune", SMALL, "--model", "speednet", "--epochs", 15])
    store = Results(folder / "results")
    (entry,) = [entry for entry in store.entries() if entry.dataset == SMALL]
    finals = [store.final(entry.study, key).training for key in entry.finals]
    runs = [run for trial in store.trials(entry.study) for run in trial.trainings]
    show("a search of 20 trials with 3 finals", seconds)
    show("a final's training", finals[0].seconds)
    share = sum(run.step_seconds for run in runs) / sum(run.seconds for run in runs)
    print(f"forward, backward and optimiser: {share:.0%} of its trials' training time")
    pictures = folder / "pictures"
    pictures.mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (5000, 32, 32, 3), np.uint8)):
        Image.fromarray(pixels).save(pictures / f"{number}.png")
    floor = best(lambda: timed([sys.executable, "-c", "import torch"]))
    for what, path in (("1 image", pictures / "0.png"), ("5,000 images", pictures)):
        show(
            f"bench predict, {what}", timed([*BENCH, "predict", entry.id, path])[0], "importing torch", floor
        )
    for words in (
        ["predict", entry.id, pictures / "0.png", "--explain", folder / "maps"],
        ["evaluate", entry.id, SMALL],
        ["export", entry.id, "-o", folder / "model.onnx"],
        ["inspect", SMALL],
        ["audit", SMALL],
    ):
        show(
            f"bench {words[0]}{' --explain' * ('--explain' in words)}",
            timed([*BENCH, *words])[0],
            "importing torch",
            floor,
        )
    show("bench leaderboard", best(lambda: timed([*BENCH, "leaderboard"])))
    show("bench report", timed([*BENCH, "report"])[0])
    subprocess.run([sys.executable, "-m", "tests.perf.large_board", folder / "large"], check=True)


def memory(folder):
    command = [
        *BENCH,
        "tune",
        "cifar100",
        "--model",
        "speednet",
        "--workers",
        "2",
        "--seeds",
        "0",
        "--no-prune",
    ]
    process = psutil.Popen(
        [*command, "--trials", "6", "--epochs", "0.1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peaks = {}
    while process.poll() is None:
        with suppress(psutil.Error):
            used = sum(
                member.memory_full_info().pss for member in (process, *process.children(recursive=True))
            )
            ended = len(trainings(folder / "results"))
            peaks[ended] = max(peaks.get(ended, 0), round(used / 1e9, 2))
        time.sleep(0.5)
    print("peak GB of all processes (proportional set size), by trials ended:", peaks)


def search(folder):
    compare(SMALL, 8, 8)


SECTIONS = (startup, preparing, epochs, augmentation, features, overhead, results, memory, search)

if __name__ == "__main__":
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as name:
                os.environ["BENCH_RESULTS_DIR"] = f"{name}/results"
                section(Path(name))
