"""Combining finished entries into an ensemble, which becomes a row if it wins on held-out images."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce

import numpy as np

from benchmark.jobs.fit_ensemble import EnsembleFitter
from benchmark.jobs.job import HeldOut
from benchmark.jobs.work import FitEnsemble
from benchmark.metrics.calibration import fit_temperature
from benchmark.planning.entry_spec import Problem
from benchmark.runner.predictions import ScoredImages, held_out_arrays
from benchmark.runner.recorder import decision_of
from benchmark.store.keys import key_of
from benchmark.store.records import Cost, Entry, Final, Member, TrainedModel, TrialCounts
from benchmark.store.results import Results

NAME = "ensemble"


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
    work = FitEnsemble(
        target=problem.search_target,
        members=logits,
        rows=problem.labelled(rows),
        groups=problem.dataset.groups[rows],
        objective=problem.objective,
    )
    # This needs no images and must also happen once the time is up, so no worker is asked to do it.
    result = EnsembleFitter(work).run()
    if result.held_out is None:
        return None
    members = [
        (weight, entry) for weight, entry in zip(result.member_weights, entries, strict=True) if weight
    ]
    return _write(problem, sorted(members, key=lambda member: member[0]), result.held_out, results)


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
