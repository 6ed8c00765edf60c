"""The tables that sum up an entry: its scores, settings, members, folds and yes-or-no answers."""

from statistics import fmean
from typing import Any

import numpy as np

from benchmark.leaderboard.evaluation import RATES, yes_answers
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.row import BoardRow
from benchmark.metrics.scores import answer_scores
from benchmark.report.trials import SearchRecords
from benchmark.store.records import Scores
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import METRIC_NAMES, MISSING, percent, setting

SCORE_NAMES = METRIC_NAMES | {"top3": "Top-3", "top5": "Top-5", "weighted_f1": "Weighted F1"}


def scores_grid(row: BoardRow) -> Grid | None:
    entry, facts = row.entry, row.facts

    def means(*runs: Scores | None) -> dict[str, float | None]:
        values: dict[str, list[Any]] = {
            key: [getattr(run, key, None) for run in runs] for key in Scores.model_fields
        }
        return {key: None if None in found or not found else fmean(found) for key, found in values.items()}

    splits = {
        "Train": means(*(final.train for final in row.finals)),
        "Default": means(entry.default_validation if row.tuned else None),
        "Validation": means(entry.validation),
        "Test": {key: facts[key] for key in Scores.model_fields},
    }
    splits = {name: found for name, found in splits.items() if found["accuracy"] is not None}
    keys = [key for key in Scores.model_fields if any(found[key] is not None for found in splits.values())]
    names = [SCORE_NAMES.get(key) or key.replace("_", " ").capitalize() for key in keys]
    columns = [GridColumn(name, [_score(key, found[key]) for key in keys]) for name, found in splits.items()]
    notes = {
        "Default is the validation score of the model's own recipe. Validation is that of the winning trial, "
        "which is optimistic because it is the best of many.": row.tuned,
        "Accuracy is the share of images that have every label right.": entry.data and entry.data.multi_label,
        f"Test leaves out {plural(facts['test_twins'] or 0, 'image')} with a twin among the training images. "
        f"With them, the score is {percent(facts['score_as_given'])}.": facts["test_twins"],
    }
    shown = [note for note, applies in notes.items() if applies]
    return Grid("Scores", [GridColumn("", names, text=True, key=True), *columns], shown) if columns else None


def settings_grid(row: BoardRow, search: SearchRecords | None) -> Grid | None:
    if not (best := row.entry.best):
        return None
    columns = [
        GridColumn("", list(best), text=True, key=True),
        GridColumn("Chosen", [setting(value) for value in best.values()]),
    ]
    if search and search.trials and search.trials[0].number == 0:
        default, space = search.trials[0].settings, search.study.space
        ranges = [_range(space[key]) if key in space else MISSING for key in best]
        columns += [
            GridColumn("Default", [setting(default.get(key, MISSING)) for key in best]),
            GridColumn("Searched", ranges, text=True),
        ]
    return Grid("Settings", columns)


def members_grid(row: BoardRow) -> Grid | None:
    if not (row.finals and (members := row.finals[0].members)):
        return None
    names, ids = [member.model for member in members], [member.entry for member in members]
    columns = [
        GridColumn("Model", names, text=True, key=True, entries=ids),
        GridColumn("Weight", [f"{member.weight:.2f}" for member in members]),
        GridColumn("Id", ids, text=True),
    ]
    return Grid("Members", columns, ["The ensemble averages its members' logits with these weights."])


def decision_grid(row: BoardRow, outputs: Outputs) -> Grid | None:
    """Count the deployed seed's yes-or-no answers against the truth."""
    if not ((decision := outputs.decision) and decision.positive and outputs.logits and row.eval_set):
        return None
    eval_set = row.eval_set
    said = yes_answers(eval_set, outputs)
    truth = eval_set.target(decision.positive).is_positive(eval_set.labels)
    columns = [
        GridColumn("Truth", ["Yes", "No"], text=True, key=True),
        GridColumn("Said yes", [f"{(said & kind).sum():,}" for kind in (truth, ~truth)]),
        GridColumn("Said no", [f"{(~said & kind).sum():,}" for kind in (truth, ~truth)]),
    ]
    notes = [
        "{}: {}% (95% interval {} to {}).".format(
            name.capitalize(), *(percent(row.facts[name + end]) for end in ("", "_low", "_high"))
        )
        for name in RATES
        if row.facts[name] is not None
    ]
    if decision.thresholds:
        aim = f", for a recall of {100 * decision.recall:g}%" if decision.recall is not None else ""
        if decision.false_alarms is not None:
            aim = f", for {100 * decision.false_alarms:g}% false alarms"
        origin = f" It was set on held-out images{aim}." if aim else ""
        folds = " Each fold was tested at a threshold of its own." if outputs.folds else ""
        notes.append(f"The threshold is a probability of {decision.thresholds[0]:.3g}.{origin}{folds}")
    return Grid(f"Is it {' or '.join(decision.positive)}?", columns, notes)


def folds_grid(row: BoardRow, outputs: Outputs) -> Grid | None:
    if not (outputs.folds and row.eval_set):
        return None
    eval_set, answers = row.eval_set, row.predictions()
    folds, labels = np.array(outputs.folds)[eval_set.ranked], eval_set.labels
    logits = [eval_set.aligned(each, outputs.classes) for each in outputs.logits]

    def score(fold: int) -> float | None:
        own, target = folds == fold, eval_set.target(row.positive)
        if not eval_set.scorer(row.metric, row.positive).needs_logits:
            return fmean(answer_scores(labels[own], seed[own])[row.metric] for seed in answers)
        return fmean(target.value(seed[own], labels[own], row.metric) for seed in logits) if logits else None

    numbers, sizes = np.unique(folds, return_counts=True)
    columns = [
        GridColumn("Fold", [str(number + 1) for number in numbers], text=True, key=True),
        GridColumn("Images", [f"{size:,}" for size in sizes]),
        GridColumn(METRIC_NAMES[row.metric], [percent(score(number)) for number in numbers]),
    ]
    note = "Each image was tested by a model that had not seen its fold. The deployed model trained on all."
    return Grid("Cross-validation", columns, [note])


def _score(key: str, value: float | None) -> str:
    return f"{value:.3f}" if key == "log_loss" and value is not None else percent(value)


def _range(bounds: dict[str, Any]) -> str:
    if "choices" in bounds:
        return ", ".join(map(setting, bounds["choices"]))
    return f"{setting(bounds['low'])} to {setting(bounds['high'])}{', log' if bounds.get('log') else ''}"
