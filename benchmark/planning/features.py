"""Planning the jobs that extract a backbone's features.

Images are taken in chunks. Workers can then share a backbone, an interrupted extraction goes on where it
stopped, and a screening that needs only the first few chunks wastes none of them.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from benchmark import cache
from benchmark.data.dataset import Dataset, Progress
from benchmark.jobs.feature_files import ChunkInfo, read_info
from benchmark.jobs.job import Job, make_job
from benchmark.jobs.work import BackboneFeatures, Extract, Indices, Input
from benchmark.planning.model import Model
from benchmark.store.keys import key_of

Role = Literal["train", "views", "test"]

FEATURE_FIELDS = {"size", "mean", "std", "tta"}
VIEW_FIELDS = {"policy", "albumentations"}
CHUNK_SIZES = ((256, 64), (2048, 256))
"""Up to each position, the number of images in a chunk."""
LARGEST_CHUNK = 1024
FLOAT32_SLOWDOWN = 1.8
"""About how much longer the test images take, where the others are run in 16 bits."""


class FeaturePlan:
    """The files of features for one dataset, and the jobs that make them.

    With `all_images`, the features of the test images are extracted like the rest. The folds of a
    cross-validation then share every file.
    """

    def __init__(self, dataset: Dataset, progress: Progress, all_images: bool = False) -> None:
        self.dataset, self.progress, self.all_images = dataset, progress, all_images
        self._pixels: dict[tuple[int, float | None], Input] = {}
        self._jobs: dict[str, list[Job]] = {}
        self._infos: dict[str, ChunkInfo] = {}

    @cached_property
    def rows(self) -> Indices:
        """The images that may be trained on. They are sorted by hash, so any prefix is a random sample."""
        data = self.dataset
        return (
            np.arange(len(data))
            if self.all_images
            else np.union1d(data.train.indices, data.validation.indices)
        )

    def pixels(self, model: Model) -> Input:
        """Return the array of pixels that the model reads, decoding the images if need be."""
        if (wanted := (model.stored_size, model.recipe.crop)) not in self._pixels:
            path = self.dataset.prepared(*wanted, self.progress)
            self._pixels[wanted] = Input(path.name, path)
        return self._pixels[wanted]

    def has_pixels(self, model: Model) -> bool:
        """Return whether asking for the model's jobs would decode nothing."""
        return (model.stored_size, model.recipe.crop) in self._pixels

    def jobs(self, model: Model, role: Role, first: int | None = None) -> list[Job]:
        """Return the jobs for one role of one backbone, or only those that cover its `first` images."""
        assert model.recipe.probe
        role = "train" if self.all_images and role == "test" else role
        views = round(model.recipe.probe.views * len(self.rows)) if role == "views" else 0
        fields = model.recipe.model_dump(
            mode="json", include=FEATURE_FIELDS | (VIEW_FIELDS if views else set())
        )
        key = key_of(model.network_key, fields, role, self.pixels(model).key)
        if (name := f"{key} {views}") not in self._jobs:
            rows = {
                "train": self.rows,
                "views": np.resize(self.rows, views),
                "test": self.dataset.test.indices,
            }
            self._jobs[name] = [
                self._job(model, role, key, start, part) for start, part in _chunks(rows[role], role)
            ]
        if first is None:
            return self._jobs[name]
        return self._jobs[name][: sum(1 for _ in _chunks(self.rows[:first], role))]

    def files(
        self, model: Model, roles: Sequence[Role], first: int | None = None
    ) -> tuple[BackboneFeatures, list[Job]]:
        """Return a backbone's files for `roles`, and the jobs that make them."""
        jobs = {role: self.jobs(model, role, first) for role in roles}
        outputs = {role: tuple(job.output for job in own if job.output) for role, own in jobs.items()}
        files = BackboneFeatures(
            model=model.spec,
            train=outputs["train"],
            views=outputs.get("views", ()),
            test=outputs.get("test", ()),
        )
        return files, list({job.key: job for own in jobs.values() for job in own}.values())

    def info(self, job: Job) -> ChunkInfo | None:
        """Return what a job's file says of itself, or `None` if the file has not been made."""
        assert job.output
        if job.key not in self._infos and job.output.path.exists():
            self._infos[job.key] = read_info(job.output.path)
        return self._infos.get(job.key)

    def seconds_per_image(self, model: Model) -> tuple[float, float] | None:
        """Return one core's time for a training image and for a test image, judged by the chunks so far."""
        infos = [info for job in self.jobs(model, "train") if (info := self.info(job))]
        if not infos:
            return None
        seconds = sum(info.seconds for info in infos) / sum(len(info.rows) for info in infos)
        return seconds, seconds * (FLOAT32_SLOWDOWN if infos[0].reduced_precision else 1)

    def seconds_of(self, job: Job, rates: tuple[float, float]) -> float:
        """Return one core's time for a job that is still to be done, and 0 for one that is done."""
        assert isinstance(job.work, Extract)
        return 0 if self.info(job) else len(job.work.rows) * rates[job.work.exact]

    def _job(self, model: Model, role: Role, key: str, start: int, rows: Indices) -> Job:
        seed = start if role == "views" else None
        name = f"{key_of(key, rows.tolist(), seed)}.safetensors"
        work = Extract(
            model=model.spec, pixels=self.pixels(model), rows=rows, exact=role == "test", view_seed=seed
        )
        return make_job(name, work, f"{role} features", output=Input(name, cache.claim("features", name)))


def _chunks(rows: Indices, role: Role) -> Iterator[tuple[int, Indices]]:
    start = 0
    while start < len(rows):
        place = (
            start if role == "train" else max(start, CHUNK_SIZES[0][0])
        )  # Only a screening needs small ones.
        size = next((size for end, size in CHUNK_SIZES if place < end), LARGEST_CHUNK)
        yield start, rows[start : start + size]
        start += size
