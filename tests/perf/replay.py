"""Compare search designs by replaying a table of real trainings.

    python -m tests.perf.replay record TABLE.jsonl    # about 20 minutes of one core; it resumes
    python -m tests.perf.replay compare TABLE.jsonl   # about 5 more

Each task has 64 points: the recipe's own, and a Sobol sequence over the default space. Each point is trained
in full, with validation on the way, and again with its whole schedule squeezed into each short rung. In a
replay, a suggestion moves to the nearest point not yet tried. A winner's own validation score is partly the
luck of its seed, so each design is judged as finals would judge it: by training its winner on fresh seeds.
"""

import json
import sys
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import qmc

from benchmark.search.halving import RUNGS, Halving
from benchmark.search.studies import suggest_settings
from benchmark.store.records import Scores, Study, Training, Trial
from tests.perf.direct import DirectEntry, carry_out

POINTS, SEEDS, EPOCHS = 64, 40, 20
TASKS = {
    "speednet, fish": ("cifar100:fish", "speednet", {"size": 16}),
    "small-cnn, vehicles": (
        "cifar100:vehicles_1",
        "small-cnn",
        {"size": 16, "stopping": None, "schedule": "cosine"},
    ),
    "probe, small mammals": ("cifar100:small_mammals", "dinov2-probe", {"size": 56}),
}
DESIGNS = ("random", "TPE", "truncated", "short schedules")


def coordinates(space, settings):
    def share(dimension, value):
        scale = np.log if dimension["log"] else float
        return (scale(value) - scale(dimension["low"])) / (scale(dimension["high"]) - scale(dimension["low"]))

    return np.array([share(dimension, settings[name]) for name, dimension in space.items()])


def settings_at(space, point):
    def value(dimension, share):
        low, high = dimension["low"], dimension["high"]
        return float(low * (high / low) ** share if dimension["log"] else low + (high - low) * share)

    return {
        name: value(dimension, share) for (name, dimension), share in zip(space.items(), point, strict=True)
    }


def record(path):
    done = {(row["task"], row["point"]) for row in read(path)} if path.exists() else set()
    for task, (dataset, model, recipe) in TASKS.items():
        entry = DirectEntry(dataset, model, {**recipe, "epochs": EPOCHS})
        spec, space = entry.spec, entry.spec.study.space
        points = [
            spec.defaults,
            *(settings_at(space, at) for at in qmc.Sobol(len(space), seed=0).random(POINTS)[1:]),
        ]
        for number, settings in enumerate(points):
            if (task, number) in done:
                continue
            with patch("benchmark.training.loop.CURVE_POINTS", 10):
                full = carry_out(entry.training(spec.model(settings), curve=True))
            curve = {p.epoch: [p.validation_accuracy, p.validation_loss] for p in full.training.curve}
            row = {"task": task, "point": number, "space": space, "settings": settings, "full": curve[EPOCHS]}
            for share, _ in RUNGS:
                epochs = round(share * EPOCHS, 6)
                short = carry_out(entry.training(spec.model(settings, epochs))).training.validation
                row[f"truncated {epochs}"] = curve[epochs]
                row[f"short schedules {epochs}"] = [short.accuracy, short.log_loss]
            with path.open("a") as file:
                file.write(json.dumps(row) + "\n")


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def replay(rows, design, count, seed):
    """The winning point, and the share of the unpruned epochs that were spent."""
    space, random = rows[0]["space"], np.random.default_rng(seed)
    study = Study.model_construct(space=space, recipe={"epochs": EPOCHS}, objective="accuracy", seed=seed)
    halving = Halving(EPOCHS, 1000, "accuracy", prune=design not in ("random", "TPE"))
    places = np.array([coordinates(space, row["settings"]) for row in rows])
    trials, chosen, spent = {}, {}, 0
    while due := next(halving.due(trials, count), None):
        number, epochs = due
        if number not in trials:
            wanted = random.random(len(space))
            if number and design != "random":
                wanted = coordinates(space, suggest_settings(study, trials.values(), number))
            distances = np.linalg.norm(places - wanted, axis=1)
            distances[list(chosen.values())] = np.inf
            chosen[number] = int(distances.argmin()) if number else 0
            trials[number] = Trial(number=number, settings=rows[chosen[number]]["settings"])
        accuracy, loss = rows[chosen[number]]["full" if epochs == EPOCHS else f"{design} {epochs}"]
        runs = trials[number].trainings
        spent += epochs - (runs[-1].epochs if runs and design == "truncated" else 0)  # Truncated runs go on.
        run = Training.model_construct(
            epochs=epochs, validation=Scores.model_construct(accuracy=accuracy, log_loss=loss)
        )
        trials[number] = trials[number].model_copy(update={"trainings": [*runs, run]})
    return chosen[halving.winner(trials).number], spent / (count * EPOCHS)


def compare(path):
    tables = {task: [row for row in read(path) if row["task"] == task] for task in TASKS}

    @cache
    def fresh(task, point):
        """Validation and test accuracy on other seeds."""
        dataset, model, recipe = TASKS[task]
        entry = DirectEntry(dataset, model, {**recipe, "epochs": EPOCHS})
        model, labels = (
            entry.spec.model(tables[task][point]["settings"]),
            entry.dataset.test.labels,
        )
        runs = [carry_out(entry.training(model, final=True, seed=seed)) for seed in (1, 2)]
        return np.mean(
            [(run.training.validation.accuracy, (run.test.argmax(1) == labels).mean()) for run in runs], 0
        )

    def show(count, design, share, winners):
        means = np.array([np.mean([fresh(task, point) for point in winners[task]], 0) for task in TASKS])
        cells = [f"{100 * validation:.1f} / {100 * test:.1f}" for validation, test in (*means, means.mean(0))]
        print(f"| {count} | {design} | {share} |", " | ".join(cells), "|", flush=True)

    print("| Trials | Design | Epochs |", " | ".join([*TASKS, "Mean"]), "|")
    show(0, "the recipe", "", {task: [0] for task in TASKS})
    for count, design in product((20, 40), DESIGNS):
        found = {task: [replay(tables[task], design, count, seed) for seed in range(SEEDS)] for task in TASKS}
        share = np.mean([spent for replays in found.values() for _, spent in replays])
        show(count, design, f"{share:.0%}", {task: [point for point, _ in found[task]] for task in TASKS})


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"record": record, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
