"""The work of `bench evaluate`: scoring stored models on labelled data that they did not train on."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from benchmark.data.dataset import Dataset, Split, open_unsplit
from benchmark.data.files import find_images
from benchmark.data.history import load_splits, seen_images
from benchmark.data.manifest import TEST, id_keys
from benchmark.data.parallel import Progress, silent
from benchmark.errors import BenchError, DataError, suggest
from benchmark.inference.deployed import Deployed, find_deployed
from benchmark.inference.evaluation_report import EntryOutputs, EvaluationReport
from benchmark.leaderboard.eval_set import EvalSet, EvalSets
from benchmark.leaderboard.lookup import find_entry
from benchmark.leaderboard.names import is_of_dataset
from benchmark.leaderboard.outputs import Outputs, is_probe, read_outputs
from benchmark.metrics.scores import Array
from benchmark.store.records import Objective, TestSet
from benchmark.store.results import Results
from benchmark.text import plural


def evaluate_entries(
    results: Results,
    names: Sequence[str],
    dataset: str | None,
    options: Mapping[str, Any] | None = None,
    *,
    split: Literal["test"] | None = None,
    metric: str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> EvaluationReport:
    """Score the named entries on the same images of `dataset`, leaving out those that any of them has seen.

    With `split="test"`, only the test split counts. That is the entries' own, as recorded, if `dataset` is
    theirs or `None`, and otherwise the one that `dataset` comes with.
    """
    for value, known in ((split, ["test"]), (metric, get_args(Objective))):
        if value and value not in known:
            raise BenchError(f"There is no choice '{value}'. {suggest(value, known)}")
    if not names or not (dataset or split):
        raise BenchError(
            "Name an entry and then a dataset, or add --split test for the entry's own test split."
        )
    found = (find_deployed(results, name) for name in names)
    models = list({model.entry.id: model for model in found}.values())
    if len({model.data.multi_label for model in models}) > 1:
        raise BenchError("A multi-label entry cannot be scored together with one that gives a single label.")
    objective = cast(Objective, metric or models[0].entry.objective)
    if not dataset or (split and not options and all(is_of_dataset(m.entry, dataset) for m in models)):
        return _on_own_test_split(models, objective)

    data = _open(models[0], dataset, dict(options or {}), progress)
    wanted = data.manifest.given == TEST if split else np.ones(len(data), bool)
    if not wanted.any():
        raise DataError(f"{data.name} comes with no test split. Leave out --split to use all of its images.")
    notes = [*data.warnings, *(note for model in models for note in _check_classes(model, data, wanted))]
    seen = [seen_images(results, model.entry, data) for model in models]
    unseen = wanted & ~np.any([np.zeros_like(wanted) if each is None else each for each in seen], axis=0)
    if (own := _own_test_rows(models, data, wanted, unseen)) is not None:
        report = _on_own_test_split(models, objective, [data.names[at] for at in own])
        return replace(report, overlap=int(wanted.sum()) - report.images)
    if not unseen.any():
        raise DataError(
            f"Every image of {data.name} was used to train or choose {' or '.join(m.name for m in models)}, "
            "or is the twin of one that was. Name other data, or add --split test for the recorded scores."
        )
    notes += [
        f"{model.name} has no record of its training images, so none could be left out."
        for model, each in zip(models, seen, strict=True)
        if each is None
    ]
    rows = np.flatnonzero(unseen)
    entries = [_predict(model, data, rows, device, progress) for model in models]
    eval_set = EvalSet(_as_test_set(data, rows, models[0].data.multi_label))
    return EvaluationReport(data.name, eval_set, entries, objective, int(wanted.sum()) - len(rows), notes)


def split_arguments(results: Results, words: Sequence[str], optional: bool) -> tuple[list[str], str | None]:
    """Divide `ENTRY… DATASET` into its two parts. An `optional` dataset is absent if an entry comes last."""
    *entries, last = words
    if optional and entries and not any(is_of_dataset(entry, last) for entry in results.entries()):
        with suppress(BenchError):
            find_entry(results, last)
            return list(words), None
    return (entries, last) if entries else ([last], None)


def _open(model: Deployed, dataset: str, options: dict[str, Any], progress: Progress) -> Dataset:
    """Open the model's own data with the options that it was trained with, or other data with its bands."""
    entry, path = model.entry, Path(dataset).expanduser()
    if is_of_dataset(entry, dataset) and (not path.exists() or path.resolve() == Path(entry.dataset_source)):
        return open_unsplit(entry.dataset_source, options or entry.dataset_options, progress)
    if (bands := model.final.preprocessing.pixel_format.get("bands")) and path.exists():
        options.setdefault("bands", bands)
    try:
        return open_unsplit(dataset, options, progress)
    except DataError:
        # A lone folder of images is not taken for a class, unless the model has a class of that name.
        folders = {image.parent for image in find_images(path)} if path.is_dir() else set()
        name = folders.pop().name if len(folders) == 1 and path not in folders else None
        if name not in model.data.classes:
            raise
        return open_unsplit(dataset, {"label_pattern": f"({re.escape(name)})/", **options}, progress)


