"""From results folders to ranked tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from benchmark.errors import BenchError, suggest
from benchmark.leaderboard.eval_set import EvalSets
from benchmark.leaderboard.lookup import is_of_dataset, nothing_in
from benchmark.leaderboard.row import Row
from benchmark.leaderboard.table import Table
from benchmark.store.records import Objective, Track
from benchmark.store.results import Results

HIGHEST_FIRST = (
    "score", "accuracy", "top3", "top5", "balanced_accuracy", "macro_precision", "macro_recall", "macro_f1",
    "weighted_precision", "weighted_recall", "weighted_f1", "validation_accuracy", "seeds", "updated",
)  # fmt: skip
LOWEST_FIRST = (
    "rank", "model", "log_loss", "calibration_error", "parameters", "flops", "latency_ms", "search_seconds",
    "train_seconds",
)  # fmt: skip


@dataclass(frozen=True)
class Board:
    tables: list[Table]
    problems: list[str]
    """A message for each record that could not be read."""

    @property
    def several_datasets(self) -> bool:
        return len({table.title for table in self.tables}) > 1

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `bench leaderboard --format json`."""
        return [row.as_dict() | table.facts for table in self.tables for row in table.rows]

    def narrowed(self, *, models: Sequence[str] = (), track: Track | None = None) -> "Board":
        """Only the rows of these models (names or patterns) and this track. They keep their ranks."""
        names = {row.entry.model for table in self.tables for row in table.rows}
        wanted = set() if models else names
        for pattern in models:
            matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
            if not matches:
                raise BenchError(f"No results for the model '{pattern}'. {suggest(pattern, names)}")
            wanted |= matches
        tables = [
            replace(table, rows=rows)
            for table in self.tables
            if track in (None, table.track) and (rows := [r for r in table.rows if r.entry.model in wanted])
        ]
        if self.tables and not tables:
            raise BenchError(f"None of these results is in the {track} track.")
        return replace(self, tables=tables)

    def sorted_by(self, key: str) -> "Board":
        """Each table in order of one key of the JSON rows: best first, and unmeasured last."""
        if key not in HIGHEST_FIRST + LOWEST_FIRST:
            raise BenchError(f"Cannot sort by '{key}'. {suggest(key, HIGHEST_FIRST + LOWEST_FIRST)}")

        def ordered(rows: list[Row]) -> list[Row]:
            values = {row: row.as_dict()[key] for row in rows}
            measured = [row for row in rows if values[row] is not None]
            measured.sort(key=values.__getitem__, reverse=key in HIGHEST_FIRST)
            return measured + [row for row in rows if values[row] is None]

        return replace(self, tables=[replace(table, rows=ordered(table.rows)) for table in self.tables])


def load_board(
    folders: Sequence[Path],
    *,
    dataset: str | None = None,
    everything: bool = False,
    ids: Collection[str] | None = None,
    metric: Objective | None = None,
    allow_empty: bool = False,
) -> Board:
    """Rank the current entries of `folders`; or `everything` in them; or just those with these `ids`.

    Without `metric`, a dataset is ranked by the objective of its newest entry.
    """
    stores = [Results(folder) for folder in folders]
    rows = _gather(stores, everything, ids)
    if not rows and ids is None and not allow_empty:
        raise nothing_in(stores)
    if dataset is not None:
        names = {row.entry.dataset for row in rows}
        rows = [row for row in rows if is_of_dataset(row.entry, dataset)]
        if not rows:
            raise BenchError(f"No results for the dataset '{dataset}'. {suggest(dataset, names)}")
    tables, eval_sets = [], EvalSets()
    for title, members in sorted(_by_test_set(rows).items()):
        planned = [row for row in members if row.entry.data] or members
        chosen = metric or planned[-1].entry.objective
        for row in reversed(members):
            row.metric = chosen
            row.measure(eval_sets)
        for track in get_args(Track):
            if rivals := [row for row in members if row.entry.track == track]:
                tables.append(Table(title, track, chosen, rivals))
                tables[-1].rank()
    problems = [message for store in stores for message in store.damaged.values()]
    return Board(tables, list(dict.fromkeys(problems + [row.damage for row in rows if row.damage])))


def _gather(stores: list[Results], everything: bool, ids: Collection[str] | None) -> list[Row]:
    """Unmeasured rows, oldest first. An entry that is in several folders counts once."""
    rows = []
    for store in stores:
        current = {entry.id: entry for entry in store.current_entries()}
        entries = store.entries() if everything or ids is not None else current.values()
        rows += [
            Row(entry, store, entry.objective, current=entry.id in current)
            for entry in entries
            if ids is None or entry.id in ids
        ]
    rows.sort(key=lambda row: row.entry.updated)
    return sorted({row.entry.id: row for row in rows}.values(), key=lambda row: row.entry.updated)


def _by_test_set(rows: list[Row]) -> dict[str, list[Row]]:
    newest = {row.entry.dataset_source: row.entry.data.test_fingerprint for row in rows if row.entry.data}
    groups = defaultdict(list)
    for row in rows:
        entry = row.entry
        # An entry that failed before its data was read is listed with the others of its dataset.
        fingerprint = entry.data.test_fingerprint if entry.data else newest.get(entry.dataset_source, "")
        groups[entry.dataset, fingerprint].append(row)
    uses = Counter(name for name, _ in groups)
    return {
        name if uses[name] == 1 else f"{name} (test set {fingerprint[:8] or 'unread'})": members
        for (name, fingerprint), members in groups.items()
    }
