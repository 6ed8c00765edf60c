"""One entry as the leaderboard sees it."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median
from typing import Any

from benchmark.errors import StoreError
from benchmark.leaderboard.eval_set import EvalSet, EvalSets
from benchmark.leaderboard.stats.influence import Array
from benchmark.leaderboard.stats.uncertainty import Estimate, estimate
from benchmark.store.records import Entry, Final, Objective, Scores, Training
from benchmark.store.results import Results


@dataclass(eq=False)
class Row:
    entry: Entry
    results: Results
    metric: Objective
    """What the row's table is ranked by."""
    current: bool = True
    damage: str | None = None
    eval_set: EvalSet | None = None
    finals: list[Final] = field(default_factory=list)
    """Without their curves, which `trainings` has."""
    estimates: dict[Objective, Estimate] = field(default_factory=dict)
    """Of accuracy and of `metric`; empty if the row has no test score."""
    rank: int | None = None
    fronts: list[str] = field(default_factory=list)
    """The costs against which the row is on the Pareto front."""

    def measure(self, eval_sets: EvalSets) -> None:
        """Read the finals and score them. If that fails, the row stays and says why."""
        entry = self.entry
        # The seeds that survived in a failed entry would flatter it.
        if entry.status == "failed" or not (entry.finals and entry.study and entry.test_set and entry.data):
            return
        try:
            eval_set = eval_sets.of(self.results, entry.test_set)
            predicted = eval_set.predictions(self.results, entry)
            self.finals = [_without_curves(self.results.final(entry.study, key)) for key in entry.finals]
        except StoreError as error:
            self.damage = str(error)
            return
        self.eval_set = eval_set
        metrics: set[Objective] = {"accuracy", self.metric}
        self.estimates = {metric: estimate(eval_set.samples[metric], predicted) for metric in metrics}

    def predictions(self) -> Array:
        """Seeds × images. Read again when asked for, since a large board's would fill memory."""
        assert self.eval_set
        return self.eval_set.predictions(self.results, self.entry)

    def trainings(self) -> list[Training]:
        return [self.results.final(self.entry.study or "", final.key).training for final in self.finals]

    @property
    def name(self) -> str:
        return f"{self.entry.dataset}/{self.entry.model}"

    @property
    def status(self) -> str:
        return "damaged" if self.damage else self.entry.status

    @property
    def tuned(self) -> bool:
        """Whether its validation score is the best of several, and so optimistic."""
        return self.entry.validation is not None and sum(self.facts["trials"].values()) > 1

    @property
    def estimate(self) -> Estimate | None:
        return self.estimates.get(self.metric)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """All that can be said of the row without looking at its rivals."""
        entry, budget, data = self.entry, self.entry.budget, self.entry.data
        return {
            **self._scores(),
            "validation_accuracy": _get(entry.validation, "accuracy"),
            "default_validation_accuracy": _get(entry.default_validation, "accuracy"),
            "validation_score": _get(entry.validation, self.metric),
            "default_validation_score": _get(entry.default_validation, self.metric),
            "seeds": len(self.finals),
            "seed_deviation_assumed": len(self.finals) == 1,
            "train_images": self.finals[0].train_images if self.finals else _get(data, "train_images"),
            "test_images": _get(data, "test_images"),
            "test_fingerprint": _get(data, "test_fingerprint"),
            **self._costs(),
            "best": entry.best,
            "trials": entry.trials.model_dump(),
            "budget": budget.model_dump() if budget else None,
            "shortened": budget is not None and budget.epochs < budget.recipe_epochs,
            "tta": any(final.preprocessing.tta for final in self.finals),
            "micro_batch": min(filter(None, (f.training.micro_batch for f in self.finals)), default=None),
            "objective": entry.objective,
            "error": self.damage or entry.error,
            "current": self.current,
            "updated": entry.updated.isoformat(),
            "command": entry.command,
        }

    def as_dict(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "id": entry.id,
            "dataset": entry.dataset,
            "model": entry.model,
            "track": entry.track,
            "status": self.status,
            "rank": self.rank,
            **self.facts,
            "pareto": "flops" in self.fronts,
            "pareto_costs": self.fronts,
        }

    def _scores(self) -> dict[str, Any]:
        means = {name: _mean([getattr(f.test, name) for f in self.finals]) for name in Scores.model_fields}
        means |= {metric: each.score for metric, each in self.estimates.items()}
        intervals = {metric: each.interval() for metric, each in self.estimates.items()}
        low, high = intervals.get("accuracy", (None, None))
        score_low, score_high = intervals.get(self.metric, (None, None))
        return {
            "accuracy": means.pop("accuracy"),
            "ci_low": low,
            "ci_high": high,
            "metric": self.metric,
            "score": _get(self.estimate, "score"),
            "score_low": score_low,
            "score_high": score_high,
            "seed_deviation": _get(self.estimate, "deviation"),
            **means,
        }

    def _costs(self) -> dict[str, Any]:
        finals = self.finals
        return {
            "parameters": finals[0].cost.parameters if finals else self.entry.parameters,
            "flops": finals[0].cost.flops if finals else None,
            "latency_ms": median(final.cost.latency_ms for final in finals) if finals else None,
            "search_seconds": self.entry.search_seconds,
            "train_seconds": _mean([final.training.seconds for final in finals]),
            "hardware": " + ".join(sorted({final.training.hardware.name for final in finals})) or None,
        }


def _without_curves(final: Final) -> Final:
    """Kept for a thousand entries, they would cost a second of garbage collection."""
    final.training.curve.clear()
    final.training.rates.clear()
    return final


def _get(owner: object, name: str) -> Any:
    return None if owner is None else getattr(owner, name)


def _mean(values: list[Any]) -> float | None:
    return fmean(values) if values and None not in values else None
