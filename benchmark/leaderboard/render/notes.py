"""The notes and the legend under a leaderboard's tables."""

from collections import defaultdict
from collections.abc import Sequence

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.eval_set import FEW_IMAGES
from benchmark.leaderboard.names import settings_text
from benchmark.leaderboard.row import BoardRow
from benchmark.leaderboard.stats.uncertainty import assumed_deviation
from benchmark.leaderboard.table import BoardTable
from benchmark.leaderboard.verdict import hidden_by_seeds
from benchmark.text import plural, some
from benchmark.units import METRIC_NAMES, metric_name, percent

MOST_NAMED = 8
RUNTIMES = {"onnxruntime": "ONNX Runtime", "torch": "PyTorch"}
SURPRISING_TIE = 0.1
"""A row that is this far behind the best and still shares its rank gets an explanation."""


def legend(board: Board) -> list[str]:
    """Return the lines that explain the full tables."""
    rows = [row for table in board.tables for row in table.rows]
    network, probe = (100 * assumed_deviation(1, probe) for probe in (False, True))
    lines = {
        "Scores are percentages on the test split. Rank is 1 plus the number of rows that are significantly "
        "better.": any(row.rank for row in rows),
        "Validation: the default recipe → the winner, which is optimistic as the best of many trials.": any(
            row.tuned for row in rows
        ),
        "* On the Pareto front of score against this cost.": any(len(t.scored) > 1 for t in board.tables),
        f"† One seed: the interval assumes that seeds deviate by {network:g} points, or {probe:g} for a "
        "probe (less above 90%).": any(row.facts["seed_deviation_assumed"] for row in rows),
        "Epochs as a/b: shortened to a of the recipe's b.": any(row.facts["shortened"] for row in rows),
    }
    return [line for line, needed in lines.items() if needed]


def short_legend(board: Board) -> list[str]:
    """Return the lines under the short tables."""
    if not (rows := [row for table in board.tables for row in table.scored]):
        return []
    return [f"Scores are in %. {_latency_note(rows)}", "For every column and note: bench leaderboard --full"]


def table_notes(table: BoardTable, names: Sequence[str], full: bool) -> list[str]:
    """Return the notes under a table whose rows have these names. Without `full`, only the pressing ones."""
    notes = []
    if eval_set := table.eval_set:
        if twins := len(eval_set.record.twins):
            notes.append(f"Only As given counts the {plural(twins, 'test image')} with a twin in training.")
        if table.metric != "auc" and (eval_set.imbalanced or (full and table.metric != "accuracy")):
            name, baseline = METRIC_NAMES[table.metric], percent(table.facts["majority_baseline"])
            notes.append(f"{name} of the majority-class baseline: {baseline}.")
            if table.metric != "accuracy" and not eval_set.multi_label:
                notes[-1] += f" Its top-1: {percent(eval_set.scorer('accuracy').majority_score())}."
        if full and (small := eval_set.small_classes):
            notes.append(f"Under {FEW_IMAGES} test images, too few to judge: {some(small, MOST_NAMED)}.")
        if len(table.hardware) > 1:
            notes.append(f"Times are from different hardware: {'; '.join(table.hardware)}.")
        elif full:
            notes.append(f"Hardware: {table.hardware[0]}.")
        notes += [_latency_note(table.scored)] * full + _tie_note(table)
    if full and (unequal := unequal_budgets(table.rows)):
        notes.append(f"Budgets differ: {', '.join(unequal)}.")
    if len({row.entry.data.fingerprint for row in table.rows if row.entry.data}) > 1:
        notes.append("These rows share their test images, but not all of their training data.")
    remarked = defaultdict(list)
    for row, name in zip(table.rows, names, strict=True):
        changed = [f"run with {settings_text(row.entry.variant)}"] * bool(full and row.entry.variant)
        if found := remarks(row) + changed:
            remarked["; ".join(found)].append(name)
    return notes + [f"{', '.join(which)}: {remark}." for remark, which in remarked.items()]


def remarks(row: BoardRow) -> list[str]:
    """Return what a reader must know about a row before trusting its numbers."""
    entry, facts, found = row.entry, row.facts, []
    if row.status == "searched":
        found.append("searched only, so not scored on test")
    elif row.status != "done":
        cause = " ".join((facts["error"] or "").split())
        found.append(f"{row.status}: {cause.removesuffix('.')}" if cause else row.status)
    elif row.eval_set and not row.estimate:
        defined = row.eval_set.scorer(row.metric, row.positive).is_defined
        cause = "its probabilities were not stored" if defined else "the test images are all of one kind"
        found.append(f"no {metric_name(row.metric)}, because {cause}")
    if entry.trials.failed:
        found.append(f"{entry.trials.failed:,} of {plural(sum(facts['trials'].values()), 'trial')} failed")
    if row.recipe_won and not row.recommended:
        found.append("tuning found nothing better than the recipe")
    if entry.budget and facts["shortened"] and row.finals:
        found.append(f"shortened to {entry.budget.epochs:g} of {plural(entry.budget.recipe_epochs, 'epoch')}")
    if not row.current:
        found.append("replaced by a newer run")
    if entry.data and entry.objective != row.metric:
        found.append(f"tuned for {metric_name(entry.objective)}")
    if facts["tta"]:
        found.append("uses test-time augmentation")
    if facts["micro_batch"]:
        found.append(f"memory ran short, so batches were split into micro-batches of {facts['micro_batch']}")
    return found


def unequal_budgets(rows: list[BoardRow]) -> list[str]:
    """Return the parts of the budget in which these rows differ."""
    budgets = [row.entry.budget for row in rows if row.entry.budget]
    unequal = [key for key in ("trials", "epochs", "seeds") if len({getattr(b, key) for b in budgets}) > 1]
    return unequal + ["pruning"] * (len({budget.prune for budget in budgets if budget.trials > 1}) > 1)


def _latency_note(rows: list[BoardRow]) -> str:
    ways = defaultdict(list)
    for row in rows:
        device = row.finals[0].training.hardware.device
        on_cpu = device == "cpu" or row.facts["latency_runtime"] == "onnxruntime"
        where = plural(row.facts["latency_threads"], "thread") if on_cpu else "the GPU"
        ways[f"{RUNTIMES[row.facts['latency_runtime']]} on {where}"].append(row.label)
    usual, *others = sorted(ways, key=lambda way: -len(ways[way]))
    exceptions = "".join(f"; {way} for {some(dict.fromkeys(ways[way]), MOST_NAMED)}" for way in others)
    return f"Latency is for one image, in {usual}{exceptions}."


def _tie_note(table: BoardTable) -> list[str]:
    best, last = table.scored[0], [row for row in table.scored if row.rank == table.scored[0].rank][-1]
    if best.facts["score"] - last.facts["score"] < SURPRISING_TIE or not (why := hidden_by_seeds(best, last)):
        return []
    return [f"{best.label} and {last.label} share a rank because {why}"]
