"""One entry under way: which jobs it needs next, and what becomes of their results."""

import traceback
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmark.errors import DataError, StoreError, describe_with_location
from benchmark.jobs.job import Job, JobResult, SearchTrial, make_job
from benchmark.jobs.work import Measure, TimeModel, Train
from benchmark.planning.entry_spec import EntrySpec, Problem
from benchmark.planning.model import Model
from benchmark.runner.estimate import FitSize, Load, fit_seconds
from benchmark.runner.interfaces import JobSource, RunContext
from benchmark.runner.methods import latency_job, method_for
from benchmark.search.halving import is_hopeless
from benchmark.store.keys import key_of
from benchmark.store.records import Budget, Settings, Status, TrainedModel, Trial

SEARCH_START_SECONDS = 2.0
"""Starting Tune and Optuna costs about this much of a worker's time."""


@dataclass(frozen=True)
class _StartedFinal:
    index: int
    settings: Settings
    model: Model


class EntryRun(JobSource):
    """Searches, trains the winner's finals, and times it. What comes next follows from the records alone.

    With `deploy` false, the finals keep no weights. With `timed` false, their latency is left rough.
    """

    def __init__(
        self, spec: EntrySpec, wanted: Budget, context: RunContext, deploy: bool = True, timed: bool = True
    ) -> None:
        self.spec, self.wanted, self.context, self.deploy, self.timed = spec, wanted, context, deploy, timed
        self.method = method_for(spec.problem, spec.default, context)
        self.failure: JobResult | None = None
        self.skipped = False
        """The entry does not fit in the time, and waits for whatever the others leave."""
        self.fallback: EntryRun | None = None
        """A quick run that secures a scored model, in case this one does not finish in time."""
        self.stands_in_for: EntryRun | None = None
        self._trials_started: dict[str, int] = {}
        self._finals_started: dict[str, _StartedFinal] = {}
        self._uncalibrated: list[tuple[Job, JobResult]] = []
        self.adopt(wanted)

    @classmethod
    def within(cls, spec: EntrySpec, budget: Budget, context: RunContext, deploy: bool) -> EntryRun:
        """Under cross-validation, only the run on all the images is deployed, and it needs only one seed."""
        if spec.problem.is_fold and deploy:
            budget = budget.model_copy(update={"seeds": 1})
        return cls(spec, budget, context, deploy, timed=deploy)

    @property
    def label(self) -> str:
        return f"{self.spec.label} (fallback)" if self.stands_in_for else self.spec.label

    @property
    def problem(self) -> Problem:
        return self.spec.problem

    def make_fallback(self, budget: Budget) -> EntryRun:
        fallback = EntryRun(self.spec, budget, self.context, timed=False)
        fallback.method, fallback.stands_in_for = self.method, self
        return fallback

    def adopt(self, budget: Budget) -> None:
        """Work to `budget`. Stored trials count even if there are more of them than it asks for."""
        if budget.epochs != self.spec.default.recipe.epochs:
            # Changing the epochs changes the study's key, so its records are read again below.
            self.spec = replace(self.spec, epochs=budget.epochs)
        self.records = self.context.records(self.spec)
        trials = max(budget.trials, self.records.search.begun) if budget.trials else 0
        self.budget = budget.model_copy(update={"trials": min(trials, self.spec.points or trials)})

    @property
    def error(self) -> JobResult | None:
        """Why the entry has failed, if it has."""
        search = self.records.search
        trials = list(search.trials.values()) if search.winner is None else []
        if self.budget.trials == 0:
            trials = [trial for trial in [search.trials.get(0)] if trial and self._trial_count(self.budget)]
        failed = [trial for trial in trials if trial.error]
        if not self.failure and failed and (not self._due() or is_hopeless(trials)):
            first = min(failed, key=lambda trial: trial.number)
            return JobResult(error=first.error, traceback=first.traceback)
        return self.failure

    @property
    def status(self) -> Status:
        if self.error:
            return "failed"
        if self._due() or self._missing_finals(self.budget):
            return "skipped" if self.skipped else "unfinished"
        return "done" if self.budget.seeds else "searched"

    @property
    def is_active(self) -> bool:
        status = self.status
        return status in ("unfinished", "skipped") or (status == "done" and bool(self._untimed()))

    @property
    def is_measured(self) -> bool:
        return self.status == "done" or not self.method.measurements()

    @property
    def has_results(self) -> bool:
        return bool(self.records.search.trials or self.finals())

    def best_trial(self, budget: Budget | None = None) -> Trial | None:
        """Return the search's winner or, with no search, the recipe's own trial if that has run."""
        search, budget = self.records.search, budget or self.budget
        if budget.trials:
            return search.winner
        first = search.trials.get(0) if self._trial_count(budget) else None
        return first if first and self.records.halving.is_complete(first) else None

    def best_settings(self, budget: Budget | None = None) -> Settings | None:
        if not (budget or self.budget).trials:
            return self.spec.defaults
        return winner.settings if (winner := self.records.search.winner) else None

    def finals(self) -> list[TrainedModel]:
        """Return the winner's finals: those that the budget asks for, and any more that are stored."""
        settings, found, index = self.best_settings(), [], 0
        while settings is not None and (
            (final := self._final(settings, index, self.budget)) or index < self.budget.seeds
        ):
            found += [final] if final else []
            index += 1
        return found if found and found[0].seed_index == 0 else []

    def refits(self, budget: Budget) -> bool:
        """Whether the finals train on the validation images too."""
        dataset = self.spec.dataset
        known = dataset.multi_label or dataset.validation.labels.max() < len(dataset.classes)
        return bool(
            budget.refit
            and dataset.validation_carved
            and known
            and not self.spec.default.recipe.needs_validation
        )

    def prepare(self) -> None:
        self.method.features.pixels(self.spec.default)

    def jobs(self, busy: Container[str]) -> Iterator[Job]:
        try:
            yield from (job for job in self._jobs(busy) if job.key not in busy)
        except DataError, StoreError:
            raise  # These concern the whole run, such as a full disk.
        except Exception as error:  # A plugin's own code runs here.
            self.failure = JobResult(error=describe_with_location(error), traceback=traceback.format_exc())

    def finish(self, job: Job, result: JobResult) -> None:
        if isinstance(job.work, Measure):
            self.method.measured(result)  # Any other error shows again in a trial, where it is recorded.
            self.failure = result if result.unusable else None
        elif isinstance(job.work, TimeModel):
            self._finish_timing(job, result)
        elif job.key in self._trials_started and not result.unusable:
            self._finish_trial(self._trials_started.pop(job.key), result)
        elif result.error:
            self.failure = result
        elif job.key in self._finals_started:
            self._uncalibrated.append((job, result))
        self._record_finals()

    def has_abandoned(self, job: Job) -> bool:
        return self.failure is not None

    def before_snapshot(self, job: Job) -> None:
        if job.key in self._trials_started:  # A later run must take the same settings.
            self.records.record_trial(self.records.search.trials[self._trials_started[job.key]])

    def load(self, budget: Budget) -> Load:
        """Estimate the work that is left under `budget`."""
        if self.method.speed is None or self.error:
            return Load()
        halving, count = self.records.halving, self._trial_count(budget)
        is_same_study = budget.epochs == halving.epochs
        halving = replace(
            halving, epochs=budget.epochs, steps=round(halving.steps * budget.epochs / halving.epochs)
        )
        due = self.records.search.due(count) if is_same_study else list(halving.due({}, count))
        rungs = [(self._trial_seconds(epochs, budget), n) for epochs, n in halving.outstanding(due, count)]
        is_searching = bool(due and budget.trials)
        finals = len(self._missing_finals(budget)) if is_same_study and not is_searching else budget.seeds
        timing = self.method.timing_seconds * bool(self.timed and (finals or self._untimed()))
        features = (
            {job.key: job.seconds for job in self.method.preparation(finals > 0)} if due or finals else {}
        )
        final, fixed = self._final_seconds(budget) * bool(finals), sum(features.values()) + timing
        start = SEARCH_START_SECONDS * (is_searching and not self.records.search.trials)
        first, *later = (seconds * bool(n) for seconds, n in rungs)
        trainings = max(first, sum(later)) + final if budget.trials else max(first, final)
        return Load(
            total=fixed + start + sum(seconds * n for seconds, n in rungs) + finals * final,
            path=fixed / self.context.allocation.throughput + start + trainings,
            fixed=fixed,
            features=features,
        )

    def _jobs(self, busy: Container[str]) -> Iterator[Job]:
        if not self.is_measured:
            yield from self.method.measurements()
            return
        indices = self._missing_finals(self.budget)
        if (self._due() or indices) and (needed := self.method.preparation(test=False)):
            yield from needed  # Choosing settings now would choose them all before any trial had ended.
        else:
            yield from self._trial_jobs(busy)
        if self.error:
            return
        if indices:
            yield from self.method.preparation(test=True)
        settings = None if self.budget.trials and self._due() else self.best_settings()
        if settings is None:
            return
        waiting = {job.key for job, _ in self._uncalibrated}
        for index in self._missing_finals(self.budget):
            if (key := self._final_key(settings, index, self.budget)) not in busy and key not in waiting:
                yield self._final_job(key, _StartedFinal(index, settings, self.spec.model(settings)))
        if self.timed and self.budget.seeds:
            timing = latency_job(self.spec.model(settings), self.context)
            if timing.key in self.context.latencies:
                self._finish_timing(timing, JobResult(latency=self.context.latencies[timing.key]))
            elif self.status != "done":
                yield from timing.needs
            elif self._untimed():
                yield timing

    def _trial_jobs(self, busy: Container[str]) -> Iterator[Job]:
        search, offered = self.records.search, set()
        while not self.error:
            keys = ((key_of(self.records.key, *each), *each) for each in self._due())
            key, number, epochs = next(
                (each for each in keys if each[0] not in busy and each[0] not in offered), ("", 0, 0)
            )
            if not key:
                return
            offered.add(key)
            if not (trial := search.trial(number, self.spec.defaults)):  # Every point has been tried.
                self.budget = self.budget.model_copy(update={"trials": number})
                continue
            try:
                model = self.spec.model(trial.settings, epochs)
            except Exception as error:  # Settings that are each valid may not be valid together.
                self._finish_trial(
                    number, JobResult(error=describe_with_location(error), traceback=traceback.format_exc())
                )
                continue
            self._trials_started[key] = number
            # Every trial has the same seed, so that differences between trials are down to their settings.
            fields = self.method.fit_fields() | {
                "seed": self._seed(0),
                "curve": epochs == self.budget.epochs,
            }
            yield self._fit_job(
                key,
                f"trial {number} ({epochs:g} epochs)" if self.budget.trials else "held-out training",
                *self.method.work(model, **fields),
                snapshot_key=key_of(trial.settings, epochs),
                seconds=self._trial_seconds(epochs, self.budget),
                trial=SearchTrial(self.label, number, epochs, trial.settings) if self.budget.trials else None,
            )

    def _final_job(self, key: str, final: _StartedFinal) -> Job:
        self._finals_started[key] = final
        refit = self.refits(self.budget) and not final.model.recipe.needs_validation
        fields = self.method.fit_fields(refit) | {
            "seed": self._seed(1 + final.index),
            "curve": True,
            "test": self.spec.dataset.test.indices,
            "deploy": self.deploy and final.index == 0,
        }
        work, needs = self.method.work(final.model, **fields)
        return self._fit_job(
            key, f"final {final.index + 1}", work, needs, key, seconds=self._final_seconds(self.budget)
        )

    def _fit_job(
        self, key: str, title: str, work: Train, needs: Sequence[Job], snapshot_key: str, **more: Any
    ) -> Job:
        snapshot = self.context.results.snapshot_path(self.records.key, snapshot_key)
        return make_job(key, work, title, needs=tuple(needs), snapshot=snapshot, **more)

    def _finish_trial(self, number: int, result: JobResult) -> None:
        trial = self.records.search.trials[number]
        outcome = {name: getattr(result, name) for name in ("error", "traceback", "diverged", "transient")}
        outcome["trainings"] = [*trial.trainings, *([result.training] if result.training else [])]
        self.records.record_trial(trial.model_copy(update=outcome), result.held_out)
        if number == 0:
            self.records.parameters = result.parameters

    def _record_finals(self) -> None:
        """Store the finals that have ended, once there are held-out logits to calibrate them on."""
        for job, result in list(self._uncalibrated):
            assert isinstance(job.work, Train)
            held_out = result.held_out
            if held_out is None or self.method.trainings_per_trial > 1:
                if not (trial := self.best_trial()):
                    continue
                held_out = self.records.held_out(trial.number)
            self._uncalibrated.remove((job, result))
            final = self._finals_started.pop(job.key)
            self.records.record_final(
                job.key, final.index, final.settings, final.model, len(job.work.train), result, held_out
            )

    def _finish_timing(self, job: Job, result: JobResult) -> None:
        if result.latency is None:
            self.timed = False
            self.context.observer.say(f"{self.label} could not be timed alone: {result.error}")
        else:
            self.context.latencies[job.key] = result.latency
            for final in self._untimed():
                self.records.record_latency(final, result.latency)

    def _trial_count(self, budget: Budget) -> int:
        """With no search, the recipe's own trial still runs if the finals give too few held-out logits."""
        return budget.trials or int(self.refits(budget) or self.method.trainings_per_trial > 1)

    def _due(self) -> Collection[tuple[int, float]]:
        return self.records.search.due(self._trial_count(self.budget))

    def _final_key(self, settings: Settings, index: int, budget: Budget) -> str:
        return self.records.final_key(settings, index, self.refits(budget))

    def _final(self, settings: Settings, index: int, budget: Budget) -> TrainedModel | None:
        return self.records.final(self._final_key(settings, index, budget), self.deploy and index == 0)

    def _missing_finals(self, budget: Budget) -> list[int]:
        best = self.best_settings(budget)
        return [
            index for index in range(budget.seeds) if best is None or not self._final(best, index, budget)
        ]

    def _untimed(self) -> list[TrainedModel]:
        return [final for final in self.finals() if self.timed and final.cost.latency_threads is None]

    def _trial_seconds(self, epochs: float, budget: Budget) -> float:
        dataset, speed = self.spec.dataset, self.method.speed
        size = FitSize(len(dataset.train), len(dataset.validation))
        one = (
            fit_seconds(self.spec.default.recipe, speed, epochs, size, epochs == budget.epochs)
            if speed
            else 0
        )
        return one * self.method.trainings_per_trial

    def _final_seconds(self, budget: Budget) -> float:
        dataset, speed = self.spec.dataset, self.method.speed
        taken_back = len(dataset.validation) * self.refits(budget)
        size = FitSize(
            len(dataset.train) + taken_back, len(dataset.validation) - taken_back, len(dataset.test)
        )
        return fit_seconds(self.spec.default.recipe, speed, budget.epochs, size, curve=True) if speed else 0

    def _seed(self, index: int) -> int:
        return int(np.random.SeedSequence([self.spec.seed, index]).generate_state(1)[0])
