"""Running a request from start to end."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmark.data import cache
from benchmark.execution.allocation import Placement, allocate, uses_gpus
from benchmark.execution.runtime import Runtime
from benchmark.leaderboard.files import write_board
from benchmark.runner.campaign import Campaign
from benchmark.runner.contender import Contender
from benchmark.runner.observer import Observer
from benchmark.runner.planning import Planner, Request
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
        allocate(placement, nodes)  # An impossible request is refused before any data is read.
        gpu = uses_gpus(placement, nodes)
        planner = Planner(request, gpu, observer)
        planner.plan()
        with nullcontext() if dry_run else results.locked():
            rows = Rows(results, request.command)
            contenders = [Contender(*entry, results, observer.preparing) for entry in planner.entries]
            limit = request.limits_for(gpu).get("time") or None
            campaign = Campaign(
                contenders,
                rows,
                observer,
                lambda memory: allocate(placement, nodes, memory),
                started,
                limit,
                dry_run,
            )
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
        observer.say(f"The time ran out before {contender.blueprint.label} ended. The same command goes on.")
    failed = bool(planner.failures) or any(contender.error for contender in contenders)
    return Summary([entry.id for entry in rows.mine.values()], failed)


def _work(campaign: Campaign, runtime: Runtime, request: Request) -> None:
    for contender in campaign.unfinished:
        contender.maker.prepare(test=contender.budget.seeds > 0)
    runtime.run(campaign, campaign.allocation, request.suite.stall_timeout, request.suite.snapshot_interval)
    if campaign.reshaped and not campaign.dry_run:
        # The measurements showed that fewer trials fit on a GPU than the first pool had.
        campaign.reshaped = False
        runtime.run(
            campaign, campaign.allocation, request.suite.stall_timeout, request.suite.snapshot_interval
        )
