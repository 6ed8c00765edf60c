"""The scheduler, which decides what job runs next and keeps the run to its time limit.

It starts no processes. The pool asks it for jobs and hands it their results, and so can a test.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from benchmark import cache
from benchmark.execution.allocation import Allocation
from benchmark.folders import replacing
from benchmark.jobs.job import Job, JobResult
from benchmark.jobs.work import Measure, TimeModel, Train
from benchmark.observer import Standing
from benchmark.planning.model import file_input
from benchmark.runner.deadline import Pace
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.estimate import wall_seconds
from benchmark.runner.interfaces import JobSource, Run, RunContext
from benchmark.runner.recorder import EntryRecorder
from benchmark.runner.standings import result_in_words, standing_of
from benchmark.runner.time_plan import TimePlan

UPDATE_SECONDS, REFIT_SECONDS = 0.5, 3.0
LAST_MOMENT = 1.05
"""At this share of the time limit, running jobs are dropped."""
GRACE_SECONDS = 15
"""A run that has saved nothing yet goes on for this long after its first job began, so that reruns add up."""


@dataclass
class StartedJob:
    """A job while the pool has it."""

    job: Job
    source: JobSource
    wanted: Job
    """The job that `source` asked for, which is `job` itself or one that needs it."""
    started: float
    done: float = 0
    head_start: float | None = None
    """The share that an earlier command had done, once the first report of progress shows it."""


class Scheduler:
    """A `JobQueue` over some runs. With no `recorder` it is a dry run, which stops once it has a plan.

    `allocate` gives the workers that fit, given the share of a GPU's memory that a training needs.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        context: RunContext,
        recorder: EntryRecorder | None,
        allocate: Callable[[float], Allocation],
    ) -> None:
        self.runs, self.context, self.recorder, self.allocate = runs, context, recorder, allocate
        self.deadline, self.plan, self.pace = (
            context.deadline,
            TimePlan(context, store=recorder is not None),
            Pace(context.deadline.limit),
        )
        self.running: dict[str, StartedJob] = {}
        self.entries: dict[EntryRun, None] = {}
        """Every entry that has been planned, in order."""
        self.must_resize = False
        """Fewer trainings fit on a GPU than the pool has workers for, so it must start again."""
        self._sources: dict[Run, Sequence[JobSource]] = {}
        self._cancelled: set[str] = set()
        self._first_job: float | None = None
        self._has_saved = self._timed_out = False
        self._updated = self._refitted = self.deadline.clock()
        self._estimated_work = 0.0
        self._refresh()

    @property
    def sources(self) -> list[JobSource]:
        return [source for sources in self._sources.values() for source in sources]

    def needs_measuring(self) -> bool:
        return any(not entry.is_measured for entry in self._active_entries())

    def prepare(self) -> None:
        """Decode the images now, while the workers start."""
        for source in self.sources:
            source.prepare()

    def take(self) -> Job | None:
        while not (self.must_resize or self._timed_out):
            if job := self._next_job():
                return job
            if not self._refresh():  # Looking for jobs can end a stage, and the next may have some.
                return None
        return None

    def retry(self, job: Job) -> Job:
        self.running[job.key].head_start = None
        return _with_snapshot(job)

    def progress(self, job: Job, done: float, snapshot: bytes | None) -> None:
        handle = self.running[job.key]
        if handle.head_start is None and done > 0:
            handle.head_start = handle.done = done if "snapshot" in job.inputs else 0
        self._advance(handle, done)
        if snapshot and job.snapshot:
            handle.source.before_snapshot(job)
            self.context.results.write(job.snapshot, snapshot)
            self._has_saved = True

    def finish(self, job: Job, result: JobResult) -> None:
        handle = self.running.pop(job.key)
        self._advance(handle, 1)
        if job.output and result.output is not None:
            cache.require_space(len(result.output))
            with replacing(job.output.path) as partial:
                partial.write_bytes(result.output)
        handle.source.finish(handle.wanted if result.error else job, result)
        if job.snapshot and not (result.unusable or result.transient):
            job.snapshot.unlink(missing_ok=True)
        if isinstance(job.work, TimeModel) and job.work.onnx:
            job.work.onnx.path.unlink(missing_ok=True)
        self._has_saved |= isinstance(job.work, Train) or job.output is not None
        if isinstance(job.work, Train) or (result.error and not isinstance(job.work, Measure)):
            self.context.observer.finished(
                handle.source.label, job.title, result_in_words(handle.source, result)
            )
        self._refresh()

    def poll(self) -> Collection[str]:
        now = self.deadline.clock()
        if now - self._updated >= UPDATE_SECONDS:
            self._observe_pace(now - self._updated)
            self._updated = now
            if self.deadline.limit and now - self._refitted >= REFIT_SECONDS and self.recorder:
                self._refitted = now
                self._keep_to_time()
            left = self.seconds_left()
            if self.deadline.limit and not self.deadline.is_default:  # Work past the limit is left undone.
                left = min(left, max(0, LAST_MOMENT * self.deadline.limit - self.deadline.elapsed()))
            self.context.observer.update(self.standings(), left)
        if self._is_out_of_time(now):
            self._timed_out = True
            self._cancelled |= self.running.keys()
        cancelled, self._cancelled = self._cancelled, set()
        for key in cancelled:
            self.running.pop(key, None)
        return cancelled

    def close(self) -> None:
        """Write every row as it stands. An entry that ran out of time counts the seeds that it has."""
        for entry in self.entries if self._timed_out else ():
            if entry.status == "unfinished" and (seeds := len(entry.finals())):
                entry.adopt(entry.budget.model_copy(update={"seeds": seeds}))
        for run in self.runs if self.recorder else ():
            self._write(run)

    def standings(self) -> list[Standing]:
        shown = dict.fromkeys(
            [*self.entries, *(source for source in self.sources if not isinstance(source, EntryRun))]
        )
        running: dict[JobSource, list[tuple[Job, float]]] = {}
        for handle in self.running.values():
            owner = handle.source.stands_in_for if isinstance(handle.source, EntryRun) else None
            running.setdefault(owner or handle.source, []).append((handle.job, handle.done))
        return [standing_of(source, running.get(source, [])) for source in shown]

    def seconds_left(self) -> float:
        if any(not isinstance(source, EntryRun) for source in self.sources):  # A screening has yet to choose.
            return max(0, self.deadline.left()) if self.deadline.limit else 0
        loads = [entry.load(entry.budget) for entry in self._active_entries() if not entry.skipped]
        return max(0, wall_seconds(loads, self.context.allocation) - self._under_way()) * self.pace.slowdown

    def _next_job(self) -> Job | None:
        """Screenings come first, then the measurements of new entries, and then the entries' own work."""
        sources, entries = self.sources, self._active_entries()
        if len(entries) < len(sources):
            return (
                self._start_one_of([source for source in sources if source not in entries])
                if self.recorder
                else None
            )
        new = [entry for entry in entries if entry not in self.entries and entry.stands_in_for is None]
        if unmeasured := [entry for entry in new if not entry.is_measured]:
            return self._start_one_of(unmeasured)
        if new:
            self._begin(new)
            entries = self._active_entries()
        if self.must_resize or not self.recorder:
            return None
        if entries and all(entry.skipped for entry in entries) and not self.running:
            self.plan.admit(entries, self.pace.slowdown)
        # Fallbacks go first, and then the entry with most left to do, so that all of them end together.
        ready = [entry for entry in entries if not entry.skipped]
        if len(ready) > 1:
            ready.sort(key=lambda entry: (entry.stands_in_for is None, -entry.load(entry.budget).total))
        return self._start_one_of(ready)

    def _start_one_of(self, sources: Sequence[JobSource]) -> Job | None:
        """Start the first job that is ready. One that needs the machine to itself waits for all others."""
        exclusive = None
        for source in sources:
            for job, wanted in self._ready_jobs(source):
                if not job.exclusive:
                    return self._start(job, source, wanted)
                exclusive = exclusive or (job, source, wanted)
        return self._start(*exclusive) if exclusive and not self.running else None

    def _ready_jobs(self, source: JobSource) -> Iterator[tuple[Job, Job]]:
        for wanted in source.jobs(self.running):
            if wanted.output and wanted.output.path.exists():
                continue
            missing = [need for need in wanted.needs if need.output and not need.output.path.exists()]
            yield from ((job, wanted) for job in missing or [wanted] if job.key not in self.running)
            if missing and wanted.trial:
                return  # Going on would choose the settings of every trial before any had ended.

    def _start(self, job: Job, source: JobSource, wanted: Job) -> Job:
        job, now = _with_snapshot(replace(job, needs=())), self.deadline.clock()
        self.running[job.key] = StartedJob(job, source, wanted, now)
        self._first_job = self._first_job or now
        return job

    def _begin(self, entries: list[EntryRun]) -> None:
        """Plan entries that have just been measured."""
        context = self.context
        memory = max((entry.method.speed.memory for entry in entries if entry.method.speed), default=0)
        if (fitting := self.allocate(memory)).workers < context.allocation.workers:
            context.allocation, self.must_resize = fitting, self.recorder is not None
        self.entries |= dict.fromkeys(entries)
        self.plan.fit(entries, self.pace.slowdown)
        self._refresh()
        context.observer.planned(
            self.standings(), str(context.allocation), self.seconds_left(), self.deadline.limit
        )
        for run in self.runs if self.recorder else ():
            self._write(run)

    def _refresh(self) -> bool:
        """Ask each run what it needs now, and write its rows if that has changed. Return whether any has."""
        before, self._sources = self._sources, {run: self._sources_of(run) for run in self.runs}
        changed = [run for run in before if before[run] != self._sources[run]]
        for run in changed if self.recorder else ():
            self._write(run)
        self._cancelled |= {
            key for key, handle in self.running.items() if handle.source.has_abandoned(handle.wanted)
        }
        return bool(changed)

    def _sources_of(self, run: Run) -> Sequence[JobSource]:
        """A new entry first takes up its stored budget, under which it may have nothing left to do."""
        for source in run.sources():
            if isinstance(source, EntryRun) and source.stands_in_for is None:
                self.plan.resume(source)
        return run.sources()

    def _write(self, run: Run) -> None:
        assert self.recorder
        self.recorder.write(run.rows())

    def _keep_to_time(self) -> None:
        entries = [
            entry
            for entry in self._active_entries()
            if not entry.skipped and (entry in self.entries or entry.stands_in_for)
        ]
        if entries and all(isinstance(source, EntryRun) for source in self.sources):
            begun = [entry for entry in entries if entry.has_results or self._running_for(entry)]
            self.plan.refit(entries, begun, self.deadline.left() / self.pace.slowdown + self._under_way())
        for handle in list(self.running.values()):
            entry, seconds = handle.source, self.deadline.clock() - handle.started
            gained = handle.done - (handle.head_start or 0)
            if not (isinstance(entry, EntryRun) and isinstance(handle.job.work, Train)):
                continue
            if (
                gained > 0
                and seconds > 2 * REFIT_SECONDS
                and self.plan.restart_shorter(entry, seconds / gained, handle.done)
            ):
                self._cancelled |= {other.job.key for other in self._running_for(entry)}
                return

    def _is_out_of_time(self, now: float) -> bool:
        deadline = self.deadline
        if not (deadline.limit and self.recorder) or deadline.elapsed() <= LAST_MOMENT * deadline.limit:
            return False
        if deadline.is_default:
            return any(entry.finals for entry in self.recorder.current())
        return self._has_saved or (self._first_job is not None and now - self._first_job > GRACE_SECONDS)

    def _advance(self, handle: StartedJob, done: float) -> None:
        if done > handle.done:
            self._estimated_work += handle.job.seconds * (done - handle.done)
            handle.done = done

    def _observe_pace(self, seconds: float) -> None:
        allocation, estimated = self.context.allocation, sum(h.job.seconds > 0 for h in self.running.values())
        workers = min(estimated, allocation.throughput) * (
            allocation.lone_speed if len(self.running) == 1 else 1
        )
        if workers or self._estimated_work:
            self.pace.observe(seconds, seconds * max(workers, 1), self._estimated_work)
        self._estimated_work = 0

    def _under_way(self) -> float:
        """Return the wall seconds that the running jobs' progress so far was estimated to take."""
        allocation = self.context.allocation
        speed = allocation.lone_speed if len(self.running) == 1 else allocation.throughput
        return sum(handle.done * handle.job.seconds for handle in self.running.values()) / speed

    def _active_entries(self) -> list[EntryRun]:
        return [source for source in self.sources if isinstance(source, EntryRun)]

    def _running_for(self, source: JobSource) -> list[StartedJob]:
        return [handle for handle in self.running.values() if handle.source is source]


def _with_snapshot(job: Job) -> Job:
    if job.snapshot and job.snapshot.exists():
        return replace(job, inputs=job.inputs | {"snapshot": file_input(job.snapshot)})
    return job
