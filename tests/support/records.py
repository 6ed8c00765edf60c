"""Results folders made up for tests, with no training."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.metrics.targets import Target, likeliest
from benchmark.metrics.thresholds import choose_thresholds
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
    sizes: Sequence[int] = (50,) * 4,
    classes: Sequence[str] | None = None,
    group: int = 1,
    *,
    multi_label: bool = False,
    twins: Sequence[int] = (),
    folds: int = 0,
) -> records.TestSet:
    """`sizes` images of each class, in groups of `group`. With `multi_label`, a third also have the next."""
    labels = np.repeat(np.arange(len(sizes)), sizes).tolist()
    names = list(classes or (f"class {index}" for index in range(len(sizes))))
    sets = [sorted({label, (label + (i % 3 == 0)) % len(sizes)}) for i, label in enumerate(labels)]
    return records.TestSet(
        fingerprint=key_of(list(sizes), names, *[sets] * multi_label),
        classes=names,
        labels=[] if multi_label else labels,
        label_sets=sets if multi_label else None,
        groups=[index // group for index in range(len(labels))],
        names=[f"{names[label]}/{index}.png" for index, label in enumerate(labels)],
        twins=list(twins),
        folds=[index // group % folds for index in range(len(labels))] if folds else [],
    )


def labels_of(test_set: records.TestSet) -> np.ndarray:
    """Class numbers, or images × classes of booleans."""
    if test_set.label_sets is None:
        return np.array(test_set.labels)
    return np.array([np.isin(range(len(test_set.classes)), each) for each in test_set.label_sets])


def guesses(test_set: records.TestSet, accuracy: float, seeds: int = 3, seed: int = 0) -> np.ndarray:
    """Each seed's answers, with exactly this share of the images right."""
    random, labels, classes = np.random.default_rng(seed), labels_of(test_set), len(test_set.classes)
    predicted = np.repeat(labels[None], seeds, axis=0)
    for row in predicted:
        wrong = random.permutation(len(labels))[: round((1 - accuracy) * len(labels))]
        if labels.ndim == 2:
            row[wrong, random.integers(0, classes, len(wrong))] ^= True
        else:
            row[wrong] = (labels[wrong] + random.integers(1, classes, len(wrong))) % classes
    return predicted


def logits_for(answers: np.ndarray, labels: np.ndarray, classes: int, seed: int = 0) -> np.ndarray:
    """Logits that give one seed's answers, and are less sure of the wrong ones."""
    random = np.random.default_rng(seed)
    margins = 0.01 + random.gamma(2, np.where(answers == labels, 1.5, 0.6))
    if answers.ndim == 2:
        return np.where(answers, margins, -margins).astype(np.float32)
    logits, images = random.normal(size=(len(answers), classes)), np.arange(len(answers))
    logits[images, labels.clip(max=classes - 1)] += 1
    logits[images, answers] = logits.max(axis=1) + margins
    return logits.astype(np.float32)


