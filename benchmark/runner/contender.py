"""An entry under way: which jobs it needs next, and what to do with their outcomes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmark.data.dataset import Progress
from benchmark.jobs.job import Job, JobResult, SearchTrial, Speed
from benchmark.planning.entry_spec import EntrySpec, Model, file_input
from benchmark.runner.estimate import Load, feature_seconds, merges_validation, training_seconds
from benchmark.runner.inputs import JobMaker, save_features
from benchmark.runner.ledger import Ledger
from benchmark.search.halving import is_hopeless
from benchmark.store.keys import key_of
from benchmark.store.records import Budget, Settings, Status, Trial
from benchmark.store.results import Results


@dataclass
class Work:
    """A job that could start. `key` is the same wherever the work is."""

    key: str
    title: str
    job: Job
    record: Callable[[JobResult], None]
    seconds: float = 0
    snapshot: Path | None = None
    before_snapshot: Callable[[], None] = lambda: None

    def resumed(self) -> Job:
        if self.snapshot and self.snapshot.exists():
            return replace(self.job, inputs={**self.job.inputs, "snapshot": file_input(self.snapshot)})
        return self.job


@dataclass
class Contender:
    spec: EntrySpec
    wanted: Budget
    results: Results
    progress: Progress
    speed: Speed | None = None
    measured: bool = False
    error: str | None = None
    skipped: bool = False
    waited: bool = False
    """Another entry of the run has been writing to the same study."""

    def __post_init__(self) -> None:
        self.maker = JobMaker(self.spec, self.progress)
        self.budget = self.wanted
        self.reread()

    def reread(self) -> None:
        self.ledger, self.waited = Ledger(self.results, self.spec), False
        self.adopt(self.budget)

    def adopt(self, budget: Budget) -> None:
        """Work to `budget`. Another length is another study, and stored trials count even beyond it."""
        if budget.epochs != self.spec.default.recipe.epochs:
            self.maker.spec = self.spec = replace(self.spec, epochs=budget.epochs)
            self.ledger = Ledger(self.results, self.spec)
        trials = max(budget.trials, self.trials_begun) if budget.trials else 0
        self.budget = budget.model_copy(update={"trials": min(trials, self.spec.points or trials)})

    @property
    def trials_begun(self) -> int:
        return max(self.ledger.trials, default=-1) + 1

    @property
    def has_results(self) -> bool:
        return bool(self.ledger.trials or self.ledger.finals(self.budget))

    @property
    def status(self) -> Status:
        if self.error:
            return "failed"
        if self.skipped:
            return "skipped"
        if self._searching() or self._missing_finals(self.budget):
            return "unfinished"
        return "done" if self.budget.seeds else "searched"

    def settle(self) -> None:
        """Fail the entry if its search can yield no winner."""
        trials = self.ledger.trials.values()
        ended = not self._searching() and self.ledger.best(self.budget) is None
        if not (self.error or self.skipped) and self.budget.trials and (ended or is_hopeless(trials)):
            self.error = next(trial.error for trial in sorted(trials, key=lambda t: t.number) if trial.error)

    def measurement(self) -> Work:
        def record(outcome: JobResult) -> None:
            self.measured, self.speed = True, outcome.speed
            self.error = outcome.error if outcome.unusable else None

        return Work(f"measure {self.spec.label}", "measurement", self.maker.measurement(), record)

    def available(self, busy: Callable[[str], bool]) -> Iterator[Work]:
        """Work that can start now. It is lazy, because taking a new trial's settings commits to them."""
        if self.error or self.skipped:
            return
        ledger, searching = self.ledger, False
        for number, epochs in ledger.halving.due(ledger.trials, self.budget.trials):
            searching = True
            key = key_of(ledger.key, number, epochs)
            if busy(key):
                continue
            if number not in ledger.trials and self._features_missing:
                break
            if not (trial := self._trial(number)):
                yield from self.available(busy)
                return
            model = self.spec.model(trial.settings, epochs)
            missing = list(self._features(model, test=False))
            yield from (work for work in missing if not busy(work.key))
            if not missing:
                yield self._trial_work(key, trial, model)
        best = None if searching else ledger.best(self.budget)
        indices = self._missing_finals(self.budget)
        if not (searching or (indices and best is not None)):
            return
        model = self.spec.default if best is None else self.spec.model(best)
        missing = list(self._features(model, test=bool(indices)))
        yield from (work for work in missing if not busy(work.key))
        if best is not None and not missing:
            yield from (
                self._final_work(best, i, model) for i in indices if not busy(ledger.final_key(best, i))
            )

    def load(self, budget: Budget) -> Load:
        """The work left under `budget`."""
        if self.speed is None or self.error or self.skipped:
            return Load()
        ledger = self.ledger
        same = budget.epochs == ledger.halving.epochs
        scale = budget.epochs / ledger.halving.epochs
        halving = replace(ledger.halving, epochs=budget.epochs, steps=round(ledger.halving.steps * scale))
        seconds = partial(training_seconds, self.spec, self.speed)
        rungs = [
            (seconds(epochs, full=epochs == budget.epochs), count)
            for epochs, count in halving.outstanding(ledger.trials if same else {}, budget.trials)
        ]
        searching = any(count for _, count in rungs)
        finals = len(self._missing_finals(budget)) if same and not searching else budget.seeds
        if not (searching or finals):
            return Load()
        final = seconds(budget.epochs, full=True, final=True)
        features = [work.seconds for work in self._features(self.spec.default, test=finals > 0)]
        first, *later = (each * bool(count) for each, count in rungs)
        return Load(
            total=sum(features) + sum(each * count for each, count in rungs) + finals * final,
            path=max(features, default=0) + max(first, sum(later)) + final * bool(finals),
            fixed=sum(features),
        )

    def _searching(self) -> bool:
        return any(True for _ in self.ledger.halving.due(self.ledger.trials, self.budget.trials))

    def _missing_finals(self, budget: Budget) -> list[int]:
        best = self.ledger.best(budget)
        return [index for index in range(budget.seeds) if best is None or not self.ledger.final(best, index)]

    @property
    def _features_missing(self) -> bool:
        return any(True for _ in self._features(self.spec.default, test=False))

    def _trial(self, number: int) -> Trial | None:
        from benchmark.search.studies import suggest_settings

        trials = self.ledger.trials
        if number not in trials:
            spec = self.spec
            settings = suggest_settings(spec.study, trials.values(), number) if number else spec.defaults
            if settings is None:  # Every point of a small space has been tried.
                self.budget = self.budget.model_copy(update={"trials": number})
                return None
            trials[number] = Trial(number=number, settings=settings)
        return trials[number]

    def _features(self, model: Model, test: bool) -> Iterator[Work]:
        for role, (made, job) in self.maker.features(model, test).items():
            if not made.path.exists():
                seconds = feature_seconds(self.spec, self.speed, role, job.views) if self.speed else 0
                yield Work(
                    made.key, f"{role} features", job, partial(self._keep_features, made.path), seconds
                )

    def _keep_features(self, path: Path, outcome: JobResult) -> None:
        if outcome.features is None:
            self.error = outcome.error
        else:
            save_features(path, outcome.features)
            self.ledger.feature_seconds += outcome.seconds

    def _trial_work(self, key: str, trial: Trial, model: Model) -> Work:
        ledger, epochs = self.ledger, model.recipe.epochs
        full = epochs == ledger.halving.epochs

        def record(outcome: JobResult) -> None:
            if outcome.unusable:
                self.error = outcome.error
                return
            trainings = [*trial.trainings, *([outcome.training] if outcome.training else [])]
            result = {"trainings": trainings, "error": outcome.error, "diverged": outcome.diverged}
            ledger.record_trial(trial.model_copy(update=result))
            if trial.number == 0:
                ledger.parameters = outcome.parameters

        # Every trial has the same seed, so that differences between them are down to their settings.
        job = self.maker.training(model, final=False, seed=self._seed(0), curve=full)
        job = replace(job, trial=SearchTrial(self.spec.label, trial.number, epochs, trial.settings))
        return Work(
            key,
            f"trial {trial.number} ({epochs:g} epochs)",
            job,
            record,
            training_seconds(self.spec, self.speed, epochs, full) if self.speed else 0,
            self.results.snapshot_path(ledger.key, key_of(trial.settings, epochs)),
            before_snapshot=lambda: ledger.record_trial(trial),  # So that a rerun takes the same settings.
        )

    def _final_work(self, settings: Settings, index: int, model: Model) -> Work:
        ledger, key = self.ledger, self.ledger.final_key(settings, index)
        merges = merges_validation(self.spec) and not model.recipe.needs_validation
        job = self.maker.training(
            model,
            final=True,
            seed=self._seed(1 + index),
            curve=True,
            merge_validation=merges,
            deploy=index == 0,
        )

        def record(outcome: JobResult) -> None:
            if outcome.error:
                self.error = outcome.error
            else:
                ledger.record_final(settings, index, model, job, outcome)

        seconds = (
            training_seconds(self.spec, self.speed, model.recipe.epochs, True, True) if self.speed else 0
        )
        return Work(
            key, f"final {index + 1}", job, record, seconds, self.results.snapshot_path(ledger.key, key)
        )

    def _seed(self, index: int) -> int:
        return int(np.random.SeedSequence([self.spec.seed, index]).generate_state(1)[0])
