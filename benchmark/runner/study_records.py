"""One study's trials and finals: reading those that are stored, and writing those that come back."""

from contextlib import suppress
from pathlib import Path

import safetensors.numpy

from benchmark.errors import StoreError
from benchmark.jobs.job import HeldOut, JobResult, Latency
from benchmark.metrics.calibration import fit_temperature
from benchmark.planning.entry_spec import EntrySpec
from benchmark.planning.model import Model
from benchmark.runner.predictions import ScoredImages, held_out_arrays
from benchmark.search.halving import Halving
from benchmark.search.state import SearchState
from benchmark.store.keys import key_of
from benchmark.store.records import Final, Preprocessing, Settings, TrainedModel, Trial
from benchmark.store.results import Results
from benchmark.training.optim.schedule import Timeline


class StudyRecords:
    """The stored state of one study on one dataset."""

    def __init__(self, results: Results, spec: EntrySpec) -> None:
        self.results, self.spec, self.key = results, spec, spec.key
        self.test = ScoredImages.of(spec.problem)
        recipe = spec.default.recipe
        steps = Timeline(recipe, len(spec.dataset.train)).steps
        self.halving = Halving(recipe.epochs, steps, spec.problem.objective, spec.study.prune)
        self.search = self._stored_search()
        self.parameters: int | None = None
        self._is_open = False
        self._finals: dict[str, TrainedModel | None] = {}

    def open(self) -> None:
        """Write the study's own record, if this command has not yet done so."""
        if not self._is_open:
            self.results.write(self.results.study_folder(self.key) / "study.json", self.spec.study)
            self._is_open = True

    def record_trial(self, trial: Trial, held_out: HeldOut | None = None) -> None:
        """Store a trial. Its held-out logits are kept only if finals may need them for calibration."""
        self.open()
        self.search.record(trial)
        if (
            held_out
            and self.halving.is_complete(trial)
            and (trial.number == 0 or trial is self.search.winner)
        ):
            arrays = held_out_arrays(self.spec.problem, held_out)
            content = safetensors.numpy.save({name: arrays[name].copy() for name in ("index", "logits")})
            self.results.write(self._outputs_path(trial.number), content)
        self.results.write(self.results.trial_path(self.key, trial.number), trial)

    def held_out(self, number: int) -> HeldOut:
        arrays = self.results.read_arrays(self._outputs_path(number))
        return HeldOut(arrays["index"], arrays["logits"])

    def final_key(self, settings: Settings, index: int, refit: bool) -> str:
        return key_of(self.key, settings, index, self.spec.dataset.test.fingerprint, refit)

    def final(self, key: str, with_weights: bool) -> TrainedModel | None:
        """Return the stored final, if all of it is there. With no test images, it has no test scores."""
        if key not in self._finals:
            path, kind = (
                self.results.final_path(self.key, key),
                Final if len(self.test.split) else TrainedModel,
            )
            found = next(iter(self.results.readable(kind, [path] if path.exists() else [])), None)
            self._finals[key] = (
                found if found and self.results.is_whole(self.key, found, with_weights) else None
            )
        return self._finals[key]

    def record_final(
        self,
        key: str,
        index: int,
        settings: Settings,
        model: Model,
        images: int,
        result: JobResult,
        held_out: HeldOut,
    ) -> None:
        """Store a final that trained on so many `images`, calibrated on `held_out`."""
        assert result.test is not None and result.training and result.train and result.cost  # noqa: PT018
        results, problem = self.results, self.spec.problem
        self.open()
        labels = problem.dataset.labels[held_out.indices]
        temperature = fit_temperature(problem.search_target, held_out.logits, labels)
        if index == 0:
            results.write_arrays(self.key, key, "held_out", held_out_arrays(problem, held_out, temperature))
        if result.weights:
            results.write(results.attachment_path(self.key, key, "weights"), result.weights)
        if result.embeddings:
            groups = problem.dataset.groups[result.embeddings.indices]
            results.write_arrays(
                self.key, key, "embeddings", {"train": result.embeddings.values, "groups": groups}
            )
        for backbone, content in result.backbones.items():
            results.write(results.backbone_path(backbone), content)
        backbones = [
            each.spec.backbone_key for each in model.backbones if model.recipe.probe and result.weights
        ]
        record = TrainedModel(
            key=key,
            seed_index=index,
            settings=settings,
            recipe=model.recipe.model_dump(mode="json"),
            options=model.options,
            preprocessing=Preprocessing(
                stored_size=model.stored_size,
                size=result.training.size,
                pixel_format=problem.dataset.pixel_format,
                **model.recipe.model_dump(include={"crop", "mean", "std", "tta"}),
            ),
            train_images=images,
            training=result.training,
            train=result.train,
            cost=result.cost,
            versions=result.versions,
            backbone=next(iter(backbones), None),
            joined_backbones=backbones[1:],
            temperature=temperature,
        )
        if len(self.test.split):
            record = self.test.write_final(results, self.key, record, result.test / temperature)
        else:
            results.write(results.final_path(self.key, key), record)
        self._finals[key] = record

    def record_latency(self, final: TrainedModel, latency: Latency) -> None:
        timing = {
            "latency_ms": latency.milliseconds,
            "latency_threads": latency.threads,
            "latency_runtime": latency.runtime,
        }
        timed = self._finals[final.key] = final.model_copy(
            update={"cost": final.cost.model_copy(update=timing)}
        )
        self.results.write(self.results.final_path(self.key, final.key), timed)

    def _outputs_path(self, number: int) -> Path:
        return self.results.study_folder(self.key) / "outputs" / f"{number:05}.safetensors"

    def _stored_search(self) -> SearchState:
        """Read the trials. One that finals depend on is trained again if its held-out logits are lost."""
        trials = {trial.number: trial for trial in self.results.trials(self.key)}
        while lost := [
            trial
            for trial in (trials.get(0), self.halving.winner(trials))
            if trial and self.halving.is_complete(trial) and not self._has_outputs(trial.number)
        ]:
            trials |= {
                each.number: each.model_copy(update={"trainings": each.trainings[:-1]}) for each in lost
            }
        return SearchState(self.spec.study, self.halving, trials.values())

    def _has_outputs(self, number: int) -> bool:
        with suppress(StoreError):
            return bool(self.held_out(number))
        return False
