"""The run of one model on one dataset, which leads to one row."""

from collections.abc import Callable, Sequence

from benchmark.runner.entry_run import EntryRun
from benchmark.runner.interfaces import JobSource, Run
from benchmark.runner.recorder import entry_row
from benchmark.store.records import Entry

Repeat = Callable[[EntryRun], str | None]
"""Gives the command that would produce an entry's row."""


class ModelRun(Run):
    """An entry and, under a time limit, the quick `fallback` that stands in for it until it has finished."""

    def __init__(self, entry: EntryRun, repeat: Repeat) -> None:
        self.entry, self.repeat = entry, repeat

    def sources(self) -> Sequence[JobSource]:
        entry, fallback = self.entry, self.entry.fallback
        if not entry.is_active:
            return []
        return [fallback, entry] if fallback and fallback.is_active and not entry.finals() else [entry]

    def rows(self) -> list[Entry]:
        entry, fallback = self.entry, self.entry.fallback
        stands_in = fallback and fallback.status == "done" and entry.status == "unfinished"
        shown = [fallback, entry] if fallback and stands_in else [entry]
        return [entry_row(each, self.repeat(each)) for each in shown]
