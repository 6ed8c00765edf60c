"""What a leaderboard shows, whether in a terminal, in Markdown or in the report."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.eval_set import FEW_IMAGES
from benchmark.leaderboard.render.overview import overview_grids
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import assumed_deviation
from benchmark.leaderboard.table import BoardTable
from benchmark.tables import Grid, GridColumn
from benchmark.units import (
    METRIC_NAMES,
    MISSING,
    TRACK_NAMES,
    count,
    duration,
    milliseconds,
    percent,
    plural,
)

SHORTEST_ID = 6
SHORT_METRIC_NAMES = METRIC_NAMES | {"balanced_accuracy": "Balanced"}


def board_grids(board: Board) -> list[Grid]:
    """A grid for each table, the overview if there are several datasets, and the legend."""
    digits = id_length(board)
    grids = [table_grid(table, digits) for table in board.tables]
    if board.several_datasets:
        grids += overview_grids(board)
    return [*grids, Grid("", [], legend(board))] if grids else [Grid("No results yet.", [])]


def id_length(board: Board) -> int:
    """How much of an id tells it from the others."""
    ids, digits = {row.entry.id for table in board.tables for row in table.rows}, SHORTEST_ID
    while len({each[:digits] for each in ids}) < len(ids):
        digits += 1
    return digits


def table_grid(table: BoardTable, id_digits: int) -> Grid:
    rows = table.rows

    def column(header: str, cell: Callable[[BoardRow], str], **style: bool) -> GridColumn:
        return GridColumn(header, [cell(row) for row in rows], **style)

    def cost(header: str, key: str, unit: Callable[[Any], str]) -> GridColumn:
        return column(
            header, lambda row: ("*" if key in row.fronts and rivals else "") + unit(row.facts[key])
        )

    rivals = len(table.scored) > 1
    plain = (
        [] if table.metric == "accuracy" else [column("Top-1", lambda row: percent(row.facts["accuracy"]))]
    )
    columns = [
        column("Rank", lambda row: str(row.rank or MISSING)),
        column("Model", lambda row: row.entry.model, text=True, key=True),
        column(SHORT_METRIC_NAMES[table.metric], _score),
        column("95% interval", _interval),
        *plain,
        column("Validation", _validation),
        column("Seeds", _seeds),
        column("Id", lambda row: row.entry.id[:id_digits], text=True),
        column("Trials", _trials, starts_part=True),
        column("Epochs", _epochs),
        cost("Params", "parameters", count),
        cost("FLOPs", "flops", count),
        cost("Latency", "latency_ms", milliseconds),
        column("Search", lambda row: duration(row.facts["search_seconds"] or None)),
        cost("Train", "train_seconds", duration),
    ]
    title = f"{table.title}, {TRACK_NAMES[table.track]}"
    if eval_set := table.eval_set:
        title += f": {plural(len(eval_set.labels), 'test image')}, {plural(len(eval_set.support), 'class')}"
    return Grid(title, columns, _table_notes(table) + _row_notes(table, id_digits))


def legend(board: Board) -> list[str]:
    rows = [row for table in board.tables for row in table.rows]
    lines = {
        "Scores are percentages on the test split. Rank is 1 plus the number of rows that are significantly "
        "better.": any(row.rank for row in rows),
        "Validation: the default recipe → the winner, which is optimistic as the best of many trials.": any(
            row.tuned for row in rows
        ),
        "* On the Pareto front of score against this cost.": any(len(t.scored) > 1 for t in board.tables),
        f"† One seed: the interval assumes a deviation between seeds of {100 * assumed_deviation(1):g} "
        "points (less above 90%).": any(row.facts["seed_deviation_assumed"] for row in rows),
        "Epochs as a/b: shortened to a of the recipe's b.": any(row.facts["shortened"] for row in rows),
    }
    return [line for line, needed in lines.items() if needed]


def remarks(row: BoardRow) -> list[str]:
    """What a reader must know about a row before trusting its numbers."""
    facts, found = row.facts, []
    if row.status == "searched":
        found.append("searched only, so not scored on test")
    elif row.status != "done":
        cause = " ".join((facts["error"] or "").split())
        found.append(f"{row.status}: {cause.removesuffix('.')}" if cause else row.status)
    if not row.current:
        found.append("replaced by a newer run")
    if row.entry.data and row.entry.objective != row.metric:
        found.append(f"tuned for {row.entry.objective}")
    if facts["tta"]:
        found.append("uses test-time augmentation")
    if facts["micro_batch"]:
        found.append(f"memory ran short, so batches were split into micro-batches of {facts['micro_batch']}")
    return found


def unequal_budgets(rows: list[BoardRow]) -> list[str]:
    """The parts of the budget in which these rows differ."""
    budgets = [row.entry.budget for row in rows if row.entry.budget]
    unequal = [key for key in ("trials", "epochs", "seeds") if len({getattr(b, key) for b in budgets}) > 1]
    return unequal + ["pruning"] * (len({budget.prune for budget in budgets if budget.trials > 1}) > 1)


def _score(row: BoardRow) -> str:
    return percent(row.facts["score"]) if row.estimate else row.status


def _interval(row: BoardRow) -> str:
    return (
        f"{percent(row.facts['score_low'])}–{percent(row.facts['score_high'])}" if row.estimate else MISSING
    )


def _validation(row: BoardRow) -> str:
    default, winner = row.facts["default_validation_score"], row.facts["validation_score"]
    return f"{percent(default)} → {percent(winner)}" if row.tuned else percent(winner)


def _seeds(row: BoardRow) -> str:
    return "†1" if row.facts["seed_deviation_assumed"] else str(row.facts["seeds"] or MISSING)


def _trials(row: BoardRow) -> str:
    if not row.entry.budget:
        return MISSING
    done, planned = sum(row.facts["trials"].values()), row.entry.budget.trials
    return f"{done}/{planned}" if done < planned else str(done)


def _epochs(row: BoardRow) -> str:
    if not (budget := row.entry.budget):
        return MISSING
    return f"{budget.epochs:g}/{budget.recipe_epochs:g}" if row.facts["shortened"] else f"{budget.epochs:g}"


def _table_notes(table: BoardTable) -> list[str]:
    notes = []
    if eval_set := table.eval_set:
        if eval_set.imbalanced or table.metric != "accuracy":
            name, baseline = METRIC_NAMES[table.metric], percent(table.facts["majority_baseline"])
            notes.append(f"{name} of the majority-class baseline: {baseline}.")
            if table.metric != "accuracy":
                notes[-1] += f" Its top-1: {percent(eval_set.scorer('accuracy').majority_score())}."
        if small := eval_set.small_classes:
            more = f" and {len(small) - 8} more" if len(small) > 8 else ""
            notes.append(f"Under {FEW_IMAGES} test images, too few to judge: {', '.join(small[:8])}{more}.")
        mixed = "Times are from different hardware" if len(table.hardware) > 1 else "Hardware"
        notes.append(f"{mixed}: {'; '.join(table.hardware)}.")
    if unequal := unequal_budgets(table.rows):
        notes.append(f"Budgets differ: {', '.join(unequal)}.")
    if len({row.entry.data.fingerprint for row in table.rows if row.entry.data}) > 1:
        notes.append("These rows share their test images, but not all of their training data.")
    return notes


def _row_notes(table: BoardTable, id_digits: int) -> list[str]:
    uses = Counter(row.entry.model for row in table.rows)
    notes = []
    for row in table.rows:
        if found := remarks(row):
            which = f" ({row.entry.id[:id_digits]})" if uses[row.entry.model] > 1 else ""
            notes.append(f"{row.entry.model}{which}: {'; '.join(found)}.")
    return notes
