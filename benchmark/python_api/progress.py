"""A call's progress: a live table in a notebook, and messages to the logger `benchmark` elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmark.observer import Observer, plan_lines, standings_grid
from benchmark.python_api.display import as_html, log
from benchmark.tables import Grid, one_line

REFRESH_SECONDS = 0.25


@contextmanager
def watching(dry_run: bool = False) -> Iterator[Observer]:
    """Yield the observer that suits where this code runs."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield PrintObserver() if dry_run else LogObserver()
        return
    observer = NotebookObserver()
    try:
        yield observer
    finally:
        observer.show(None)


class LogObserver(Observer):
    """Logs notices and failures as warnings, and the plan and each finished job at the level `INFO`."""

    def say(self, message: str) -> None:
        log.warning("%s", one_line(message))

    def planned(self, *plan: Any, **more: Any) -> None:
        for line in plan_lines(*plan, **more):
            log.info("%s", one_line(line))

    def finished(self, label: str, title: str, result: str) -> None:
        level = logging.WARNING if result.startswith("failed") else logging.INFO
        log.log(level, "%s", one_line(f"{label}: {title}: {result}"))


class PrintObserver(LogObserver):
    """Prints the plan and the notices."""

    def say(self, message: str) -> None:
        print(one_line(message), flush=True)

    def planned(self, *plan: Any, **more: Any) -> None:
        print("\n".join(map(one_line, plan_lines(*plan, **more))), flush=True)


class NotebookObserver(PrintObserver):
    """Also keeps one output of the cell up to date with the progress."""

    def __init__(self) -> None:
        self.output: Any = None
        self.shown = time.monotonic()

    def preparing(self, what: str, done: int, total: int | None) -> None:
        if time.monotonic() - self.shown > REFRESH_SECONDS or (self.output and done == total):
            self.show(Grid("", [], intro=f"{what}: {done:,}" + (f" of {total:,}" if total else "")))

    def update(self, *state: Any, **more: Any) -> None:
        self.show(standings_grid(*state, **more))

    def show(self, grid: Grid | None) -> None:
        """Replace the progress output with `grid`, or empty it."""
        from IPython.display import display

        self.shown, content = time.monotonic(), {"text/html": as_html([grid]) if grid else ""}
        if self.output:
            self.output.update(content, raw=True)
        elif grid:
            self.output = display(content, raw=True, display_id=True)