def _check_classes(model: Deployed, data: Dataset, wanted: Array) -> list[str]:
    """Refuse data that the model cannot be scored on, and return a note on any classes that it lacks."""
    if data.multi_label and not model.data.multi_label:
        raise DataError(f"{model.name} gives each image one label, but {data.name} is multi-label data.")
    labels, known = data.labels[wanted], set(model.data.classes)
    present = [data.all_classes[at] for at in np.unique(labels.nonzero()[1] if data.multi_label else labels)]
    unknown = [name for name in present if name not in known]
    if not unknown:
        return []
    if unknown == present:
        raise DataError(
            f"Classes match by name, and {model.name} has none of those in {data.name}, such as "
            f"'{unknown[0]}'. {suggest(unknown[0], known)}"
        )
    listed = ", ".join(unknown[:5]) + (", …" if len(unknown) > 5 else "")
    return [f"{model.name} lacks {plural(len(unknown), 'class')} of this data, and always misses: {listed}."]


def _own_test_rows(models: Sequence[Deployed], data: Dataset, wanted: Array, unseen: Array) -> Array | None:
    """Return the rows of the models' own test split, if `data` holds all of it and no other unseen image."""
    first = models[0]
    rows = unseen
    if first.data.splits:
        saved = load_splits(first.results, first.data.splits)
        tested = saved.ids if first.data.folds else saved.ids[saved.assignment == TEST]
        rows = wanted & np.isin(id_keys(data.ids), id_keys(tested))
    if (unseen & ~rows).any():
        return None
    split = Split(np.flatnonzero(rows), data)
    return split.indices if all(m.data.test_fingerprint == split.fingerprint for m in models) else None


def _on_own_test_split(
    models: Sequence[Deployed], metric: Objective, paths: list[str] | None = None
) -> EvaluationReport:
    """Score the recorded predictions of every seed, as the leaderboard does. This needs no images."""
    if len({model.data.test_fingerprint for model in models}) > 1:
        raise BenchError("These entries have different test splits. Name a dataset to score them all on.")
    records = [EvalSets().record(model.results, model.entry.test_set or "") for model in models]
    if paths:
        records[0] = records[0].model_copy(update={"names": paths})
    eval_set, entries = EvalSets.shared(records), []
    for model, record in zip(models, records, strict=True):
        results, entry = model.results, model.entry
        outputs = read_outputs(
            results, entry, len(record.names), record.folds, is_probe(results, model.final)
        )
        stored = results.arrays(model.study, model.final.key, "predictions")
        as_recorded = not (eval_set.record.twins or record.folds or eval_set.multi_label)
        scores = [results.final(model.study, key).test for key in entry.finals if as_recorded]
        entries.append(EntryOutputs(entry, outputs, stored["probability"][:, 0], scores))
    note = "These are the leaderboard's scores, from the recorded test predictions of every seed."
    name = models[0].entry.dataset
    return EvaluationReport(name, eval_set, entries, metric, len(eval_set.record.twins), [note])


def _predict(
    model: Deployed, data: Dataset, rows: Array, device: str | None, progress: Progress
) -> EntryOutputs:
    from benchmark.inference.classifier import load_classifier

    classifier, stored = load_classifier(model, device), model.final.preprocessing
    # The scale is always the model's, but other data may hold the same bands in another order.
    bands = {key: value for key, value in data.pixel_format.items() if key == "bands" and value}
    data = data.with_pixel_format(stored.pixel_format | bands)
    prepared = data.prepared(stored.stored_size, stored.crop, progress)
    pixels = np.load(prepared, mmap_mode="r")
    logits = np.empty((len(rows), len(classifier.classes)), np.float32)
    for start in range(0, len(rows), classifier.batch_size):
        batch = rows[start : start + classifier.batch_size]
        logits[start : start + len(batch)] = classifier.logits(np.array(pixels[batch])).numpy()
        progress(f"Scoring {model.name}", start + len(batch), len(rows))
    probe = is_probe(model.results, model.final)
    outputs = Outputs(classifier.classes, [logits], decision=model.entry.decision, probe=probe)
    return EntryOutputs(model.entry, outputs, classifier.target.probabilities(logits).max(axis=1))


def _as_test_set(data: Dataset, rows: Array, multi_label: bool) -> TestSet:
    """Describe the rows as a test set. For a multi-label model, a single label is a set of one."""
    split = Split(rows, data)
    sets = (np.flatnonzero(row).tolist() if data.multi_label else [int(row)] for row in split.labels)
    return TestSet(
        fingerprint=split.fingerprint,
        classes=data.all_classes,
        labels=[] if multi_label else split.labels.tolist(),
        label_sets=list(sets) if multi_label else None,
        groups=split.groups.tolist(),
        names=split.names,
    )
