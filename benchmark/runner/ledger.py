"""An entry's records: reading what is already there, and writing what comes back."""

import hashlib
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from benchmark.jobs.job import Job, JobResult
from benchmark.metrics.scores import likeliest, score
from benchmark.planning.entry_spec import EntrySpec, Model
from benchmark.search.halving import Halving
from benchmark.store.keys import key_of
from benchmark.store.records import (
    Budget,
    Data,
    Entry,
    Final,
    Preprocessing,
    Settings,
    Status,
    TestSet,
    Trial,
)
from benchmark.store.results import Arrays, Results
from benchmark.training.optim.schedule import Timeline

MISTAKES, MISTAKE_SIDE = 24, 112


class Ledger:
    def __init__(self, results: Results, spec: EntrySpec) -> None:
        self.results, self.spec, self.key = results, spec, spec.key
        recipe = spec.default.recipe
        steps = Timeline(recipe, len(spec.dataset.train)).steps
        self.halving = Halving(recipe.epochs, steps, spec.objective, spec.prune)
        self.trials = {trial.number: trial for trial in results.trials(self.key)}
        if not self.halving.winner(self.trials):
            # Where nothing has worked, the cause may lie outside the study and be gone by now.
            self.trials = {number: trial for number, trial in self.trials.items() if not trial.error}
        self.feature_seconds = 0.0
        self.parameters: int | None = None
        self._finals: dict[str, Final | None] = {}

    def open(self) -> None:
        self.results.write(self.results.study_folder(self.key) / "study.json", self.spec.study)

    def record_trial(self, trial: Trial) -> None:
        self.results.write(self.results.trial_path(self.key, trial.number), trial)
        self.trials[trial.number] = trial

    def final_key(self, settings: Settings, index: int) -> str:
        dataset = self.spec.dataset
        return key_of(self.key, settings, index, dataset.test.fingerprint, dataset.validation_carved)

    def final(self, settings: Settings, index: int) -> Final | None:
        """The stored final, if all of it is there."""
        key, results = self.final_key(settings, index), self.results
        if key not in self._finals:
            path = results.final_path(self.key, key)
            found = next(iter(results.readable(Final, [path] if path.exists() else [])), None)
            whole = found and results.is_whole(self.key, found, weights=index == 0)
            self._finals[key] = found if whole else None
        return self._finals[key]

    def record_final(
        self, settings: Settings, index: int, model: Model, job: Job, outcome: JobResult
    ) -> None:
        assert outcome.test is not None and outcome.training and outcome.train and outcome.cost  # noqa: PT018
        results, dataset, recipe = self.results, self.spec.dataset, model.recipe
        key, top = self.final_key(settings, index), likeliest(outcome.test)
        predictions = {
            "top": top.astype(np.min_scalar_type(top.max())),
            "probability": np.take_along_axis(outcome.test, top, 1),
        }
        results.write_arrays(self.key, key, "predictions", predictions)
        backbone = hashlib.sha256(outcome.backbone).hexdigest()[:16] if outcome.backbone else None
        stored_size = recipe.stored_size(dataset.image_size)
        if outcome.weights:
            results.write(results.attachment_path(self.key, key, "weights"), outcome.weights)
            results.write_arrays(
                self.key, key, "mistakes", self._mistakes(predictions, stored_size, recipe.crop)
            )
        if backbone and outcome.backbone:
            results.write(results.backbone_path(backbone), outcome.backbone)
        final = Final(
            key=key,
            seed_index=index,
            settings=settings,
            recipe=recipe.model_dump(mode="json"),
            options=model.options,
            preprocessing=Preprocessing(
                stored_size=stored_size,
                size=outcome.training.size,
                **recipe.model_dump(include={"crop", "mean", "std", "tta"}),
            ),
            train_images=len(dataset.train) + len(dataset.validation) * job.merge_validation,
            training=outcome.training,
            train=outcome.train,
            test=score(outcome.test, dataset.test.labels),
            cost=outcome.cost,
            versions=outcome.versions,
            backbone=backbone,
        )
        results.write(results.final_path(self.key, key), final)  # Last, as it marks the others as whole.
        self._finals[key] = final

    def best(self, budget: Budget) -> Settings | None:
        if not budget.trials:
            return self.spec.defaults
        winner = self.halving.winner(self.trials)
        return winner.settings if winner else None

    def finals(self, budget: Budget) -> list[Final]:
        """The winner's finals: those that the budget asks for, and any more that are stored."""
        settings, found, index = self.best(budget), [], 0
        while settings is not None and ((final := self.final(settings, index)) or index < budget.seeds):
            found += [final] if final else []
            index += 1
        return found

    def entry(self, budget: Budget, status: Status, error: str | None, command: str) -> Entry:
        spec, dataset = self.spec, self.spec.dataset
        trials = self.trials if budget.trials else {}
        winner, best, finals = self.halving.winner(trials), self.best(budget), self.finals(budget)
        first = trials.get(0)
        held_out = finals[0].training.validation if finals else None
        entry_id = self._id(best if finals else None, bool(budget.trials))
        earlier = self._stored(entry_id) or self._stored(self._id(None, bool(budget.trials)))
        trial_seconds = sum(run.seconds for trial in trials.values() for run in trial.trainings)
        return Entry(
            id=entry_id,
            dataset=spec.dataset_name,
            dataset_source=dataset.source,
            dataset_options=spec.dataset_options,
            model=spec.name,
            plugin=spec.plugin,
            track="pretrained" if spec.study.weights else "scratch",
            status="done" if status == "searched" and finals else status,
            error=error,
            updated=datetime.now(UTC),
            command=command,
            objective=spec.objective,
            budget=budget.model_copy(update={"seeds": max(budget.seeds, len(finals))}),
            data=Data(
                fingerprint=dataset.fingerprint,
                test_fingerprint=dataset.test.fingerprint,
                classes=dataset.classes,
                train_images=len(dataset.train),
                validation_images=len(dataset.validation),
                test_images=len(dataset.test),
                image_size=dataset.image_size,
            ),
            study=self.key,
            trials=self.halving.counts(trials.values()),
            feature_seconds=(
                features := max(self.feature_seconds, earlier.feature_seconds if earlier else 0)
            ),
            search_seconds=trial_seconds + features,
            best=best,
            best_trial=winner.number if winner else None,
            validation=winner.trainings[-1].validation if winner else held_out,
            default_validation=first.trainings[-1].validation if first and first.trainings else None,
            parameters=finals[0].cost.parameters
            if finals
            else self.parameters or (earlier and earlier.parameters),
            test_set=self._test_set if finals else None,
            finals=[final.key for final in finals],
        )

    def drop_placeholder(self, entry: Entry) -> None:
        """Remove the row that stood for this entry before its finals, unless that was a result itself."""
        earlier = self._stored(self._id(None, bool(entry.budget and entry.budget.trials)))
        if earlier and earlier.id != entry.id and earlier.status != "searched":
            self.results.entry_path(earlier.id).unlink()

    def _id(self, best: Settings | None, searched: bool) -> str:
        spec, dataset = self.spec, self.spec.dataset
        return key_of(self.key, dataset.source, spec.name, dataset.test.fingerprint, best, searched)[:10]

    def _stored(self, entry_id: str) -> Entry | None:
        path = self.results.entry_path(entry_id)
        return next(iter(self.results.readable(Entry, [path] if path.exists() else [])), None)

    @cached_property
    def _test_set(self) -> str:
        dataset, test = self.spec.dataset, self.spec.dataset.test
        fields: dict[str, Any] = {
            "labels": test.labels.tolist(),
            "groups": test.groups.tolist(),
            "names": test.names,
        }
        return self.results.write_test_set(
            TestSet(fingerprint=test.fingerprint, classes=dataset.all_classes, **fields)
        )

    def _mistakes(self, predictions: Arrays, size: int, crop: float | None) -> Arrays:
        from benchmark.data.decode import decode

        dataset = self.spec.dataset
        wrong = np.flatnonzero(predictions["top"][:, 0] != dataset.test.labels)
        index = wrong[np.argsort(-predictions["probability"][wrong, 0], kind="stable")[:MISTAKES]]
        pixels, side = np.load(dataset.pixels("test", size, crop), mmap_mode="r"), min(size, MISTAKE_SIDE)
        small = [decode(np.array(pixels[at]), side, None) for at in index]
        return {"index": index, "pixels": np.array(small, np.uint8).reshape(-1, side, side, 3)}
