"""The tables of a leaderboard, as the terminal, Markdown and the report show them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.render.notes import legend, short_legend, table_notes
from benchmark.leaderboard.render.overview import overview_grids
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.table import BoardTable
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import METRIC_NAMES, MISSING, TRACK_NAMES, count, duration, milliseconds, percent

SHORTEST_ID = 6
SHORT_METRIC_NAMES = METRIC_NAMES | {"balanced_accuracy": "Balanced", "average_precision": "AP"}


def board_grids(board: Board, full: bool = True) -> list[Grid]:
    """Return each dataset's verdict and tables, an overview of several datasets, and the legend."""
    digits, grids, said = id_length(board), [], defaultdict[str, str](str)
    for table in board.tables:
        if table.title not in said:
            said[table.title] = board.verdicts.get(table.title, "")
            grids.append(Grid(table.title + _sizes(table), [], intro=said[table.title]))
        grid = table_grid(table, digits, full)
        # The two tracks of a dataset share some notes, and the verdict may have explained a tie.
        notes = [note for note in grid.notes if note.split(" share a rank ")[-1] not in said[table.title]]
        said[table.title] += " ".join(notes)
        grids.append(replace(grid, title=TRACK_NAMES[table.track].capitalize(), notes=notes))
        grids += filter(None, [threshold_grid(table)])
    if not grids:
        return [Grid("No results yet.", [])]
    grids += overview_grids(board, detailed=False)
    return [*grids, Grid("", [], legend(board) if full else short_legend(board))]


def id_length(board: Board) -> int:
    """Return how many characters of an id tell it from the others."""
    ids, digits = {row.entry.id for table in board.tables for row in table.rows}, SHORTEST_ID
    while len({each[:digits] for each in ids}) < len(ids):
        digits += 1
    return digits


def table_grid(table: BoardTable, id_digits: int, full: bool = True) -> Grid:
    """Return a table with all its columns and notes, or the short one that fits a line of a terminal."""
    rows, eval_set = table.rows, table.eval_set
    uses = Counter(row.label for row in rows)
    names = [row.label + f" {row.entry.id[:id_digits]}" * (uses[row.label] > 1) for row in rows]

    def column(header: str, cell: Callable[[BoardRow], str], **style: Any) -> GridColumn:
        return GridColumn(header, [cell(row) for row in rows], **style)

    def fact(header: str, key: str, unit: Callable[[Any], str] = percent, **style: Any) -> GridColumn:
        marked = full and len(table.scored) > 1
        return column(
            header, lambda row: "*" * (marked and key in row.fronts) + unit(row.facts[key]), **style
        )

    columns = [
        column("Rank", lambda row: str(row.rank or MISSING)),
        _name_column(rows, [row.label for row in rows] if full else names),
        column(SHORT_METRIC_NAMES[table.metric], _score),
        column("95% interval", lambda row: _interval(row, "score")),
    ]
    if eval_set and eval_set.record.twins:
        columns.append(fact("As given", "score_as_given"))
    multi_label = eval_set and eval_set.multi_label
    if multi_label and table.metric != "macro_f1":
        columns.append(column("Macro F1", lambda row: _with_interval(row, "macro_f1"), optional=not full))
    if not full:
        columns += [
            fact("Latency", "latency_ms", milliseconds, optional=True),
            fact("Train", "train_seconds", duration, optional=True),
            column("Trials", _trials, optional=True),
            column("Seeds", lambda row: str(row.facts["seeds"] or MISSING), optional=True),
            column("Id", lambda row: row.entry.id[:id_digits], text=True, optional=True),
        ]
    else:
        if table.metric != "accuracy":
            columns.append(fact("All right" if multi_label else "Top-1", "accuracy"))
        if table.metric != "auc" and any(row.positive for row in rows):
            columns.append(column("ROC AUC", lambda row: _with_interval(row, "auc")))
        columns += [
            column("Validation", _validation),
            column("Seeds", _seeds),
            column("Id", lambda row: row.entry.id[:id_digits], text=True),
            column("Trials", _trials, starts_part=True),
            column("Epochs", _epochs),
            fact("Params", "parameters", count),
            fact("FLOPs", "flops", count),
            fact("Latency", "latency_ms", milliseconds),
            column("Search", lambda row: duration(row.facts["search_seconds"] or None)),
            fact("Train", "train_seconds", duration),
        ]
    title = f"{table.title}, {TRACK_NAMES[table.track]}{_sizes(table)}"
    return Grid(title, columns, table_notes(table, names, full))


def threshold_grid(table: BoardTable) -> Grid | None:
    """Return the test sensitivity and specificity of the rows that answer a yes-or-no question."""
    rows = [r for r in table.rows if r.facts["sensitivity"] is not None or r.facts["specificity"] is not None]
    if not rows:
        return None
    questions = [_question(row) for row in rows]
    columns = [
        _name_column(rows, [row.label for row in rows]),
        GridColumn("Sensitivity", [_with_interval(row, "sensitivity") for row in rows]),
        GridColumn("Specificity", [_with_interval(row, "specificity") for row in rows]),
    ]
    if len(set(questions)) == 1:
        return Grid(f"Finding {questions[0]}", columns)
    return Grid("Yes-or-no answers", [*columns, GridColumn("Finding", questions, text=True)])


def _question(row: BoardRow) -> str:
    decision = row.entry.decision
    assert decision
    classes = " or ".join(decision.positive)
    if decision.recall is not None:
        return f"{classes}, with the threshold set for {100 * decision.recall:g}% recall"
    if decision.false_alarms is not None:
        return f"{classes}, with the threshold set for {100 * decision.false_alarms:g}% false alarms"
    return classes


def _name_column(rows: list[BoardRow], names: list[str]) -> GridColumn:
    return GridColumn("Model", names, text=True, key=True, shorten=True, entries=[r.entry.id for r in rows])


def _sizes(table: BoardTable) -> str:
    if not (eval_set := table.eval_set):
        return ""
    folds = {row.facts["folds"] for row in table.scored}
    how = f" in {folds.pop()} folds" if len(folds) == 1 and None not in folds else ""
    return f": {plural(len(eval_set.labels), 'test image')}{how}, {plural(len(eval_set.support), 'class')}"


def _score(row: BoardRow) -> str:
    return percent(row.facts["score"]) if row.estimate or row.status == "done" else row.status


def _interval(row: BoardRow, key: str) -> str:
    low, high = row.facts[f"{key}_low"], row.facts[f"{key}_high"]
    return MISSING if low is None else f"{percent(low)}–{percent(high)}"


def _with_interval(row: BoardRow, key: str) -> str:
    known = row.facts[f"{key}_low"] is not None
    return percent(row.facts[key]) + f" ({_interval(row, key)})" * known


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
