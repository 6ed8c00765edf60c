"""Carrying out a request from start to end."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmark import cache
from benchmark.execution.allocation import allocate
from benchmark.execution.loggers import make_loggers
from benchmark.execution.runtime import Runtime
from benchmark.leaderboard.render.files import write_board
from benchmark.observer import Observer
from benchmark.planning.budgets import default_seconds
from benchmark.planning.entry_spec import OPTIONS, Problem
from benchmark.planning.planner import AUTO, Planner
from benchmark.planning.request import Request
from benchmark.runner.auto_run import AutoRun
from benchmark.runner.cross_validation import CrossValidationRun, FoldRun
from benchmark.runner.deadline import Deadline
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.interfaces import Run, RunContext
from benchmark.runner.model_run import ModelRun
from benchmark.runner.recorder import EntryRecorder, failure_row
from benchmark.runner.scheduler import Scheduler
from benchmark.runner.screening_costs import ScreeningCosts
from benchmark.store.results import Results
from benchmark.suite import ModelItem
from benchmark.text import plural
from benchmark.units import duration

FOLD_FEATURE_SHARE = 0.7
"""The folds of a cross-validation share their features, but each needs time for its own trials."""


@dataclass(frozen=True)
class RunSummary:
    ids: list[str]
    """The rows that the board shows for this run."""
    failed: bool
    """Whether an entry failed, or the run ended with nothing scored."""


def run_request(
    request: Request, observer: Observer, callbacks: Sequence[Any] = (), started: float | None = None
) -> RunSummary:
    """`callbacks` are Tune's. `started` is when a time limit began to count, by `time.monotonic`."""
    started, results, placement = started or time.monotonic(), Results(request.results), request.placement
    with Runtime(placement) as runtime, cache.in_use():
        nodes = runtime.nodes()
        allocation = allocate(placement, nodes)  # This refuses the impossible before any data is read.
        planner = Planner(request, allocation.gpus > 0, observer)
        callbacks = [*make_loggers(request.names("log"), request.results), *callbacks]
        if not any(results.root.glob("entries/*")):  # There is sure to be work, so Ray can start meanwhile.
            runtime.start(allocation)
        problems = planner.problems(results)
        limit = request.given_limits(planner.gpu).get("time") or None
        context = RunContext(results, observer, allocation, Deadline(limit, started), request.command)
        runs = make_runs(planner, problems, context)
        with nullcontext() if request.dry_run else results.locked():
            recorder = None if request.dry_run else EntryRecorder(results)
            scheduler = Scheduler(runs, context, recorder, partial(allocate, placement, nodes))
            for path in results.damaged:
                observer.say(
                    f"{path} is damaged or missing. If it belongs to this run, its work is done again."
                )
            try:
                _work(scheduler, runtime, request, callbacks)
            finally:
                if recorder:
                    scheduler.close()
                    recorder.write(failure_row(failure, request.command) for failure in planner.failures)
                    write_board(results.root)
    return (
        _summary(recorder, observer, context.deadline) if recorder else RunSummary([], bool(planner.failures))
    )


def make_runs(planner: Planner, problems: Sequence[Problem], context: RunContext) -> list[Run]:
    """Return a run for each model on each dataset or, if no model is named, one that screens each dataset."""
    request, folds = planner.request, planner.request.suite.folds
    deadline = context.deadline if planner.models else _screening_deadline(planner, problems, context)

    def repeat(entry: EntryRun) -> str | None:
        return _repeat_command(planner, entry)

    def start(model: ModelItem | None, problem: Problem, deploy: bool = True) -> FoldRun:
        if model is None:
            share = (FOLD_FEATURE_SHARE if folds else 1) / len(problems)
            return AutoRun(planner, ScreeningCosts(problem, context, deadline, share), repeat, deploy)
        spec, budget = planner.entry(problem, model) or (None, None)
        assert spec and budget  # noqa: PT018  The same model was planned on the whole dataset.
        return ModelRun(EntryRun.within(spec, budget, context, deploy), repeat)

    runs: list[Any] = []
    for problem in problems:
        models = [model for model in planner.models if planner.entry(problem, model)]
        for model in models if planner.models else [None]:
            name = model.label if model else AUTO
            begin = partial(start, model)
            runs.append(
                CrossValidationRun(name, problem, folds, begin, context, repeat) if folds else begin(problem)
            )
    if request.dry_run and not planner.models:
        for run in [run.whole if folds else run for run in runs]:
            names = ", ".join(offer.name for offer in run.offers)
            context.observer.say(
                f"{run.problem.name}: bench would screen, as far as the time allows: {names}."
            )
    return runs


