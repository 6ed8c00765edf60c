"""One entry as the leaderboard shows it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median
from typing import Any

from benchmark.errors import StoreError
from benchmark.leaderboard.eval_set import EvalSet, EvalSets, label_names
from benchmark.leaderboard.evaluation import METRICS, Evaluation, answers, evaluate
from benchmark.leaderboard.outputs import Outputs, is_probe, read_outputs
from benchmark.leaderboard.stats.uncertainty import Estimate
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import CHANCE
from benchmark.store.records import Entry, Final, Objective, TestSet, Training
from benchmark.store.results import Results


@dataclass(eq=False)
class BoardRow:
    """An entry with its scores, costs and rank."""

    entry: Entry
    results: Results
    metric: Objective
    """The metric that the row's table is ranked by."""
    current: bool = True
    serves: bool = True
    """Whether it can be recommended: it is current, or stands in for a successor that has no model."""
    dataset: str = ""
    """The dataset's name, extended if another dataset on the board has the same one."""
    label: str = ""
    """The model's name, followed by what sets this variant apart."""
    positive: Sequence[str] = ()
    """The classes that count as yes for the row's ROC AUC and average precision."""
    damage: str | None = None
    test_set: TestSet | None = None
    eval_set: EvalSet | None = None
    finals: list[Final] = field(default_factory=list)
    """The finals without their curves, which `trainings` reads."""
    evaluation: Evaluation | None = None
    rank: int | None = None
    recommended: bool = False
    fronts: list[str] = field(default_factory=list)
    """The costs against which the row is on the Pareto front."""

    def __post_init__(self) -> None:
        self.dataset, self.label = self.dataset or self.entry.dataset, self.label or self.entry.model
        self.positive = self.entry.decision.positive if self.entry.decision else ()

    def shares_a_model_with(self, other: BoardRow) -> bool:
        """Return whether both rows hold the very same training, and not only the same settings."""
        return self.entry.study == other.entry.study and any(final in other.finals for final in self.finals)

    def outputs(self) -> Outputs:
        """Read the outputs for all test images. Kept for a large board, they would fill memory."""
        assert self.test_set
        images, folds = len(self.test_set.names), self.test_set.folds
        return read_outputs(self.results, self.entry, images, folds, self.probe)

    def predictions(self) -> Array:
        """Return each seed's answers for the ranked images, in the form of `eval_set.labels`."""
        assert self.eval_set
        return answers(self.eval_set, self.outputs())

    def trainings(self) -> list[Training]:
        return [self.results.final(self.entry.study or "", final.key).training for final in self.finals]

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.label}"

    @property
    def status(self) -> str:
        return "damaged" if self.damage else self.entry.status

    @property
    def tuned(self) -> bool:
        """Whether the validation score is the best of several trials, and so optimistic."""
        return self.entry.validation is not None and sum(self.facts["trials"].values()) > 1

    @property
    def recipe_won(self) -> bool:
        """Whether a search ran and no trial beat the model's own recipe on validation."""
        entry = self.entry
        winner, recipe = (
            _get(each, entry.objective) for each in (entry.validation, entry.default_validation)
        )
        return self.tuned and None not in (winner, recipe) and winner <= recipe

    @cached_property
    def probe(self) -> bool:
        """Whether the model was fitted on frozen features."""
        return is_probe(self.results, self.finals[0])

    @property
    def estimate(self) -> Estimate | None:
        """The estimate of the metric that the row is ranked by, if it has one."""
        return self.evaluation.estimates.get(self.metric) if self.evaluation else None

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The JSON keys that do not depend on the other rows."""
        entry, budget, data = self.entry, self.entry.budget, self.entry.data
        return {
            **(self.evaluation or Evaluation(self.metric, {}, {})).as_dict(),
            "positive": list(self.positive),
            "decision": entry.decision.model_dump() if entry.decision else None,
            "validation_accuracy": _get(entry.validation, "accuracy"),
            "default_validation_accuracy": _get(entry.default_validation, "accuracy"),
            "validation_score": _get(entry.validation, self.metric),
            "default_validation_score": _get(entry.default_validation, self.metric),
            "seeds": len(self.finals),
            "seed_deviation_assumed": len(self.finals) == 1,
            "folds": _get(data, "folds"),
            "train_images": self.finals[0].train_images if self.finals else _get(data, "train_images"),
            "test_images": len(self.eval_set.ranked) if self.eval_set else _get(data, "test_images"),
            "test_twins": len(self.eval_set.record.twins) if self.eval_set else None,
            "test_fingerprint": _get(data, "test_fingerprint"),
            **self._costs(),
            "variant": entry.variant,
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
            "repeat": entry.repeat,
        }

    def as_dict(self) -> dict[str, Any]:
        return {
            "id": self.entry.id,
            "dataset": self.dataset,
            "model": self.entry.model,
            "label": self.label,
            "track": self.entry.track,
            "status": self.status,
            "rank": self.rank,
            "recommended": self.recommended,
            **self.facts,
            "pareto": "flops" in self.fronts,
            "pareto_costs": self.fronts,
        }

    def measure(self, eval_set: EvalSet) -> None:
        """Read the finals and score their predictions."""
        entry, own = self.entry, self.test_set
        assert own
        self.finals = [_without_curves(self.results.final(entry.study or "", key)) for key in entry.finals]
        # The stored scores serve unless they are for other images, another question or other thresholds.
        same_question = list(self.positive) == (entry.decision.positive if entry.decision else [])
        plain = same_question and not (eval_set.record.twins or own.folds or eval_set.multi_label)
        # Intervals of the ranking metrics take a pass over each class, so a large board asks for few.
        yes_or_no = self.positive or eval_set.multi_label or len(own.classes) == 2
        self.evaluation = evaluate(
            eval_set,
            self.outputs(),
            self.metric,
            intervals=METRICS if yes_or_no else ["accuracy"],
            positive=self.positive,
            known=[final.test for final in self.finals] if plain else (),
        )
        self.eval_set = eval_set

    def _costs(self) -> dict[str, Any]:
        finals, first = self.finals, self.finals[0].cost if self.finals else None
        # Older records have only the time of the training itself, which for a probe is only its head.
        seconds = [f.cost.train_seconds or f.training.seconds + self.entry.feature_seconds for f in finals]
        return {
            "parameters": first.parameters if first else self.entry.parameters,
            "flops": _get(first, "flops"),
            "size_bytes": _get(first, "size_bytes"),
            "latency_ms": latency_ms(finals) if finals else None,
            "latency_threads": first and (first.latency_threads or finals[0].training.hardware.threads),
            "latency_runtime": _get(first, "latency_runtime"),
            "search_seconds": self.entry.search_seconds,
            "train_seconds": fmean(seconds) if finals else None,
            "hardware": " + ".join(sorted({final.training.hardware.name for final in finals})) or None,
        }


def latency_ms(finals: Sequence[Final]) -> float:
    """Return the median latency of the finals that were timed in the same way as the first."""
    ways = [(final.cost.latency_runtime, final.cost.latency_threads) for final in finals]
    return median(final.cost.latency_ms for final, way in zip(finals, ways, strict=True) if way == ways[0])


def measure_rows(rows: Sequence[BoardRow], metric: Objective, eval_sets: EvalSets) -> None:
    """Score rows by one metric, so that those with the same test images can be compared in pairs.

    The first row gives the groups and, for a ranking metric, the positive classes. A row whose records
    cannot be read stays, and says why.
    """
    alike = defaultdict(list)
    for row in rows:
        entry, row.metric = row.entry, metric
        # The seeds that survived in a failed entry would flatter it.
        if entry.status != "failed" and entry.finals and entry.study and entry.test_set and entry.data:
            try:
                row.test_set = eval_sets.record(row.results, entry.test_set)
                alike[row.test_set.fingerprint].append(row)
            except StoreError as error:
                row.damage = str(error)
    for members in alike.values():
        records = {row.entry.test_set: row.test_set for row in members if row.test_set}
        first, *others = records
        unlike = {key for key in others if label_names(records[key]) != label_names(records[first])}
        eval_set = eval_sets.shared([record for key, record in records.items() if key not in unlike])
        for row in members:
            row.positive = members[0].positive if metric in CHANCE else row.positive
            try:
                if (key := row.entry.test_set) in unlike:
                    raise StoreError(f"Test set {key} in {row.results.root} has its images in another order.")
                row.measure(eval_set)
            except StoreError as error:
                row.damage, row.finals = str(error), []


def _without_curves(final: Final) -> Final:
    """Drop a final's curves. Kept for a thousand entries, they would cost a second of garbage collection."""
    final.training.curve.clear()
    final.training.rates.clear()
    return final


def _get(owner: object, name: str) -> Any:
    return None if owner is None else getattr(owner, name)
