"""Compare search designs by replaying a table of real trainings.

    python -m tests.perf.replay record TABLE.jsonl    # about 20 minutes of one core; it resumes
    python -m tests.perf.replay compare TABLE.jsonl

Each task has 64 points: the recipe's own, and a Sobol sequence over the default space. Each point is trained
in full, with validation on the way, and again with its whole schedule squeezed into each short rung. In a
replay, a suggestion moves to the nearest point not yet tried.
"""

import json
import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import qmc

from benchmark.search.halving import RUNGS, Halving
from benchmark.search.studies import suggest_settings
from benchmark.store.records import Scores, Study, Training, Trial
from tests.perf.direct import carry_out, extract_features, plan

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
    torch.set_num_threads(1)
    done = {(row["task"], row["point"]) for row in read(path)} if path.exists() else set()
    for task, (dataset, model, recipe) in TASKS.items():
        maker = plan(dataset, model, {**recipe, "epochs": EPOCHS})
        blueprint, space = maker.blueprint, maker.blueprint.study.space
        extract_features(maker)
        points = [
            blueprint.defaults,
            *(settings_at(space, at) for at in qmc.Sobol(len(space), seed=0).random(POINTS)[1:]),
        ]
        for number, settings in enumerate(points):
            if (task, number) in done:
                continue
            with patch("benchmark.training.loop.CURVE_POINTS", 10):
                full = carry_out(maker.training(blueprint.model(settings), final=True, curve=True))
            curve = {p.epoch: [p.validation_accuracy, p.validation_loss] for p in full.training.curve}
            row = {"task": task, "point": number, "space": space, "settings": settings, "full": curve[EPOCHS]}
            row["test"] = float((full.test.argmax(1) == blueprint.dataset.test.labels).mean())
            for share, _ in RUNGS:
                epochs = round(share * EPOCHS, 6)
                short = carry_out(
                    maker.training(blueprint.model(settings, epochs), final=False)
                ).training.validation
                row[f"truncated {epochs}"] = curve[epochs]
                row[f"short schedules {epochs}"] = [short.accuracy, short.log_loss]
            with path.open("a") as file:
                file.write(json.dumps(row) + "\n")


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def replay(rows, design, count, seed):
    """The winner's validation and test accuracy, and the share of the unpruned epochs that were spent."""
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
    winner = rows[chosen[halving.winner(trials).number]]
    return winner["full"][0], winner["test"], spent / (count * EPOCHS)


def compare(path):
    tables = {task: [row for row in read(path) if row["task"] == task] for task in TASKS}
    print("| Trials | Design | Epochs |", " | ".join([*TASKS, "Mean"]), "|")
    for count, design in product((20, 40), DESIGNS):
        means = np.array(
            [[replay(rows, design, count, seed) for seed in range(SEEDS)] for rows in tables.values()]
        ).mean(1)
        cells = [
            f"{100 * validation:.1f} / {100 * test:.1f}" for validation, test, _ in (*means, means.mean(0))
        ]
        print(f"| {count} | {design} | {means[0, 2]:.0%} |", " | ".join(cells), "|", flush=True)
    print(
        "The recipe's own point:",
        {task: (rows[0]["full"][0], rows[0]["test"]) for task, rows in tables.items()},
    )


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
