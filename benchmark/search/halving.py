"""Successive halving on short but complete schedules. What comes next follows from the records alone.

Cutting a long schedule short would favour low rates and little regularisation, which look best early.
So a candidate trains for a fraction of the length with its whole schedule squeezed to fit, and the best
are trained again for longer. Trial 0 is the model's own recipe, and goes straight to full length.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from benchmark.store.records import Objective, Training, Trial, TrialCounts

RUNGS = ((0.1, 1 / 6), (0.3, 1 / 3))
"""For each short rung: its share of the full length, and the share of its trials that go on."""
LEAST_STEPS = 16
"""A rung whose trainings would have fewer steps than this says too little, and is skipped."""
FAILURES_TO_GIVE_UP, DIVERGENCES_TO_GIVE_UP = 3, 8

Trials = Mapping[int, Trial]


@dataclass(frozen=True)
class Halving:
    """The rules by which a search promotes trials to longer trainings."""

    epochs: float
    steps: int
    """The number of steps in a full training."""
    objective: Objective
    prune: bool

    def ladder(self, count: int) -> list[tuple[float, int]]:
        """Return each length in epochs, and how many of `count` trials besides trial 0 train at it."""
        rungs, entrants = [], max(count - 1, 0)
        for share, promoted in RUNGS if self.prune else ():
            if entrants > 1 and share * self.steps >= LEAST_STEPS:
                rungs.append((round(self.epochs * share, 6), entrants))
            entrants = max(1, round(entrants * promoted)) if rungs else entrants
        return [*rungs, (self.epochs, entrants)]

    def due(self, trials: Trials, count: int) -> Iterator[tuple[int, float]]:
        """Yield the trial number and epochs of each training that can start now or is under way."""
        if count and self.awaits(trials.get(0), self.epochs):
            yield 0, self.epochs
        survivors: list[int] = list(range(1, count))
        ladder = self.ladder(count)
        for rung, (epochs, _) in enumerate(ladder):
            waiting = [number for number in survivors if self.awaits(trials.get(number), epochs)]
            yield from ((number, epochs) for number in waiting)
            if waiting or epochs == self.epochs:
                return
            ranked = {n: run for n in survivors if (run := _training(trials[n], epochs))}
            survivors = sorted(ranked, key=lambda n: self.objective_value(ranked[n]), reverse=True)[
                : ladder[rung + 1][1]
            ]

    def outstanding(self, due: Collection[tuple[int, float]], count: int) -> list[tuple[float, int]]:
        """Return how many trainings of each length are still to come, given those that are `due` now."""
        first, now = int((0, self.epochs) in due), next((epochs for number, epochs in due if number), None)
        if now is None:
            return [(self.epochs, first)]
        later = [(epochs, entrants) for epochs, entrants in self.ladder(count) if epochs > now]
        return [(self.epochs, first), (now, len(due) - first), *later]

    def objective_value(self, training: Training) -> tuple[float, float]:
        assert training.validation
        return getattr(training.validation, self.objective), -training.validation.log_loss

    def is_complete(self, trial: Trial) -> bool:
        return trial_state(trial, self.epochs) == "complete"

    def winner(self, trials: Trials) -> Trial | None:
        complete = [trials[number] for number in sorted(trials) if self.is_complete(trials[number])]
        return max(complete, key=lambda trial: self.objective_value(trial.trainings[-1]), default=None)

    def counts(self, trials: Collection[Trial]) -> TrialCounts:
        states = Counter(trial_state(trial, self.epochs) for trial in trials)
        return TrialCounts(complete=states["complete"], pruned=states["pruned"], failed=states["failed"])

    @staticmethod
    def awaits(trial: Trial | None, epochs: float) -> bool:
        return trial is None or not (trial.error or any(run.epochs >= epochs for run in trial.trainings))


def trial_state(trial: Trial, epochs: float) -> Literal["waiting", "failed", "pruned", "complete"]:
    """Return how far a trial has come in a study whose full length is `epochs`."""
    if trial.error:
        return "failed"
    return "complete" if _training(trial, epochs) else "pruned" if trial.trainings else "waiting"


def is_hopeless(trials: Collection[Trial]) -> bool:
    """Return whether so many trials have failed, with no success, that more are unlikely to help."""
    if any(trial.trainings for trial in trials):
        return False
    diverged = sum(trial.diverged for trial in trials)
    failed = sum(bool(trial.error) for trial in trials) - diverged
    return failed >= FAILURES_TO_GIVE_UP or diverged >= DIVERGENCES_TO_GIVE_UP


def _training(trial: Trial, epochs: float) -> Training | None:
    return next((run for run in trial.trainings if run.epochs == epochs), None)