def _screening_deadline(planner: Planner, problems: Sequence[Problem], context: RunContext) -> Deadline:
    """Return the deadline that screenings plan for. With no budget from the user, it binds the whole run."""
    deadline, given = context.deadline, planner.request.given_limits(planner.gpu)
    seconds = deadline.limit or sum(
        default_seconds(len(each.dataset), context.allocation) for each in problems
    )
    images = plural(sum(len(problem.dataset) for problem in problems), "image")
    if deadline.limit or "trials" in given or "time" in given:
        scope = "" if deadline.limit else ", apart from the trials that were asked for"
        context.observer.say(
            f"Finding the best model for {images} in {duration(seconds)}{scope}, on {context.allocation}."
        )
        return deadline if deadline.limit else replace(deadline, limit=seconds)
    deadline.limit, deadline.is_default = seconds, True
    context.observer.say(
        f"Budget: up to {duration(seconds)} for {images} on {context.allocation}. "
        "Set another with --time, or name a --model."
    )
    return deadline


def _repeat_command(planner: Planner, entry: EntryRun) -> str | None:
    """Return a command for this entry alone, with the budget that it really had."""
    spec, budget, request = entry.spec, entry.budget, planner.request
    if spec.screening and spec.problem.is_fold:
        return request.command_with({})
    changes: dict[str, Any] = {
        "models": [spec.name if request.suite.models and request.verb == "run" else spec.plugin],
        "datasets": planner.selector(spec.problem),
        **{name: getattr(budget, name) for name in ("trials", "epochs", "refit")},
        "seeds": request.options.get("seeds") if spec.problem.is_fold else budget.seeds,
        "time": "none" if entry.context.deadline.limit else None,
    }
    if spec.screening:
        options = {f"{OPTIONS}.{name}": value for name, value in spec.options.items()}
        changes |= {"recipe": {**options, **spec.changes[0][0]}, "candidates": None}
    return request.command_with(changes)


def _work(scheduler: Scheduler, runtime: Runtime, request: Request, callbacks: Sequence[Any]) -> None:
    context, suite = scheduler.context, request.suite
    if not scheduler.sources:
        if scheduler.runs:
            context.observer.say("Nothing is left to run.")
        return
    if request.dry_run and not scheduler.needs_measuring():
        scheduler.take()  # This prints the plan.
        return
    runtime.start(context.allocation)
    scheduler.prepare()
    # However short a time limit is, each run under it must leave something for the next.
    interval = min(suite.snapshot_interval, (context.deadline.limit or float("inf")) / 10)
    scheduler.must_resize = True
    while scheduler.must_resize:
        scheduler.must_resize = False
        runtime.run(scheduler, context.allocation, suite.stall_timeout, interval, callbacks)


def _summary(recorder: EntryRecorder, observer: Observer, deadline: Deadline) -> RunSummary:
    current, latest = recorder.current(), recorder.written.values()
    for entry in latest:
        if entry.status in ("unfinished", "skipped"):
            observer.say(
                f"The time ran out before {entry.dataset}/{entry.model} ended. The same command goes on."
            )
    is_scored = any(entry.status in ("done", "searched") or entry.finals for entry in current)
    failed = any(entry.status == "failed" for entry in latest)
    if not (is_scored or failed):
        observer.say(
            f"No model was scored within {duration(deadline.limit)}. The work so far is kept: "
            "run the command again, or give it a longer --time."
        )
    return RunSummary([entry.id for entry in current], failed or not is_scored)
