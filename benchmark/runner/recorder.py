"""Making leaderboard rows from entries under way, and keeping the stored rows up to date."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from benchmark.metrics.thresholds import choose_thresholds
from benchmark.planning.entry_spec import EntrySpec, Problem
from benchmark.planning.planner import Failure
from benchmark.runner.entry_run import EntryRun
from benchmark.store.keys import key_of
from benchmark.store.records import Data, Decision, Entry, Settings, TrialCounts
from benchmark.store.results import Results, slot_of

DID_NOT_FIT = "It did not fit in the time, even shortened. Run the command again, or give it a longer --time."


def entry_row(run: EntryRun, repeat: str | None = None, publish: bool = True) -> Entry:
    """Return an entry's row as it stands. To `publish` it, the records that it refers to are written too."""
    spec, records, budget, results = run.spec, run.records, run.budget, run.context.results
    problem, dataset, finals, status, error = spec.problem, spec.dataset, run.finals(), run.status, run.error
    trials = list(records.search.trials.values()) if budget.trials else []
    best, first = run.best_trial(), records.search.trials.get(0) if budget.trials else None
    features = run.method.feature_seconds if not error else 0
    if publish:
        records.open()
    return Entry(
        id=entry_id(
            spec,
            run.best_settings() if finals else None,
            bool(budget.trials),
            run.refits(budget) and bool(finals),
        ),
        dataset=problem.name,
        dataset_source=dataset.source,
        dataset_options=problem.options,
        model=spec.name,
        plugin=spec.plugin,
        variant=spec.variant,
        track="pretrained" if spec.study.weights else "scratch",
        status="done" if status == "searched" and finals else status,
        error=DID_NOT_FIT if status == "skipped" else error and error.error,
        traceback=error and error.traceback,
        updated=datetime.now(UTC),
        command=run.context.command,
        repeat=repeat,
        objective=problem.objective,
        budget=budget.model_copy(update={"seeds": max(budget.seeds, len(finals))}),
        data=Data(
            fingerprint=dataset.fingerprint,
            test_fingerprint=dataset.test.fingerprint,
            classes=dataset.classes,
            train_images=len(dataset.train),
            validation_images=len(dataset.validation),
            test_images=len(dataset.test),
            image_size=dataset.image_size,
            multi_label=dataset.multi_label,
            splits=run.context.splits_key(dataset) if publish else None,
        ),
        study=records.key,
        trials=records.halving.counts(trials) if trials else TrialCounts(),
        feature_seconds=features,
        search_seconds=features + sum(training.seconds for trial in trials for training in trial.trainings),
        best=run.best_settings(),
        best_trial=best.number if best and budget.trials else None,
        validation=best.trainings[-1].validation
        if best
        else finals[0].training.validation
        if finals
        else None,
        default_validation=first.trainings[-1].validation if first and first.trainings else None,
        parameters=finals[0].cost.parameters if finals else records.parameters,
        test_set=results.write_test_set(records.test.record)
        if finals and publish and len(dataset.test)
        else None,
        finals=[final.key for final in finals],
        decision=decision_of(problem, results, records.key, finals[0].key) if finals else problem.decision,
        bounds=problem.bounds,
        screening=spec.screening,
    )


def entry_id(spec: EntrySpec, best: Settings | None, searched: bool, refit: bool) -> str:
    dataset, names = spec.dataset, (spec.name, spec.problem.options, spec.variant)
    return key_of(spec.key, dataset.source, names, dataset.test.fingerprint, best, searched, refit)[:10]


def decision_of(problem: Problem, results: Results, study: str, final: str) -> Decision | None:
    """Choose the thresholds of a final from its held-out logits."""
    if (wanted := problem.decision) is None:
        return None
    held_out = results.arrays(study, final, "held_out")
    thresholds = choose_thresholds(
        problem.target, held_out["logits"], held_out["labels"], wanted.recall, wanted.false_alarms
    )
    return wanted.model_copy(update={"thresholds": thresholds})


def failure_row(failure: Failure, command: str) -> Entry:
    return Entry(
        id=key_of(failure.dataset_source, failure.dataset_options, failure.model, failure.variant, "failed")[
            :10
        ],
        dataset=failure.dataset,
        dataset_source=failure.dataset_source,
        dataset_options=failure.dataset_options,
        model=failure.model,
        plugin=failure.plugin,
        variant=failure.variant or {},
        track="pretrained" if failure.pretrained else "scratch",
        status="failed",
        error=failure.cause,
        updated=datetime.now(UTC),
        command=command,
        objective="accuracy",
    )


class EntryRecorder:
    """Writes a command's rows. A row that has not changed is left as it is."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.written: dict[str, Entry] = {}
        """This command's latest row for each place on the board."""
        self._stored = {entry.id: entry for entry in results.entries()}
        self._current = {slot_of(entry): entry for entry in results.current_entries()}

    def write(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            slot, stored = slot_of(entry), self._stored.get(entry.id)
            self.written[slot] = entry
            if stored and stored.parameters and not entry.parameters:
                entry = entry.model_copy(update={"parameters": stored.parameters})
            current = self._current.get(slot)
            # A finished result stays on the board until the work that extends or replaces it has ended.
            is_pending = entry.status in ("unfinished", "skipped")
            if is_pending and (
                (stored and stored.status == "done") or (current and _extends(entry, current))
            ):
                continue
            if (
                current
                and entry.model_copy(update={"updated": current.updated, "command": current.command})
                == current
            ):
                continue
            self.results.write(self.results.entry_path(entry.id), entry)
            self._drop_placeholders(entry)
            self._stored[entry.id] = entry
            if not (is_pending and current and current.status == "done"):
                self._current[slot] = entry

    def current(self) -> Sequence[Entry]:
        """Return the rows that the board now shows in this command's places."""
        return [self._current[slot] for slot in self.written if slot in self._current]

    def _drop_placeholders(self, entry: Entry) -> None:
        """Remove the earlier rows in an entry's place that only said that work was under way."""
        for earlier in list(self._stored.values()):
            is_placeholder = earlier.status in ("unfinished", "skipped") and not earlier.finals
            is_replaced = entry.status != "done" or entry.study == earlier.study
            if (
                is_placeholder
                and is_replaced
                and earlier.id != entry.id
                and slot_of(earlier) == slot_of(entry)
            ):
                self.results.entry_path(self._stored.pop(earlier.id).id).unlink(missing_ok=True)


def _extends(entry: Entry, current: Entry) -> bool:
    return current.status == "done" and (current.study, current.data) == (entry.study, entry.data)
