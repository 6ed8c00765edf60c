"""What the scheduler asks of the runs that it carries out, and what those runs share."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from benchmark.data.dataset import Dataset
from benchmark.data.history import save_splits
from benchmark.execution.allocation import Allocation
from benchmark.jobs.job import Job, JobResult, Latency
from benchmark.observer import Observer
from benchmark.planning.entry_spec import EntrySpec, Problem
from benchmark.planning.features import FeaturePlan
from benchmark.runner.deadline import Deadline
from benchmark.runner.study_records import StudyRecords
from benchmark.store.records import Entry
from benchmark.store.results import Results

PARALLEL_EFFICIENCY = 0.8
"""A worker with n cores is taken to be n to this power times as fast as one core."""


class JobSource(ABC):
    """Something that needs jobs done: an entry's search and finals, or a screening."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def problem(self) -> Problem: ...

    @abstractmethod
    def prepare(self) -> None:
        """Decode the images that the first jobs will read."""

    @abstractmethod
    def jobs(self, busy: Container[str]) -> Iterator[Job]:
        """Yield the jobs that are wanted now, the most urgent first, except those whose key is `busy`."""

    @abstractmethod
    def finish(self, job: Job, result: JobResult) -> None:
        """Take in a job's result. If a job that it needs has failed, this is that failure."""

    @abstractmethod
    def has_abandoned(self, job: Job) -> bool:
        """Whether nothing will use the result of a job that is running, so that it should be stopped."""

    def before_snapshot(self, job: Job) -> None:  # noqa: B027
        """Record whatever a later run needs in order to resume `job` from its snapshot."""


class Run(ABC):
    """The work that leads to one or more rows of the leaderboard."""

    @abstractmethod
    def sources(self) -> Sequence[JobSource]:
        """Return the parts that need jobs now, moving on to the next stage if one has ended."""

    @abstractmethod
    def rows(self) -> list[Entry]:
        """Return the rows as they stand."""


@dataclass
class RunContext:
    """What all the runs of one command share."""

    results: Results
    observer: Observer
    allocation: Allocation
    deadline: Deadline
    command: str = ""
    latencies: dict[str, Latency] = field(default_factory=dict)
    """The timings so far, by the key of their job."""
    _studies: dict[tuple[str, str], StudyRecords] = field(default_factory=dict)
    _splits: dict[Dataset, str] = field(default_factory=dict)
    _features: dict[int, FeaturePlan] = field(default_factory=dict)

    @property
    def worker_speed(self) -> float:
        """How many seconds of one core, or of one GPU, a worker gets through in a second."""
        return 1.0 if self.allocation.gpus else float(self.allocation.cpus**PARALLEL_EFFICIENCY)

    def records(self, spec: EntrySpec) -> StudyRecords:
        """Return a study's records. Entries with the same study share them, and so share their work."""
        if (key := (spec.key, spec.dataset.fingerprint)) not in self._studies:
            self._studies[key] = StudyRecords(self.results, spec)
        return self._studies[key]

    def splits_key(self, dataset: Dataset) -> str:
        """Record each image's split, once, and return the record's key."""
        if dataset not in self._splits:
            self._splits[dataset] = save_splits(self.results, dataset)
        return self._splits[dataset]

    def features(self, problem: Problem) -> FeaturePlan:
        """Return a dataset's plan of features. The folds of a cross-validation share one."""
        key = id(problem.dataset.manifest if problem.is_fold else problem.dataset)
        if key not in self._features:
            self._features[key] = FeaturePlan(problem.dataset, self.observer.preparing, problem.is_fold)
        return self._features[key]
