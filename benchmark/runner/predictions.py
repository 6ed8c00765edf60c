"""Scoring a model's test logits, and storing them with the final that they belong to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from benchmark.data.dataset import Split
from benchmark.jobs.job import Floats, HeldOut
from benchmark.jobs.work import Indices
from benchmark.metrics.targets import Target, likeliest
from benchmark.planning.entry_spec import Problem
from benchmark.store.records import Final, Preprocessing, TestSet, TrainedModel
from benchmark.store.results import Arrays, Results

MOST_LOGITS = 25_000_000
"""Past this many values, only the five likeliest classes are kept for test, and a sample of held-out rows."""
MISTAKES, LARGEST_MISTAKE_SIDE = 24, 224


@dataclass(frozen=True)
class ScoredImages:
    """The images that an entry is tested on. Only the driver ever has their labels."""

    problem: Problem
    split: Split
    twins: list[int] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, problem: Problem) -> ScoredImages:
        return cls(problem, problem.dataset.test, problem.dataset.test_twins.tolist())

    @cached_property
    def record(self) -> TestSet:
        split, dataset = self.split, self.problem.dataset
        return TestSet(
            fingerprint=f"{split.fingerprint}-{max(self.folds) + 1}" if self.folds else split.fingerprint,
            classes=dataset.all_classes,
            labels=[] if dataset.multi_label else split.labels.tolist(),
            label_sets=[np.flatnonzero(row).tolist() for row in split.labels]
            if dataset.multi_label
            else None,
            groups=split.groups.tolist(),
            names=split.names,
            twins=self.twins,
            folds=self.folds,
        )

    def write_final(self, results: Results, study: str, model: TrainedModel, logits: Floats) -> Final:
        """Store the calibrated `logits`, pictures of the first seed's mistakes, and then the final itself."""
        target, top = self.problem.target, likeliest(logits)
        arrays: Arrays = {
            "top": top.astype(np.min_scalar_type(top.max())),
            "probability": np.take_along_axis(target.probabilities(logits), top, 1).astype(np.float32),
        }
        must_keep = target != Target() or self.problem.objective in ("auc", "average_precision")
        if must_keep or logits.size <= MOST_LOGITS or self.problem.is_fold:
            arrays["logits"] = logits.astype(np.float32)
        results.write_arrays(study, model.key, "predictions", arrays)
        if model.seed_index == 0:
            results.write_arrays(study, model.key, "mistakes", self._mistakes(logits, model.preprocessing))
        ranked = np.setdiff1d(np.arange(len(logits)), self.twins)
        scores = self.problem.search_target.score(logits[ranked], self.split.labels[ranked])
        final = Final(**{**dict(model), "test": scores})
        results.write(
            results.final_path(study, model.key), final
        )  # This comes last, as it marks all as whole.
        return final

    def _worst(self, logits: Floats) -> Indices:
        """Return the most confident mistakes. For a yes-or-no question, any threshold errs on these first."""
        target, labels = self.problem.target, self.split.labels
        confidence = (
            target.losses(logits, labels) if target.multi_label else target.probabilities(logits).max(axis=1)
        )
        kinds = [(target.answers(logits) != labels).reshape(len(labels), -1).any(axis=1)]
        if target.positive:
            is_yes, chance = (
                target.is_positive(labels),
                target.positive_probability(target.probabilities(logits)),
            )
            kinds, confidence = [is_yes, ~is_yes], np.abs(is_yes - chance)
        order = np.argsort(-confidence, kind="stable")
        order = order[~np.isin(order, self.twins)]
        chosen = np.concatenate([order[kind[order]][: MISTAKES // len(kinds)] for kind in kinds])
        return order[np.isin(order, chosen)]

    def _mistakes(self, logits: Floats, preprocessing: Preprocessing) -> Arrays:
        from benchmark.data.decode import decode

        index = self._worst(logits)
        stored, side = preprocessing.stored_size, min(preprocessing.stored_size, LARGEST_MISTAKE_SIDE)
        pixels = np.load(self.problem.dataset.prepared(stored, preprocessing.crop), mmap_mode="r")
        small = [decode(np.array(pixels[row]), side, None) for row in self.split.indices[index]]
        return {"index": index, "pixels": np.array(small, np.uint8).reshape(-1, side, side, 3)}


def held_out_arrays(problem: Problem, held_out: HeldOut, temperature: float = 1) -> dict[str, Any]:
    """Return held-out logits as they are stored, with their labels and groups."""
    dataset, step = problem.dataset, -(-held_out.logits.size // MOST_LOGITS)
    rows = held_out.indices[::step]
    logits = (held_out.logits[::step] / temperature).astype(np.float32)
    return {"index": rows, "logits": logits, "labels": dataset.labels[rows], "groups": dataset.groups[rows]}
