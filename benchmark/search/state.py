"""A search in progress. No step of it goes through all the trials, so a long search stays linear in time."""

from collections.abc import Collection, Iterable

from benchmark.search.halving import Halving
from benchmark.store.keys import key_of
from benchmark.store.records import Settings, Study, Trial

REMEMBERED_TRIALS = 50
"""In a long search, Optuna is shown at least this many of the best trials and this many of the latest."""


class SearchState:
    """The trials of one study, the best of them, and the trainings that are due next."""

    def __init__(self, study: Study, halving: Halving, stored: Iterable[Trial]) -> None:
        self.study, self.halving = study, halving
        self.trials: dict[int, Trial] = {}
        self.winner: Trial | None = None
        self.begun = 0
        """One more than the highest trial number."""
        self._due: dict[int, dict[tuple[int, float], None]] = {}
        self._tried: set[str] = set()
        self._remembered: list[int] = []
        stored = list(stored)
        # Where nothing has worked, the cause may lie outside the study and be gone by now.
        nothing_worked = not any(map(halving.is_complete, stored))
        for trial in stored:
            if trial.transient or (trial.error and nothing_worked):
                trial = Trial(number=trial.number, settings=trial.settings, trainings=trial.trainings)
            self.record(trial)

    def due(self, count: int) -> Collection[tuple[int, float]]:
        """Return the trial number and epochs of each training that a search of `count` trials needs now."""
        if count not in self._due:
            self._due[count] = dict.fromkeys(self.halving.due(self.trials, count))
        return self._due[count]

    def record(self, trial: Trial) -> None:
        if trial.number not in self.trials:
            self._tried.add(key_of(trial.settings))
            self._remembered.append(trial.number)
        self.trials[trial.number], self.begun = trial, max(self.begun, trial.number + 1)
        self.winner = self.halving.winner({t.number: t for t in (self.winner, trial) if t})
        for count, due in list(self._due.items()):
            for epochs, _ in self.halving.ladder(count):
                if not self.halving.awaits(trial, epochs):
                    due.pop((trial.number, epochs), None)
            if not any(number for number, _ in due):  # The next length may begin.
                del self._due[count]

    def trial(self, number: int, defaults: Settings) -> Trial | None:
        """Return a trial, choosing its settings if it is new. `None` means that all have been tried."""
        if number not in self.trials:
            settings = self._suggest(number) if number else defaults
            if settings is None:
                return None
            self.record(Trial(number=number, settings=settings))
        return self.trials[number]

    def _suggest(self, number: int) -> Settings | None:
        from benchmark.search.studies import suggest_settings  # Importing Optuna is slow.

        if len(self._remembered) > 3 * REMEMBERED_TRIALS:
            older, latest = self._remembered[:-REMEMBERED_TRIALS], self._remembered[-REMEMBERED_TRIALS:]
            self._remembered = sorted(older, key=self._standing)[-REMEMBERED_TRIALS:] + latest
        return suggest_settings(
            self.study, map(self.trials.__getitem__, self._remembered), number, self._tried
        )

    def _standing(self, number: int) -> tuple[float, ...]:
        trainings = self.trials[number].trainings
        return (trainings[-1].epochs, *self.halving.objective_value(trainings[-1])) if trainings else ()