def add_entry(
    folder: Path,
    model: str = "net",
    accuracy: float = 0.8,
    *,
    dataset: str = "pets",
    test_set: records.TestSet | None = None,
    seeds: int = 3,
    predicted: np.ndarray | None = None,
    logits: np.ndarray | None = None,
    outputs: Sequence[str] | None = None,
    held_out: float | dict[str, np.ndarray] | None = None,
    members: Sequence[records.Entry] = (),
    screened: Sequence[records.Screened] = (),
    trials: int = 0,
    epochs: int = 4,
    flops: int = 1_000_000,
    mistakes: bool = False,
    final: dict[str, Any] | None = None,
    **fields: Any,
) -> records.Entry:
    """Write an entry with its study, trials and finals, newer than all before it.

    `predicted` (seeds × images) or `logits` (seeds × images × classes) refer to `outputs`, by default the
    test set's classes. `held_out` is the held-out accuracy, by default `accuracy`, or the whole attachment.
    `members` make an ensemble, and `screened` a screening. `final` and `fields` replace fields of the finals
    and of the entry, such as `variant`, `bounds` or `decision`, whose thresholds are chosen if it has none.
    With `format=1`, neither logits nor held-out outputs are stored.
    """
    results, tick, test_set = Results(folder), next(_clock), test_set or make_test_set()
    outputs, labels = list(outputs or test_set.classes), labels_of(test_set)
    seed, study = int(key_of(dataset, model, accuracy), 16), key_of("study", tick, dataset, model)
    known = list(dict.fromkeys([*outputs, *test_set.classes]))
    if labels.ndim == 1:
        labels = np.array([known.index(name) for name in test_set.classes])[labels]
    if logits is None:
        predicted = guesses(test_set, accuracy, seeds, seed) if predicted is None else predicted
        logits = [logits_for(row, labels, len(outputs), seed + i) for i, row in enumerate(predicted)]
    decision = fields.get("decision") or records.Decision()
    target = Target(labels.ndim == 2, tuple(outputs.index(name) for name in decision.positive))
    ranked, old = np.delete(np.arange(len(labels)), test_set.twins), fields.get("format") == 1
    scores = [target.score(each[ranked], labels[ranked]) for each in logits]
    if old:
        scores = [each.model_copy(update={"auc": None, "average_precision": None}) for each in scores]
    if members:
        fields = {"plugin": "ensemble", "track": members[0].track, **fields}
        final = {"members": _as_members(members), "training": make_training(0), **(final or {})}
    for index, test in enumerate(scores):
        record = _final(index, test, epochs, flops).model_copy(update=final)
        results.write(results.final_path(study, record.key), record)
        _write_predictions(results, study, record.key, target, logits[index], keep_logits=not old)
    if scores and mistakes:
        _write_mistakes(results, study, target, logits[0], labels)
    if scores and not old:
        if not isinstance(held_out, dict):
            answers = guesses(test_set, accuracy if held_out is None else held_out, 1, seed + 1)[0]
            answers = answers if target.multi_label else answers.clip(max=len(outputs) - 1)
            held_out = make_held_out(logits_for(answers, labels, len(outputs), seed), labels)
        results.write_arrays(study, "0", "held_out", held_out)
        if (target.positive or target.multi_label) and not decision.thresholds:
            rates = decision.recall, decision.false_alarms
            found = choose_thresholds(target, held_out["logits"], held_out["labels"], *rates)
            chosen = {"thresholds": found, "fold_thresholds": [found] * len(set(test_set.folds))}
            fields["decision"] = decision.model_copy(update=chosen)
    if screened:
        fields["screening"] = key_of("screening", study)
        screening = records.Screening(objective=fields.get("objective", "accuracy"), candidates=screened)
        results.write(results.screening_path(fields["screening"]), screening)
    perfect = Target().score(np.eye(2), np.arange(2))
    base = scores[0] if scores else perfect.model_copy(update={"accuracy": accuracy})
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
                test_images=len(labels),
                image_size=32,
                multi_label=target.multi_label,
                folds=len(set(test_set.folds)) or None,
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


def make_held_out(logits: np.ndarray, labels: np.ndarray, start: int = 0) -> dict[str, np.ndarray]:
    """The held-out attachment for the images from `start` on, each in a group of its own."""
    index = np.arange(start, len(labels))
    return {"logits": logits[index], "labels": labels[index], "groups": index, "index": index}


def _as_members(entries: Sequence[records.Entry]) -> list[records.Member]:
    return [
        records.Member(
            entry=e.id, model=e.model, plugin=e.plugin, study=e.study, final="0", weight=1 / len(entries)
        )
        for e in entries
    ]


def _write_predictions(
    results: Results, study: str, key: str, target: Target, logits: np.ndarray, keep_logits: bool
) -> None:
    top = likeliest(logits)
    arrays = {"top": top, "probability": np.take_along_axis(target.probabilities(logits), top, axis=1)}
    results.write_arrays(study, key, "predictions", arrays | ({"logits": logits} if keep_logits else {}))


def _write_mistakes(
    results: Results, study: str, target: Target, logits: np.ndarray, labels: np.ndarray
) -> None:
    wrong = np.flatnonzero((target.answers(logits) != labels).reshape(len(labels), -1).any(axis=1))
    index = wrong[np.argsort(-target.probabilities(logits)[wrong].max(axis=1))][:12]
    pixels = np.random.default_rng(0).integers(0, 256, (len(index), 16, 16, 3), dtype=np.uint8)
    results.write_arrays(study, "0", "mistakes", {"index": index, "pixels": pixels})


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
        cost=records.Cost(
            parameters=flops // 10,
            flops=flops,
            latency_ms=flops / 1e6,
            train_flops=flops,
            latency_threads=1,
            size_bytes=4 * flops // 10,
        ),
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
