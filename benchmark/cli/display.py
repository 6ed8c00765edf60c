"""A run's progress on standard error: live on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from benchmark.cli.console import count, printable, progress_lines, tell, width, write
from benchmark.observer import Observer, Standing, plan_lines, standings_grid
from benchmark.tables import as_text
from benchmark.units import duration

QUIET_SECONDS = 60
"""With no terminal, the longest that a run goes without a line."""


class PlainDisplay(Observer):
    """Writes a line for each event, which suits a log file."""

    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.spoke = time.monotonic()
        self.lines = progress_lines()

    def __enter__(self) -> PlainDisplay:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def say(self, message: str) -> None:
        self.spoke = time.monotonic()
        tell(message)

    def preparing(self, what: str, done: int, total: int | None) -> None:
        self.lines(what, done, total)

    def planned(self, standings: list[Standing], workers: str, seconds: float, limit: float | None) -> None:
        lines = plan_lines(standings, workers, seconds, limit)
        if self.dry_run:
            write(printable("\n".join(lines)) + "\n")
        else:
            self.say("\n".join(lines))

    def finished(self, label: str, title: str, result: str) -> None:
        self.say(f"{label}: {title}: {result}")

    def update(self, standings: list[Standing], seconds_left: float) -> None:
        if time.monotonic() - self.spoke > QUIET_SECONDS:
            doing = "; ".join(
                f"{standing.label}: {standing.doing}" for standing in standings if standing.doing
            )
            self.say(f"{doing or 'Working'}. About {duration(seconds_left)} left.")


class LiveDisplay(PlainDisplay):
    """Keeps a table of the entries up to date on a terminal."""

    def __enter__(self) -> LiveDisplay:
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
        self.live.update(
            Text(as_text([standings_grid(standings, seconds_left)], width()).rstrip()), refresh=True
        )


def display(dry_run: bool) -> PlainDisplay:
    return (LiveDisplay if sys.stderr.isatty() and not dry_run else PlainDisplay)(dry_run)
