"""Combining finished entries into an ensemble, which becomes a row if it wins on held-out images."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce

import numpy as np

from benchmark.jobs.job import Floats, HeldOut
from benchmark.metrics.calibration import fit_temperature
from benchmark.metrics.losses import mean_loss
from benchmark.planning.entry_spec import Problem
from benchmark.runner.predictions import ScoredImages, held_out_arrays
from benchmark.runner.recorder import decision_of
from benchmark.store.keys import key_of
from benchmark.store.records import Cost, Entry, Final, Member, TrainedModel, TrialCounts
from benchmark.store.results import Results

NAME = "ensemble"
FOLDS = 3
ROUNDS = 5
"""The weights are multiples of one over this at the finest, which limits how far they can overfit."""
LEAST_GAIN = 0.02
"""The share by which an ensemble must lower the log loss of its best member."""


def ensemble_row(problem: Problem, entries: Sequence[Entry], results: Results) -> Entry | None:
    """Return the row of the best ensemble of `entries`, or `None` if none beats its best member."""
    entries = _combinable(entries, results)
    if len(entries) < 2:
        return None
    outputs = [results.arrays(entry.study or "", entry.finals[0], "held_out") for entry in entries]
    rows = reduce(np.intersect1d, (each["index"] for each in outputs))
    logits = np.stack(
        [each["logits"][np.intersect1d(each["index"], rows, return_indices=True)[1]] for each in outputs]
    )
    labels, groups = problem.dataset.labels[rows], problem.dataset.groups[rows]
    weights, folds = (
        choose_weights(problem, logits, labels),
        np.unique(groups, return_inverse=True)[1] % FOLDS,
    )
    if weights.max() == 1 or not folds.any():
        return None
    # The ensemble is judged with weights chosen on the other images, or it would always seem to win.
    combined = np.empty_like(logits[0])
    for is_held_out in (folds == fold for fold in np.unique(folds)):
        own = choose_weights(problem, logits[:, ~is_held_out], labels[~is_held_out])
        combined[is_held_out] = np.tensordot(own, logits[:, is_held_out], 1)
    if not _wins(problem, combined, logits, labels):
        return None
    members = sorted(
        ((w, entry) for w, entry in zip(weights.tolist(), entries, strict=True) if w), key=lambda m: m[0]
    )
    return _write(problem, members, HeldOut(rows, combined), results)


def choose_weights(problem: Problem, logits: Floats, labels: np.ndarray) -> np.ndarray:
    """Add members (the layers of `logits`) one at a time, with repeats, by the log loss of their mean."""

    def loss(counts: np.ndarray) -> float:
        return _calibrated_loss(problem, np.tensordot(counts / counts.sum(), logits, 1), labels)

    steps, history = np.eye(len(logits), dtype=np.float32), [np.zeros(len(logits), np.float32)]
    for _ in range(ROUNDS):
        history.append(min((history[-1] + step for step in steps), key=loss))
    best = min(history[1:], key=loss)
    return np.asarray(best / best.sum())


def _wins(problem: Problem, combined: Floats, members: Floats, labels: np.ndarray) -> bool:
    """Return whether the ensemble equals every member on the objective and clearly wins on log loss."""
    values = [problem.search_target.value(each, labels, problem.objective) for each in (combined, *members)]
    losses = [_calibrated_loss(problem, each, labels) for each in (combined, *members)]
    return values[0] >= max(values) and losses[0] < (1 - LEAST_GAIN) * min(losses[1:])


def _calibrated_loss(problem: Problem, logits: Floats, labels: np.ndarray) -> float:
    target = problem.search_target
    return mean_loss(target, logits / fit_temperature(target, logits, labels), labels, problem.objective)


def _combinable(entries: Sequence[Entry], results: Results) -> list[Entry]:
    """Return the finished entries that read the same pixels as the first, and kept all their logits."""
    done = [entry for entry in entries if entry.status == "done" and entry.study]
    finals = [results.final(entry.study or "", entry.finals[0]) for entry in done]
    inputs = [(final.preprocessing.stored_size, final.preprocessing.crop) for final in finals]
    return [
        entry
        for entry, own in zip(done, inputs, strict=True)
        if own == inputs[0] and "logits" in results.arrays(entry.study or "", entry.finals[0], "predictions")
    ]


def _write(
    problem: Problem, members: list[tuple[float, Entry]], held_out: HeldOut, results: Results
) -> Entry:
    """Store a final for each seed that all the members have. The heaviest member comes last."""
    target, labels, heaviest = problem.search_target, problem.dataset.labels[held_out.indices], members[-1][1]
    assert heaviest.study
    assert heaviest.budget
    temperature = fit_temperature(target, held_out.logits, labels)
    validation = target.score(held_out.logits / temperature, labels)
    study, keys = key_of(NAME, [(weight, entry.id) for weight, entry in members]), []
    record = results.study(heaviest.study).model_copy(update={"plugin": NAME, "options": {}, "space": {}})
    results.write(results.study_folder(study) / "study.json", record)
    for seed in range(min(len(entry.finals) for _, entry in members)):
        parts = [
            Member(
                entry=e.id,
                model=e.model,
                plugin=e.plugin,
                study=e.study or "",
                final=e.finals[seed],
                weight=weight,
            )
            for weight, e in members
        ]
        finals = [results.final(part.study, part.final) for part in parts]
        keys.append(key := key_of(study, [part.final for part in parts]))
        seconds = sum(final.training.seconds for final in finals)
        training = {
            "curve": [],
            "rates": [],
            "validation": validation,
            "seconds": seconds,
            "step_seconds": seconds,
        }
        model = TrainedModel(
            **{
                name: getattr(finals[-1], name)
                for name in ("preprocessing", "train_images", "train", "versions")
            },
            key=key,
            seed_index=seed,
            settings={},
            recipe={},
            options={},
            training=finals[-1].training.model_copy(update=training),
            cost=_total_cost(finals),
            temperature=temperature,
            members=parts,
        )
        if seed == 0:
            results.write_arrays(study, key, "held_out", held_out_arrays(problem, held_out, temperature))
        test = sum(
            part.weight * results.arrays(part.study, part.final, "predictions")["logits"] for part in parts
        )
        ScoredImages.of(problem).write_final(
            results, study, model, np.asarray(test / temperature, np.float32)
        )
    entries = [entry for _, entry in members]
    return heaviest.model_copy(
        update={
            "id": study[:10],
            "model": NAME,
            "plugin": NAME,
            "track": "pretrained" if any(entry.track == "pretrained" for entry in entries) else "scratch",
            "updated": datetime.now(UTC),
            "repeat": None,
            "budget": heaviest.budget.model_copy(update={"trials": 0, "seeds": len(keys)}),
            "study": study,
            "trials": TrialCounts(),
            "search_seconds": sum(entry.search_seconds for entry in entries),
            "feature_seconds": sum(entry.feature_seconds for entry in entries),
            "best": {},
            "best_trial": None,
            "validation": validation,
            "default_validation": None,
            "parameters": sum(entry.parameters or 0 for entry in entries),
            "finals": keys,
            "decision": decision_of(problem, results, study, keys[0]),
        }
    )


def _total_cost(finals: Sequence[Final]) -> Cost:
    """An ensemble runs every member in turn, so each of its costs is the sum of theirs."""
    summed = ("parameters", "flops", "latency_ms", "train_flops", "size_bytes", "train_seconds")
    return finals[-1].cost.model_copy(
        update={name: sum(getattr(f.cost, name) or 0 for f in finals) for name in summed}
    )
