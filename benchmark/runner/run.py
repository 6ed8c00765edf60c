"""Running a request from start to end."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmark import cache
from benchmark.execution.allocation import Placement, allocate
from benchmark.execution.runtime import Runtime
from benchmark.leaderboard.render.files import write_board
from benchmark.observer import Observer
from benchmark.planning.planner import Planner, Request
from benchmark.runner.campaign import Campaign
from benchmark.runner.clock import Clock
from benchmark.runner.contender import Contender
from benchmark.runner.rows import Rows
from benchmark.store.results import Results


@dataclass(frozen=True)
class Summary:
    ids: list[str]
    failed: bool


def run_request(
    request: Request,
    placement: Placement,
    folder: Path,
    observer: Observer,
    dry_run: bool = False,
    started: float | None = None,
) -> Summary:
    """`started` is when, by `time.monotonic`, a time limit began to count."""
    started, results = started or time.monotonic(), Results(folder)
    with Runtime(placement) as runtime, cache.in_use():
        nodes = runtime.nodes()
        allocation = allocate(placement, nodes)  # This refuses the impossible before data is read.
        gpu = allocation.gpus > 0
        planner = Planner(request, gpu, observer)
        planner.plan()
        with nullcontext() if dry_run else results.locked():
            rows = Rows(results, request.command)
            contenders = [Contender(*entry, results, observer.preparing) for entry in planner.entries]
            limit = request.limits_for(gpu).get("time") or None
            clock = Clock(contenders, results, observer, allocation, started, limit, dry_run)
            campaign = Campaign(clock, rows, observer, partial(allocate, placement, nodes))
            for path in results.damaged:
                observer.say(
                    f"{path} is damaged or missing. If it belongs to this run, its work is done again."
                )
            try:
                if campaign.unfinished:
                    _work(campaign, runtime, request)
                elif contenders:
                    observer.say("Nothing is left to run.")
            finally:
                if not dry_run:
                    for failure in planner.failures:
                        rows.write_failure(failure)
                    for contender in contenders:
                        rows.write(contender)
                    write_board(folder)
    for contender in [] if dry_run else campaign.unfinished:
        observer.say(f"The time ran out before {contender.spec.label} ended. The same command goes on.")
    failed = bool(planner.failures) or any(contender.error for contender in contenders)
    return Summary([entry.id for entry in rows.mine.values()], failed)


def _work(campaign: Campaign, runtime: Runtime, request: Request) -> None:
    for contender in campaign.unfinished:
        contender.maker.prepare(test=contender.budget.seeds > 0)
    clock, suite = campaign.clock, request.suite
    # However short a time limit is, each run under it must leave something for the next.
    interval = min(suite.snapshot_interval, (clock.limit or float("inf")) / 10)
    runtime.run(campaign, clock.allocation, suite.stall_timeout, interval)
    if campaign.reshaped and not clock.dry_run:
        campaign.reshaped = False
        runtime.run(campaign, clock.allocation, suite.stall_timeout, interval)
