"""Making an entry's jobs, with the files that they need."""

from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import cache
from benchmark.data.dataset import Progress, SplitName
from benchmark.folders import replacing
from benchmark.jobs.job import REVISION, Input, Job
from benchmark.planning.entry_spec import EntrySpec, Model
from benchmark.store.keys import key_of

FEATURE_FIELDS = {"size", "mean", "std", "tta"}
VIEW_FIELDS = {"policy", "albumentations", "probe"}


class JobMaker:
    def __init__(self, spec: EntrySpec, progress: Progress) -> None:
        self.spec, self.progress = spec, progress
        self._claim = lru_cache(cache.claim)
        self._pixels: dict[tuple[SplitName, int, float | None], Input] = {}

    def prepare(self, test: bool) -> None:
        """Decode now what the jobs will need, rather than while workers wait."""
        splits: list[SplitName] = ["train", "validation", "test"]
        for split in splits[: 2 + test]:
            self.pixels(self.spec.default, split)

    def measurement(self) -> Job:
        model = self.spec.default
        return self._job("measure", model, {"labels": self.labels, "train": self.pixels(model, "train")})

    def training(self, model: Model, final: bool, **more: Any) -> Job:
        """Only a final is given the test images."""
        splits: list[SplitName] = ["train", "validation", "test"] if final else ["train", "validation"]
        inputs: dict[str, Input] = {split: self.pixels(model, split) for split in splits}
        if model.recipe.probe:
            inputs = {role: made for role, (made, _) in self.features(model, test=final).items()}
        job = self._job("final" if final else "trial", model, {"labels": self.labels, **inputs})
        if model.recipe.probe and not final:
            job.inputs.pop("weights", None)
        return replace(job, **more)

    def features(self, model: Model, test: bool) -> dict[str, tuple[Input, Job]]:
        """For a probe, by role: each file of features, which may not exist yet, and the job that makes it."""
        recipe, spec = model.recipe, self.spec
        if not recipe.probe:
            return {}
        views = round(recipe.probe.views * len(spec.dataset.train))
        roles: dict[str, SplitName] = {"train": "train", "validation": "validation"}
        roles |= {"views": "train"} if views else {}
        roles |= {"test": "test"} if test else {}
        network = [spec.source, type(model.plugin).__name__, model.options, REVISION]
        network.append(model.weights.key if model.weights else repr(spec.task))
        found = {}
        for role, split in roles.items():
            pixels = self.pixels(model, split)
            fields = recipe.model_dump(include=FEATURE_FIELDS | (VIEW_FIELDS if role == "views" else set()))
            name = f"{key_of(network, fields, role, pixels.key)}.npy"
            job = self._job("features", model, {split: pixels})
            found[role] = (
                Input(name, self._claim("features", name)),
                replace(job, views=views * (role == "views")),
            )
        return found

    def pixels(self, model: Model, split: SplitName) -> Input:
        dataset = self.spec.dataset
        wanted = (split, model.recipe.stored_size(dataset.image_size), model.recipe.crop)
        if wanted not in self._pixels:
            path = dataset.pixels(*wanted, self.progress)
            self._pixels[wanted] = Input(path.name, path)
        return self._pixels[wanted]

    @cached_property
    def labels(self) -> Input:
        dataset = self.spec.dataset
        # A validation class that train lacks can only be wrong, wherever the class map puts it.
        validation = dataset.validation.labels.clip(max=len(dataset.classes))
        name = f"{key_of(dataset.train.fingerprint, dataset.validation.fingerprint, 'labels')}.npz"
        path = cache.claim("inputs", name)
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, train=dataset.train.labels, validation=validation)
        return Input(name, path)

    def _job(self, kind: Any, model: Model, inputs: dict[str, Input]) -> Job:
        spec = self.spec
        return Job(
            kind=kind,
            plugin=spec.plugin,
            plugin_source=spec.source,
            options=model.options,
            task=spec.task,
            recipe=model.recipe,
            inputs=inputs
            | spec.sources(model.recipe)
            | ({"weights": model.weights} if model.weights else {}),
        )


def save_features(path: Path, features: NDArray[np.float32]) -> None:
    cache.require_space(features.nbytes)
    with replacing(path) as partial, partial.open("wb") as file:
        np.save(file, features)
