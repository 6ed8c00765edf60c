"""The report's section on one entry."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from benchmark.errors import StoreError
from benchmark.leaderboard.render.views import remarks
from benchmark.leaderboard.row import Row
from benchmark.report.classes import ClassResults
from benchmark.report.curves import training_plots
from benchmark.report.mistakes import Mistake, confident_mistakes
from benchmark.report.plots import Plot, Printer, slug
from benchmark.report.trials import Search, search_plots
from benchmark.store.records import Scores
from benchmark.tables import Column, Grid
from benchmark.units import MISSING, percent, plural, setting

SCORE_NAMES = {"accuracy": "Top-1", "top3": "Top-3", "top5": "Top-5"}


@dataclass
class Details:
    row: Row
    notes: list[str]
    problems: list[str] = field(default_factory=list)
    summary: list[Grid] = field(default_factory=list)
    training: list[Plot] = field(default_factory=list)
    search: list[Plot] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    matrix: Plot | None = None
    classes: list[Grid] = field(default_factory=list)
    mistakes: list[Mistake] | None = None


def anchor(row: Row) -> str:
    """Names the entry's section and starts the names of its plots."""
    return slug(f"{row.entry.dataset[-24:]}-{row.entry.model[-40:]}-{row.entry.id}")


def describe_entry(row: Row, printer: Printer) -> Details:
    """Whatever can be shown: a part whose records are damaged is left out and named in `problems`."""
    details, name, search = Details(row, remarks(row)), anchor(row), None
    try:
        search = _read_search(row)
    except StoreError as error:
        details.problems.append(str(error))
    details.summary = [grid for grid in (_scores(row), _settings(row, search)) if grid]
    details.training = list(training_plots(row, search.winning_training() if search else None, name, printer))
    if search:
        details.search = list(search_plots(search, name, printer))
        causes = Counter(trial.error for trial in search.trials if trial.error)
        details.failures = [f"{plural(n, 'trial')} failed: {cause}" for cause, n in causes.most_common(5)]
    if row.estimate:
        classes = ClassResults(row)
        details.matrix = classes.matrix(name, printer)
        details.classes = [grid for grid in (classes.table(), classes.pairs()) if grid]
        try:
            details.mistakes = confident_mistakes(row)
        except StoreError as error:
            details.problems.append(str(error))
    return details


def _read_search(row: Row) -> Search | None:
    entry = row.entry
    if not (entry.study and entry.budget and entry.budget.trials and any(row.facts["trials"].values())):
        return None
    return Search(row.results.study(entry.study), row.results.trials(entry.study), entry.best_trial)


def _scores(row: Row) -> Grid | None:
    validation, default = row.entry.validation, row.entry.default_validation
    splits = {
        "Train": [final.train for final in row.finals],
        "Validation, default": [default] if default and row.tuned else [],
        "Validation, winner" if row.tuned else "Validation": [validation] if validation else [],
        "Test": [final.test for final in row.finals],
    }

    def cell(key: str, runs: list[Scores]) -> str:
        values = [getattr(run, key) for run in runs]
        if None in values:
            return MISSING
        return f"{fmean(values):.3f}" if key == "log_loss" else percent(fmean(values))

    keys = list(Scores.model_fields)
    names = [SCORE_NAMES.get(key) or key.replace("_", " ").capitalize().replace("f1", "F1") for key in keys]
    columns = [Column(split, [cell(key, runs) for key in keys]) for split, runs in splits.items() if runs]
    notes = ["The winner's validation scores are optimistic: it is the best of many."] if row.tuned else []
    return Grid("Scores", [Column("", names, text=True), *columns], notes) if columns else None


def _settings(row: Row, search: Search | None) -> Grid | None:
    if not (best := row.entry.best):
        return None
    columns = [Column("", list(best), text=True), Column("Chosen", [setting(v) for v in best.values()])]
    if search and search.trials and search.trials[0].number == 0:
        default, space = search.trials[0].settings, search.study.space
        columns += [
            Column("Default", [setting(default.get(key, MISSING)) for key in best]),
            Column("Searched", [_bounds(space[key]) if key in space else MISSING for key in best], text=True),
        ]
    return Grid("Settings", columns)


def _bounds(bounds: dict[str, Any]) -> str:
    if "choices" in bounds:
        return ", ".join(map(setting, bounds["choices"]))
    return f"{setting(bounds['low'])} to {setting(bounds['high'])}{', log' if bounds.get('log') else ''}"
