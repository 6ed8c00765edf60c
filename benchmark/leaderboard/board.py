"""Builds a leaderboard from results folders."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from benchmark.errors import BenchError, suggest
from benchmark.leaderboard.eval_set import EvalSets
from benchmark.leaderboard.lookup import nothing_in, stand_ins
from benchmark.leaderboard.names import dataset_names, of_dataset, variant_labels
from benchmark.leaderboard.recommendation import Recommendation, recommend_among
from benchmark.leaderboard.row import BoardRow, measure_rows
from benchmark.leaderboard.table import BoardTable
from benchmark.leaderboard.verdict import verdict
from benchmark.store.records import Objective, Track
from benchmark.store.results import Results

HIGHEST_FIRST = (
    "score", "accuracy", "top3", "top5", "balanced_accuracy", "macro_precision", "macro_recall", "macro_f1",
    "weighted_precision", "weighted_recall", "weighted_f1", "validation_accuracy", "seeds", "updated",
    "auc", "average_precision", "sensitivity", "specificity",
)  # fmt: skip
LOWEST_FIRST = (
    "rank", "model", "log_loss", "calibration_error", "parameters", "flops", "latency_ms", "search_seconds",
    "train_seconds", "size_bytes",
)  # fmt: skip


@dataclass(frozen=True)
class Board:
    """A ranked table for each dataset and track."""

    tables: list[BoardTable]
    problems: list[str]
    """A message for each record that could not be read."""
    verdicts: dict[str, str] = field(default_factory=dict)
    """For each title of a table, the sentences that say which model to use."""

    @property
    def several_datasets(self) -> bool:
        return len({table.title for table in self.tables}) > 1

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `bench leaderboard --format json`."""
        return [row.as_dict() | table.facts for table in self.tables for row in table.rows]

    def narrowed(self, *, models: Sequence[str] = (), track: Track | None = None) -> Board:
        """Keep only the rows of these models (names or patterns) and this track, with their ranks."""
        names = {n for table in self.tables for row in table.rows for n in (row.entry.model, row.label)}
        wanted = set() if models else names
        for pattern in models:
            matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
            if not matches:
                raise BenchError(f"No results for the model '{pattern}'. {suggest(pattern, names)}")
            wanted |= matches
        tables = [
            replace(table, rows=rows)
            for table in self.tables
            if track in (None, table.track)
            and (rows := [r for r in table.rows if {r.entry.model, r.label} & wanted])
        ]
        if self.tables and not tables:
            raise BenchError(f"None of these results is in the {track} track.")
        return replace(self, tables=tables)

    def sorted_by(self, key: str) -> Board:
        """Order each table by one key of the JSON rows, with the best first and the unmeasured last."""
        if key not in HIGHEST_FIRST + LOWEST_FIRST:
            raise BenchError(f"Cannot sort by '{key}'. {suggest(key, HIGHEST_FIRST + LOWEST_FIRST)}")

        def ordered(rows: list[BoardRow]) -> list[BoardRow]:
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
    """Rank the current entries of `folders`, or `everything` in them, or only those with these `ids`.

    Without `metric`, a dataset is ranked by the objective of its newest entry. Names and recommendations
    always take every current entry into account, as commands that look up an entry do.
    """
    stores = [Results(folder) for folder in folders]
    rows = _gather(stores, everything, ids or ())
    if not rows and ids is None and not allow_empty:
        raise nothing_in(stores)
    names = dataset_names([row.entry for row in rows])
    if dataset is not None:
        wanted = {entry.id for entry in of_dataset([row.entry for row in rows], dataset, names)}
        rows = [row for row in rows if row.entry.id in wanted]
        if not rows:
            raise BenchError(f"No results for the dataset '{dataset}'. {suggest(dataset, names.values())}")
    by_dataset = defaultdict(list)
    for row in rows:
        row.dataset = names[row.entry.id]
        by_dataset[row.dataset].append(row)
    tables, verdicts, eval_sets = [], {}, EvalSets()
    for name, members in sorted(by_dataset.items()):
        shown = [r for r in members if (everything or r.current if ids is None else r.entry.id in ids)]
        if not shown:
            continue
        recommendation = _name_and_recommend(members)
        chosen = next((row for row in members if row.recommended), None)
        for title, alike in sorted(_by_test_set(name, shown).items()):
            tables += _ranked(title, alike, metric, eval_sets)
            verdicts[title] = verdict(alike, chosen, recommendation)
    problems = [message for store in stores for message in store.damaged.values()]
    problems += [row.damage for row in rows if row.damage]
    return Board(tables, list(dict.fromkeys(problems)), verdicts)


def _gather(stores: list[Results], everything: bool, ids: Collection[str]) -> list[BoardRow]:
    """Return unscored rows for the entries in use and `ids`, oldest first. A copied entry counts once."""
    rows = []
    for store in stores:
        current = store.current_entries()
        newest = {entry.id for entry in current}
        serving = newest | {entry.id for entry in stand_ins(store, current)}
        entries = store.entries() if everything or ids or serving != newest else current
        rows += [
            BoardRow(entry, store, entry.objective, current=entry.id in newest, serves=entry.id in serving)
            for entry in entries
            if everything or entry.id in serving or entry.id in ids
        ]
    rows.sort(key=lambda row: row.entry.updated)
    return sorted({row.entry.id: row for row in rows}.values(), key=lambda row: row.entry.updated)


def _name_and_recommend(rows: list[BoardRow]) -> Recommendation | None:
    """Label one dataset's rows, and mark the one that its name stands for."""
    labels = variant_labels([row.entry for row in rows])
    try:
        found = recommend_among([(row.results, row.entry) for row in rows if row.serves])
    except BenchError:
        found = None
    for row in rows:
        row.label, row.recommended = labels[row.entry.id], found is not None and row.entry is found.entry
    return found


def _by_test_set(name: str, rows: list[BoardRow]) -> dict[str, list[BoardRow]]:
    """Group one dataset's rows by their test images, under a title for each group."""
    fingerprints = [row.entry.data.test_fingerprint for row in rows if row.entry.data] or [""]
    groups = defaultdict(list)
    for row in rows:
        # An entry that failed before its data was read is listed with the newest.
        groups[row.entry.data.test_fingerprint if row.entry.data else fingerprints[-1]].append(row)
    return {
        name if len(groups) == 1 else f"{name} (test set {key[:8]})": each for key, each in groups.items()
    }


def _ranked(
    title: str, rows: list[BoardRow], metric: Objective | None, eval_sets: EvalSets
) -> list[BoardTable]:
    """Score rows that share their test images, oldest first, and rank them in one table for each track."""
    planned = [row for row in rows if row.entry.data] or rows
    metric = metric or planned[-1].entry.objective
    measure_rows(rows[::-1], metric, eval_sets)
    tracks = {track: [row for row in rows if row.entry.track == track] for track in get_args(Track)}
    tables = [BoardTable(title, track, metric, rivals) for track, rivals in tracks.items() if rivals]
    for table in tables:
        table.rank()
    return tables
