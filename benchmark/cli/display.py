"""A run's progress on standard error: live on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from benchmark.cli.console import count, printable, progress_lines, tell
from benchmark.observer import Observer, Standing

LONG_PLAN_SECONDS = 2 * 3600
QUIET_SECONDS = 60
"""With no terminal, the longest that a run goes without a line."""


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class PlainDisplay(Observer):
    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.spoke = time.monotonic()
        self.lines = progress_lines()
        self.stdout = sys.stdout  # Tune's own output is silenced while it runs.

    def __enter__(self) -> "PlainDisplay":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def say(self, message: str) -> None:
        self.spoke = time.monotonic()
        tell(message)

    def preparing(self, what: str, done: int, total: int | None) -> None:
        self.lines(what, done, total)

    def planned(self, standings: list[Standing], workers: str, seconds: float, limit: float | None) -> None:
        lines = [f"Plan, on {workers}:", *(f"  {_plan_line(standing)}" for standing in standings)]
        lines.append(
            f"Estimated time: {span(seconds)}" + (f", within a limit of {span(limit)}." if limit else ".")
        )
        if seconds > LONG_PLAN_SECONDS and not limit:
            lines.append("That is a long run. With --time 30m, for example, bench cuts the plan to fit.")
        if self.dry_run:
            print(printable("\n".join(lines)), file=self.stdout)
        else:
            self.say("\n".join(lines))

    def finished(self, label: str, title: str, result: str) -> None:
        self.say(f"{label}: {title}: {result}")

    def update(self, standings: list[Standing], seconds_left: float) -> None:
        if time.monotonic() - self.spoke > QUIET_SECONDS:
            doing = "; ".join(
                f"{standing.label}: {standing.doing}" for standing in standings if standing.doing
            )
            self.say(f"{doing}. About {span(seconds_left)} left.")


class LiveDisplay(PlainDisplay):
    def __enter__(self) -> "LiveDisplay":
        self.live = Live(
            console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        )
        self.live.start()
        self.live.update(Text("Starting…"), refresh=True)
        return self

    def __exit__(self, *error: Any) -> None:
        self.live.stop()

    def say(self, message: str) -> None:
        self.live.console.print(Text(printable(message)))

    def preparing(self, what: str, done: int, total: int | None) -> None:
        self.live.update(
            Text(printable(count(what, done, total)) if done != total else "Starting…"), refresh=True
        )

    def finished(self, label: str, title: str, result: str) -> None:
        if result.startswith("failed") or "micro-batches" in result:
            super().finished(label, title, result)

    def update(self, standings: list[Standing], seconds_left: float) -> None:
        table = Table("Entry", "Trials", "Best", "Finals", "Now", box=None, pad_edge=False)
        for standing in standings:
            waiting = "waiting" if standing.status == "unfinished" else standing.status
            table.add_row(
                Text(printable(standing.label)),
                f"{standing.trials}/{standing.budget.trials}",
                "" if standing.best is None else f"{standing.best:.1%}",
                f"{standing.finals}/{standing.budget.seeds}",
                standing.doing or waiting,
            )
        footer = Text(f"About {span(seconds_left)} left. Best is on validation.", "dim")
        self.live.update(Group(table, footer), refresh=True)


def display(dry_run: bool) -> PlainDisplay:
    return (LiveDisplay if sys.stderr.isatty() and not dry_run else PlainDisplay)(dry_run)


def _plan_line(standing: Standing) -> str:
    if standing.status == "skipped":
        return f"{standing.label}: does not fit in the time, even shortened"
    parts = []
    for name in ("trials", "epochs", "seeds"):
        has, wanted = getattr(standing.budget, name), getattr(standing.wanted, name)
        parts.append(
            f"{has:g} {name[: -1 if has == 1 else None]}"
            + (f" (cut from {wanted:g})" if has < wanted else "")
        )
    work = "no estimate" if standing.seconds is None else f"{span(standing.seconds)} of one worker"
    state = work if standing.status == "unfinished" else standing.status
    return f"{standing.label}: {', '.join(parts)}; {state}"
