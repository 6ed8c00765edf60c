"""Reading and writing a results folder. Everything in it is JSON or safetensors."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from benchmark.errors import StoreError
from benchmark.folders import replacing
from benchmark.store.keys import key_of
from benchmark.store.records import (
    FORMAT,
    Entry,
    Final,
    Record,
    Screening,
    Study,
    TestSet,
    TrainedModel,
    Trial,
)

Arrays = dict[str, NDArray[Any]]
Attachment = Literal["predictions", "weights", "mistakes", "held_out", "embeddings"]
"""The safetensors files beside a final.

predictions: `top` (images × up to 5 indexes into the entry's classes, likeliest first) and `probability`.
    Since format 2 also `logits` (images × classes), unless there are too many. All are calibrated.
held_out (first seed only): calibrated `logits` for training or validation images, from models that did not
    train on them, with their `labels`, `groups`, and `index` into the record of each image's split.
embeddings (first seed only): `train`, the last layer's inputs for a sample of the training images.
mistakes (first seed only): `index` into the test set, most confident first, and `pixels` (n × h × w × 3).
weights (first seed only): the network's state, or a probe's head.
"""


@dataclass
class Results:
    """One results folder."""

    root: Path
    damaged: dict[Path, str] = field(default_factory=dict)
    """Files that a listing passed over, each with a message for the user."""
    writing: bool = False

    def entry_path(self, entry_id: str) -> Path:
        return self.root / "entries" / f"{entry_id}.json"

    def study_folder(self, study: str) -> Path:
        return self.root / "studies" / study

    def trial_path(self, study: str, number: int) -> Path:
        return self.study_folder(study) / "trials" / f"{number:05}.json"

    def final_path(self, study: str, key: str) -> Path:
        return self.study_folder(study) / "finals" / f"{key}.json"

    def attachment_path(self, study: str, key: str, kind: Attachment) -> Path:
        return self.study_folder(study) / "finals" / f"{key}.{kind}.safetensors"

    def snapshot_path(self, study: str, job: str) -> Path:
        return self.study_folder(study) / "snapshots" / f"{job}.safetensors"

    def backbone_path(self, key: str) -> Path:
        return self.root / "backbones" / f"{key}.safetensors"

    def plan_path(self, key: str) -> Path:
        return self.root / "plans" / f"{key}.json"

    def entries(self) -> list[Entry]:
        """Every readable entry, oldest first."""
        found = self.readable(Entry, self.root.glob("entries/*.json"))
        return sorted(found, key=lambda entry: entry.updated)

    def current_entries(self) -> list[Entry]:
        """The newest entry for each dataset, model name and variant.

        An entry with a trained model stays current until its successor has one too.
        """
        current: dict[str, Entry] = {}
        for entry in self.entries():
            before = current.get(name := slot_of(entry))
            if not (before and before.status == "done" and entry.status in ("unfinished", "skipped")):
                current[name] = entry
        return list(current.values())

    def study(self, study: str) -> Study:
        return self.read(Study, self.study_folder(study) / "study.json")

    def trials(self, study: str) -> list[Trial]:
        return self.readable(Trial, sorted(self.study_folder(study).glob("trials/*.json")))

    def final(self, study: str, key: str) -> Final:
        return self.read(Final, self.final_path(study, key))

    def test_set(self, key: str) -> TestSet:
        return self.read(TestSet, self.root / "tests" / f"{key}.json")

    def screening_path(self, key: str) -> Path:
        return self.root / "screenings" / f"{key}.json"

    def screening(self, key: str) -> Screening:
        return self.read(Screening, self.screening_path(key))

    def arrays(self, study: str, key: str, kind: Attachment) -> Arrays:
        return self.read_arrays(self.attachment_path(study, key, kind))

    def read_arrays(self, path: Path) -> Arrays:
        with _reading(path):
            return safetensors.numpy.load(path.read_bytes())

    def is_whole(self, study: str, model: TrainedModel, weights: bool) -> bool:
        """Return whether the files beside a final can be read, and its weights if they are asked for."""
        kinds: dict[Attachment, bool] = {
            "predictions": isinstance(model, Final),
            "held_out": model.seed_index == 0,
            "weights": weights,
        }
        paths = [
            self.attachment_path(study, model.key, kind) for kind, is_needed in kinds.items() if is_needed
        ]
        paths += [
            self.backbone_path(key) for key in (model.backbone, *model.joined_backbones) if key and weights
        ]
        for path in paths:
            if problem := _problem_with(path):
                self.damaged[path] = problem
                return False
        return True

    def has_backbone(self, key: str) -> bool:
        return not _problem_with(self.backbone_path(key))

    def read[R: Record](self, kind: type[R], path: Path) -> R:
        with _reading(path):
            text = path.read_bytes()
            try:
                record = kind.model_validate_json(text)
            except ValidationError:
                _check_format(path, json.loads(text))
                raise
        _check_format(path, {"format": record.format})
        return record

    def readable[R: Record](self, kind: type[R], paths: Iterable[Path]) -> list[R]:
        """Return the records at `paths`. Any that cannot be read are noted in `damaged` and left out."""
        records = []
        for path in paths:
            try:
                records.append(self.read(kind, path))
            except StoreError as error:
                if self.writing and isinstance(error, NewerFormatError):
                    raise  # Or the work would be done again, over the record.
                self.damaged[path] = str(error)
        return records

    def write(self, path: Path, content: Record | bytes) -> None:
        data = content if isinstance(content, bytes) else content.model_dump_json().encode() + b"\n"
        with _writing(path), replacing(path) as partial:
            partial.write_bytes(data)

    def write_arrays(self, study: str, key: str, kind: Attachment, arrays: Arrays) -> None:
        packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        self.write(self.attachment_path(study, key, kind), safetensors.numpy.save(packed))

    def write_test_set(self, test_set: TestSet) -> str:
        key = key_of(test_set.model_dump())
        self.write(self.root / "tests" / f"{key}.json", test_set)
        return key

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock when its process ends, however it ends."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.root / ".lock", timeout=0)
        with _writing(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise StoreError(
                    f"Another bench command is writing to {self.root}. Wait for it, or give this one its "
                    "own --results folder: `bench leaderboard` can merge the two."
                ) from None
        try:
            for folder in ("entries", "studies", "tests", "backbones", "plans", "screenings", "splits"):
                for partial in (self.root / folder).rglob(".*.partial"):
                    partial.unlink()
            self.writing = True
            yield
        finally:
            self.writing = False
            lock.release()


def slot_of(entry: Entry) -> str:
    """Return a key that is the same for two entries if the newer one replaces the older on the board."""
    return key_of(entry.dataset_source, entry.dataset_options, entry.model, entry.variant)


class NewerFormatError(StoreError):
    """A record that only a later release can read."""


def _problem_with(arrays: Path) -> str | None:
    try:
        with _reading(arrays), safe_open(arrays, "numpy"):
            return None
    except StoreError as error:
        return str(error)


def _check_format(path: Path, content: Any) -> None:
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise NewerFormatError(
            f"{path} has format {version}, and this bench reads up to {FORMAT}: upgrade bench."
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError, SafetensorError:
        raise StoreError(f"{path} is damaged. Running its command again restores it.") from None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}. What was written before is whole."
        ) from None
