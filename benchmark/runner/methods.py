"""The ways to fit a model, as the driver sees them: which jobs each one takes, and how long."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from benchmark import cache
from benchmark.data.splits.split import assign_folds
from benchmark.errors import DataError
from benchmark.jobs.job import Job, JobResult, Speed, make_job
from benchmark.jobs.work import (
    ExportOnnx,
    FitHead,
    FitNetwork,
    Indices,
    Input,
    Measure,
    TimeModel,
    Train,
)
from benchmark.planning.entry_spec import Problem
from benchmark.planning.features import Role
from benchmark.planning.model import Model
from benchmark.runner.interfaces import RunContext
from benchmark.store.keys import key_of

HEAD_STEP_SECONDS, HEAD_VALUE_SECONDS, HEAD_PRODUCT_SECONDS = 6e-4, 2e-9, 8e-11
"""A head's step has a fixed cost, a cost for each feature that it reads, and one for each class as well."""


class FitMethod(ABC):
    """Makes the work for one way of fitting a model. `model` is the entry's own recipe."""

    timing_seconds = 1.5
    """About how long it takes to export the model and to time it."""

    def __init__(self, problem: Problem, model: Model, context: RunContext) -> None:
        self.problem, self.model, self.context = problem, model, context
        self.features = context.features(problem)

    @property
    @abstractmethod
    def speed(self) -> Speed | None:
        """How fast the model trains, once that is known."""

    @abstractmethod
    def measurements(self) -> list[Job]:
        """Return the jobs that have yet to be done before the speed is known."""

    @abstractmethod
    def work(self, model: Model, **fit: Any) -> tuple[Train, list[Job]]:
        """Return a `Train` with these fields, and the jobs that it needs first."""

    def measured(self, result: JobResult) -> None:  # noqa: B027
        """Take in the result of a `Measure` job."""

    def preparation(self, test: bool) -> list[Job]:
        """Return the outstanding jobs that any budget needs, with those for the test images if asked."""
        return []

    @property
    def trainings_per_trial(self) -> int:
        return 1

    @property
    def feature_seconds(self) -> float:
        """What the features of the training images cost, whenever they were extracted."""
        return 0

    def fit_fields(self, refit: bool = False) -> dict[str, Any]:
        """Return the fields of any `Train`. With `refit`, the validation images are trained on too."""
        problem, dataset = self.problem, self.problem.dataset
        train, validation = (problem.labelled(split.indices) for split in (dataset.train, dataset.validation))
        return {
            "target": problem.search_target,
            "train": train + validation if refit else train,
            "validation": None if refit else validation,
        }


class NetworkMethod(FitMethod):
    """Training the whole network on images."""

    _speed: Speed | None = None
    _is_measured = False

    @property
    def speed(self) -> Speed | None:
        return self._speed

    def measurements(self) -> list[Job]:
        if self._is_measured:
            return []
        work, allocation = (
            Measure(self.work(self.model, **self.fit_fields())[0]),
            self.context.allocation,
        )
        key = key_of("measure", id(self))
        # A measurement stands for one worker among others, and two on one GPU would spoil each other.
        return [make_job(key, work, "measurement", threads=allocation.cpus, exclusive=allocation.gpus > 0)]

    def measured(self, result: JobResult) -> None:
        self._speed, self._is_measured = result.speed, True

    def work(self, model: Model, **fit: Any) -> tuple[Train, list[Job]]:
        return FitNetwork(model=model.spec, pixels=self.features.pixels(model), **fit), []


class HeadMethod(FitMethod):
    """Training a linear head on the cached features of frozen backbones."""

    @property
    def timing_seconds(self) -> float:  # type: ignore[override]
        return 1.0 + 2.5 * len(self.model.backbones)

    @property
    def speed(self) -> Speed | None:
        """A head is too cheap to be worth measuring, so this follows from the width of its features."""
        infos = [self.features.info(self.features.jobs(model, "train")[0]) for model in self.model.backbones]
        if not all(infos):
            return None
        width = sum(sum(info.widths) for info in infos if info)
        image = width * (HEAD_VALUE_SECONDS + self.model.task.classes * HEAD_PRODUCT_SECONDS)
        batch = min(self.model.recipe.batch_size, self.model.task.train_images)
        return Speed(setup=0.02, step=HEAD_STEP_SECONDS + batch * image, score=image / 2, test=image)

    def measurements(self) -> list[Job]:
        """Each backbone's first chunk of features shows its speed, and is needed anyway."""
        firsts = [self.features.jobs(model, "train")[0] for model in self.model.backbones]
        return [job for job in firsts if not self.features.info(job)]

    def preparation(self, test: bool) -> list[Job]:
        found = []
        for model in self.model.backbones:
            rates = self.features.seconds_per_image(model) or (0, 0)
            found += [
                replace(job, seconds=self.features.seconds_of(job, rates) / self.context.worker_speed)
                for job in self.features.files(model, _roles(test))[1]
                if not self.features.info(job)
            ]
        return found

    def work(self, model: Model, **fit: Any) -> tuple[Train, list[Job]]:
        is_final, backbones, needs = fit.get("test") is not None, [], []
        for backbone in model.backbones:
            files, jobs = self.features.files(backbone, _roles(is_final))
            is_stored = self.context.results.has_backbone(backbone.spec.backbone_key)
            backbones.append(replace(files, send_weights=bool(fit.get("deploy")) and not is_stored))
            needs += jobs
        return FitHead(
            model=model.spec, backbones=tuple(backbones), folds=None if is_final else self._folds, **fit
        ), needs

    @property
    def trainings_per_trial(self) -> int:
        return 1 if self._folds is None else 2 + int(self._folds.max())

    @property
    def feature_seconds(self) -> float:
        jobs = [job for model in self.model.backbones for job in self.features.files(model, _roles(False))[1]]
        return sum(info.seconds for job in jobs if (info := self.features.info(job)))

    @cached_property
    def _folds(self) -> Indices | None:
        """The validation images count as one fold, and the training images are divided into the others."""
        probe, train = self.model.recipe.probe, self.problem.dataset.train
        if not (probe and probe.folds):
            return None
        # Inside a cross-validation, only the short training of a head that starts from ridge is nested.
        if self.problem.is_fold and len(self.problem.dataset.test) and not probe.ridge:
            return None
        try:
            return assign_folds(train.labels, train.groups, max(2, probe.folds - 1))
        except DataError:  # There are too few independent images.
            return None


def method_for(problem: Problem, model: Model, context: RunContext) -> FitMethod:
    return (HeadMethod if model.recipe.probe else NetworkMethod)(problem, model, context)


def latency_job(model: Model, context: RunContext) -> Job:
    """Return the job that times a model alone on one thread, as ONNX if that can run on its device."""
    export = ExportOnnx(models=tuple(each.spec for each in model.backbones), side=model.stored_size)
    shape = [
        (each.network_key, each.recipe.size, each.recipe.tta, bool(each.recipe.probe))
        for each in model.backbones
    ]
    key, needs, onnx = key_of("latency", shape, export.side, model.task.classes), [], None
    if not context.allocation.gpus and find_spec("onnx") and find_spec("onnxruntime"):
        onnx = Input(f"{key}.onnx", cache.claim("inputs", f"{key}.onnx"))
        needs = [make_job(onnx.key, export, "export for timing", output=onnx)]
    work = TimeModel(export=export, onnx=onnx)
    return make_job(key, work, "latency", needs=tuple(needs), exclusive=True, threads=1)


def _roles(test: bool) -> list[Role]:
    return ["train", "views", "test"] if test else ["train", "views"]
