"""Results folders made up for tests, with no training."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.metrics.scores import likeliest, score
from benchmark.store import records
from benchmark.store.keys import key_of
from benchmark.store.results import Results

HARDWARE = records.Hardware(device="cpu", name="Test CPU", threads=2)
SPACE = {
    "lr": {"low": 1e-4, "high": 1e-1, "log": True},
    "dropout": {"low": 0.0, "high": 0.5, "log": False},
    "optimizer": {"choices": ["sgd", "adamw"]},
}
_clock = count()


def make_test_set(
    sizes: Sequence[int] = (50,) * 4, classes: Sequence[str] | None = None, group: int = 1
) -> records.TestSet:
    """`sizes` images of each class, in groups of `group`."""
    labels = np.repeat(np.arange(len(sizes)), sizes).tolist()
    names = list(classes or (f"class {index}" for index in range(len(sizes))))
    return records.TestSet(
        fingerprint=key_of(list(sizes), names),
        classes=names,
        labels=labels,
        groups=[index // group for index in range(len(labels))],
        names=[f"{names[label]}/{index}.png" for index, label in enumerate(labels)],
    )


def guesses(test_set: records.TestSet, accuracy: float, seeds: int = 3, seed: int = 0) -> np.ndarray:
    """Seeds × images of predictions, each seed with exactly this accuracy."""
    random, labels, classes = np.random.default_rng(seed), np.array(test_set.labels), len(test_set.classes)
    predicted = np.tile(labels, (seeds, 1))
    for row in predicted:
        wrong = random.permutation(len(labels))[: round((1 - accuracy) * len(labels))]
        row[wrong] = (labels[wrong] + random.integers(1, classes, len(wrong))) % classes
    return predicted


def add_entry(
    folder: Path,
    model: str = "net",
    accuracy: float = 0.8,
    *,
    dataset: str = "pets",
    test_set: records.TestSet | None = None,
    seeds: int = 3,
    predicted: np.ndarray | None = None,
    outputs: Sequence[str] | None = None,
    trials: int = 0,
    epochs: int = 4,
    flops: int = 1_000_000,
    mistakes: bool = False,
    final: dict[str, Any] | None = None,
    **fields: Any,
) -> records.Entry:
    """Write an entry with its study, trials and finals, newer than all before it.

    `predicted` indexes `outputs`, by default the test set's classes. `final` and `fields` replace fields
    of the finals and of the entry.
    """
    results, tick, test_set = Results(folder), next(_clock), test_set or make_test_set()
    outputs = list(outputs or test_set.classes)
    seed = int(key_of(dataset, model, accuracy), 16)
    if predicted is None:
        predicted = guesses(test_set, accuracy, seeds, seed)
    study = key_of("study", tick, dataset, model)
    scores = [_write_predictions(results, study, str(i), test_set, outputs, row, mistakes and i == 0)
              for i, row in enumerate(predicted)]  # fmt: skip
    for index, test in enumerate(scores):
        record = _final(index, test, epochs, flops).model_copy(update=final)
        results.write(results.final_path(study, record.key), record)
    base = scores[0] if scores else score(np.eye(2), np.arange(2)).model_copy(update={"accuracy": accuracy})
    entry = records.Entry(
        **{
            "id": key_of("entry", study),
            "dataset": dataset,
            "dataset_source": dataset,
            "model": model,
            "plugin": model,
            "track": "scratch",
            "status": "done" if scores else "searched",
            "updated": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=tick),
            "command": f"bench tune {dataset} --model {model}",
            "objective": "accuracy",
            "budget": records.Budget(
                trials=trials, epochs=epochs, seeds=len(scores), recipe_epochs=epochs, prune=True
            ),
            "data": records.Data(
                fingerprint=key_of(test_set.fingerprint),
                test_fingerprint=test_set.fingerprint,
                classes=outputs,
                train_images=800,
                validation_images=200,
                test_images=len(test_set.labels),
                image_size=32,
            ),
            "study": study,
            "parameters": flops // 10,
            "test_set": results.write_test_set(test_set) if scores else None,
            "finals": [str(index) for index in range(len(scores))],
            **_write_search(results, study, model, trials, epochs, base, np.random.default_rng(seed)),
            **fields,
        }
    )
    results.write(results.entry_path(entry.id), entry)
    return entry


def _write_predictions(
    results: Results,
    study: str,
    key: str,
    test_set: records.TestSet,
    outputs: list[str],
    predicted: np.ndarray,
    mistakes: bool,
) -> records.Scores:
    known = list(dict.fromkeys([*outputs, *test_set.classes]))
    labels = np.array([known.index(name) for name in test_set.classes])[test_set.labels]
    random = np.random.default_rng(0)
    probabilities = random.random((len(labels), len(outputs)), dtype=np.float32)
    probabilities[np.arange(len(labels)), predicted] += len(outputs)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    top = likeliest(probabilities)
    chances = np.take_along_axis(probabilities, top, axis=1)
    results.write_arrays(study, key, "predictions", {"top": top, "probability": chances})
    if mistakes:
        wrong = np.flatnonzero(predicted != labels)
        index = wrong[np.argsort(-chances[wrong, 0])][:12]
        pixels = random.integers(0, 256, (len(index), 16, 16, 3), dtype=np.uint8)
        results.write_arrays(study, key, "mistakes", {"index": index, "pixels": pixels})
    return score(probabilities, labels)


def make_training(epochs: int, validation: records.Scores | None = None) -> records.Training:
    """Two phases, with validation curves if there are `validation` scores."""
    curve = [
        records.Point(
            epoch=epoch,
            phase=int(epoch > epochs / 2),
            size=32,
            dropout=0.1,
            train_loss=1 / epoch,
            train_accuracy=0.9 * epoch / epochs,
            validation_loss=1.2 / epoch if validation else None,
            validation_accuracy=validation.accuracy * epoch / epochs if validation else None,
        )
        for epoch in range(1, epochs + 1)
    ]
    return records.Training(
        epochs=epochs,
        seed=0,
        seconds=2.0 * epochs,
        step_seconds=1.5 * epochs,
        curve=curve,
        rates=[(epochs * step / 100, 0.01 * (1 - step / 100)) for step in range(100)],
        kept_epoch=epochs,
        size=32,
        validation=validation,
        hardware=HARDWARE,
    )


def _final(index: int, test: records.Scores, epochs: int, flops: int) -> records.Final:
    return records.Final(
        key=str(index),
        seed_index=index,
        settings={},
        recipe={"epochs": epochs},
        options={},
        preprocessing=records.Preprocessing(stored_size=32, crop=None, size=32, mean=(0,) * 3, std=(1,) * 3),
        train_images=1000,
        training=make_training(epochs),
        train=test.model_copy(update={"accuracy": 0.95}),
        test=test,
        cost=records.Cost(parameters=flops // 10, flops=flops, latency_ms=flops / 1e6, train_flops=flops),
        versions={"torch": "2.11"},
    )


def _write_search(
    results: Results,
    study: str,
    model: str,
    trials: int,
    epochs: int,
    base: records.Scores,
    random: np.random.Generator,
) -> dict[str, Any]:
    """Trials whose score depends on `lr` alone. Of every five, one is pruned and one fails."""
    record = records.Study(
        train_fingerprint="train",
        validation_fingerprint="validation",
        plugin=model,
        plugin_version="1",
        plugin_source="source",
        options={},
        weights=None,
        revision=1,
        recipe={"epochs": epochs},
        space=SPACE,
        objective="accuracy",
        prune=True,
        seed=0,
    )
    results.write(results.study_folder(study) / "study.json", record)
    complete, pruned = [], 0
    for number in range(trials):
        power = random.uniform(-4, -1)
        settings = {
            "lr": 10**power,
            "dropout": random.uniform(0, 0.5),
            "optimizer": ["sgd", "adamw"][number % 2],
        }
        scores = base.model_copy(update={"accuracy": base.accuracy * (1 - 0.1 * abs(power + 2))})
        if number % 5 == 4:
            trial = records.Trial(number=number, settings=settings, error="The loss diverged.", diverged=True)
        else:
            training = make_training(1 if number % 5 == 3 else epochs, scores)
            trial = records.Trial(number=number, settings=settings, trainings=[training])
            pruned += number % 5 == 3
            complete += [(scores, trial)] * (number % 5 != 3)
        results.write(results.trial_path(study, number), trial)
    if not complete:
        return {}
    scores, winner = max(complete, key=lambda pair: pair[0].accuracy)
    return {
        "trials": records.TrialCounts(complete=len(complete), pruned=pruned, failed=trials // 5),
        "search_seconds": 6.0 * trials,
        "best": winner.settings,
        "best_trial": winner.number,
        "validation": scores,
        "default_validation": complete[0][0],
    }
