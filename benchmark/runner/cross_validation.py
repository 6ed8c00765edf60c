"""Cross-validation: every choice is made inside each fold, and the folds' test predictions are pooled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from benchmark.data.dataset import Split
from benchmark.planning.entry_spec import Problem
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.interfaces import JobSource, Run, RunContext
from benchmark.runner.model_run import Repeat
from benchmark.runner.predictions import ScoredImages
from benchmark.runner.recorder import decision_of, entry_row
from benchmark.store.keys import key_of
from benchmark.store.records import Entry, Final, TrainedModel
from benchmark.store.results import Attachment

SHARED_ATTACHMENTS: tuple[Attachment, ...] = ("weights", "held_out", "embeddings")


class FoldRun(Protocol):
    """The run within one division of the images. Its `entry` is `None` until a screening has chosen one."""

    @property
    def entry(self) -> EntryRun | None: ...

    def sources(self) -> Sequence[JobSource]: ...


class CrossValidationRun(Run):
    """One row from a run in each fold, which gives its scores, and a run on all images, which is deployed.

    `start` is given a division of the problem, and whether that is the one to deploy.
    """

    def __init__(
        self,
        name: str,
        problem: Problem,
        k: int,
        start: Callable[[Problem, bool], FoldRun],
        context: RunContext,
        repeat: Repeat,
    ) -> None:
        self.name, self.context, self.repeat = name, context, repeat
        folds = [replace(problem, dataset=fold, is_fold=True) for fold in problem.dataset.folds(k)]
        whole = replace(problem, dataset=problem.dataset.whole(), is_fold=True)
        self.folds, self.whole = [start(fold, False) for fold in folds], start(whole, True)
        assignment = np.zeros(len(problem.dataset), int)
        for number, fold in enumerate(folds):
            assignment[fold.dataset.test.indices] = number
        self.test = ScoredImages(
            whole, Split(np.arange(len(assignment)), whole.dataset), folds=assignment.tolist()
        )

    def sources(self) -> Sequence[JobSource]:
        parts = [*self.folds, self.whole]
        if any(part.entry and part.entry.error for part in parts):
            return []
        return [source for part in parts for source in part.sources()]

    def rows(self) -> list[Entry]:
        whole, folds = self.whole.entry, [part.entry for part in self.folds if part.entry]
        if whole is None:
            return []
        row, record = entry_row(whole, self.repeat(whole)), self.test.record
        assert row.data
        assert row.budget
        seeds = (
            min(len(fold.finals()) for fold in folds)
            if whole.finals() and len(folds) == len(self.folds)
            else 0
        )
        finals = [self._pooled_final(whole, folds, seed) for seed in range(seeds)]
        error = next(filter(None, (run.error for run in (whole, *folds))), None)
        is_done = bool(finals) and all(run.status == "done" for run in (whole, *folds))
        fingerprints = {
            "fingerprint": key_of(row.data.fingerprint, len(self.folds)),
            "test_fingerprint": record.fingerprint,
        }
        changes: dict[str, Any] = {
            "id": key_of(
                row.study,
                self.name,
                row.dataset_source,
                row.dataset_options,
                row.variant,
                len(self.folds),
                finals[:1],
            )[:10],
            "model": self.name,
            "status": "failed" if error else "done" if is_done else "unfinished",
            "error": error and error.error,
            "traceback": error and error.traceback,
            "data": row.data.model_copy(
                update=fingerprints | {"test_images": len(record.names), "folds": len(self.folds)}
            ),
            "budget": row.budget.model_copy(
                update={"seeds": min((fold.budget.seeds for fold in folds), default=1)}
            ),
            "search_seconds": row.search_seconds + sum(_trial_seconds(fold) for fold in folds),
            "finals": finals,
            "test_set": self.context.results.write_test_set(record) if finals else None,
        }
        if finals and row.decision:
            own = [
                decision_of(f.spec.problem, self.context.results, f.records.key, f.finals()[0].key)
                for f in folds
            ]
            thresholds = [decision.thresholds for decision in own if decision]
            changes["decision"] = row.decision.model_copy(update={"fold_thresholds": thresholds})
        return [row.model_copy(update=changes)]

    def _pooled_final(self, whole: EntryRun, folds: list[EntryRun], seed: int) -> str:
        """Store the deployed model with one seed's predictions from all the folds, and return its key."""
        results, study, deployed = self.context.results, whole.records.key, whole.finals()[0]
        parts = [fold.finals()[seed] for fold in folds]
        key = key_of(deployed.key, [part.key for part in parts])
        model = TrainedModel(**{**dict(deployed), "key": key, "seed_index": seed})
        path = results.final_path(study, key)
        stored = next(iter(results.readable(Final, [path] if path.exists() else [])), None)
        if stored and stored.cost == model.cost and results.is_whole(study, stored, weights=seed == 0):
            return key
        logits = np.empty((len(self.test.split), len(whole.spec.dataset.classes)), np.float32)
        for fold, part in zip(folds, parts, strict=True):
            logits[fold.spec.dataset.test.indices] = results.arrays(
                fold.records.key, part.key, "predictions"
            )["logits"]
        for kind in SHARED_ATTACHMENTS if seed == 0 else ():
            if (source := results.attachment_path(study, deployed.key, kind)).exists():
                results.write(results.attachment_path(study, key, kind), source.read_bytes())
        return self.test.write_final(results, study, model, logits).key


def _trial_seconds(run: EntryRun) -> float:
    return sum(
        training.seconds for trial in run.records.search.trials.values() for training in trial.trainings
    )
