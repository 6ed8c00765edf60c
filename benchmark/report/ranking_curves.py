"""The ROC, precision-recall and reliability curves of an entry's deployed seed on the test images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.leaderboard.eval_set import FEW_IMAGES
from benchmark.leaderboard.evaluation import yes_answers
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.row import BoardRow
from benchmark.metrics.scores import Array, auc_and_average_precision
from benchmark.report.plots import BLUE, GREY, PALETTE, RED, Plot, PlotEncoder, add_legend, canvas, label
from benchmark.units import percent

MOST_POINTS = 200
BINS = 10
CHANCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}
THRESHOLD_MARK: dict[str, Any] = {"marker": "D", "markeredgecolor": "k", "linestyle": "", "clip_on": False}


@dataclass(frozen=True)
class RankingCurve:
    """The rates of one yes-or-no question as its threshold falls."""

    name: str
    rates: Array
    """Three rows: recall, the false alarm rate and precision."""
    areas: Array
    """The ROC AUC and the average precision."""
    chosen: Array | None = None
    """The three rates at the chosen threshold."""


def ranking_plots(row: BoardRow, outputs: Outputs, encode: PlotEncoder) -> Iterator[Plot]:
    if curves := ranking_curves(row, outputs):
        caption = "On the test images, for the deployed seed."
        if outputs.folds:
            caption = "On all images, each predicted by the model of its fold."
        if curves[0].chosen is not None:
            caption += " A diamond marks the result at the threshold, which was set on held-out images."
        yield encode(_roc(curves, _threshold_name(outputs)), "roc", caption)
        caption = "AP is average precision." + (" Each class is set against the rest." * (not row.positive))
        yield encode(_precision_recall(curves, _threshold_name(outputs)), "precision-recall", caption)
    caption = "Points on the diagonal mean that confidence can be trusted. Larger points have more images."
    yield encode(_reliability(row, outputs), "reliability", caption)


def ranking_curves(row: BoardRow, outputs: Outputs) -> list[RankingCurve]:
    """Return a curve for the positive classes, or one for each class, or the mean of many classes' curves."""
    assert row.eval_set
    if not outputs.logits:
        return []
    eval_set, labels, first = row.eval_set, row.eval_set.labels, outputs.logits[0]
    said: list[Array | None]
    if row.positive:
        names, said = [" or ".join(row.positive)], [None]
        if outputs.decision and list(row.positive) == outputs.decision.positive:
            said = [yes_answers(eval_set, outputs)]
    else:
        asked = np.flatnonzero((eval_set.support > 0) & (eval_set.support < len(labels)))
        names, said = [eval_set.classes[index] for index in asked], [None] * len(asked)
        if eval_set.multi_label:
            said = list(row.predictions()[0].T[asked])
    questions = eval_set.target(row.positive).questions(eval_set.aligned(first, outputs.classes), labels)
    many = len(names) > len(PALETTE)
    curves = [
        _curve(name, *question, answers, many)
        for name, question, answers in zip(names, questions, said, strict=False)
    ]
    if not many:
        return curves
    rates, areas = (np.mean([getattr(each, part) for each in curves], axis=0) for part in ("rates", "areas"))
    chosen = [each.chosen for each in curves if each.chosen is not None]
    return [RankingCurve(f"mean of {len(curves):,}", rates, areas, np.mean(chosen, 0) if chosen else None)]


def _curve(name: str, values: Array, positives: Array, said: Array | None, on_grid: bool) -> RankingCurve:
    own, others = np.sort(values[positives]), np.sort(np.delete(values, positives))

    def rates(hits: Any, alarms: Any) -> Array:
        return np.array([hits / len(own), alarms / len(others), hits / np.maximum(hits + alarms, 1)])

    points = MOST_POINTS if on_grid else min(MOST_POINTS, len(own))
    steps = np.arange(1, points + 1)
    cuts = own[-steps * len(own) // points]
    curve = rates(len(own) - own.searchsorted(cuts), len(others) - others.searchsorted(cuts))
    curve[0] = steps / points
    chosen = None if said is None else rates(hits := said[positives].sum(), said.sum() - hits)
    return RankingCurve(name, curve, np.array(auc_and_average_precision(values, positives)), chosen)


def _threshold_name(outputs: Outputs) -> str:
    thresholds = outputs.decision.thresholds if outputs.decision else []
    return f"threshold {thresholds[0]:.3g}" if len(thresholds) == 1 and not outputs.folds else "threshold"


def _square(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure, axes = canvas(title, x, y)
    axes.set(xlim=(-2, 102), ylim=(-2, 102), xticks=range(0, 101, 25), yticks=range(0, 101, 25))
    return figure, axes


def _roc(curves: list[RankingCurve], threshold: str) -> Figure:
    figure, axes = _square("ROC curve", "False alarms (1 − specificity), %", "Sensitivity, %")
    for curve, colour in zip(curves, PALETTE, strict=False):
        recall, alarms, _ = 100 * curve.rates
        name = f"{label(curve.name, 24)}: AUC {percent(curve.areas[0])}"
        axes.step([0, *alarms, 100], [0, *recall, 100], where="post", color=colour, label=name)
    _mark_thresholds(axes, curves, (1, 0), threshold)
    axes.plot([0, 100], [0, 100], label="chance", **CHANCE_LINE)
    return add_legend(figure)


def _precision_recall(curves: list[RankingCurve], threshold: str) -> Figure:
    figure, axes = _square("Precision-recall curve", "Recall, %", "Precision, %")
    for curve, colour in zip(curves, PALETTE, strict=False):
        recall, _, precision = 100 * curve.rates
        name = f"{label(curve.name, 24)}: AP {percent(curve.areas[1])}"
        axes.step([0, *recall], [precision[0], *precision], where="pre", color=colour, label=name)
    _mark_thresholds(axes, curves, (0, 2), threshold)
    return add_legend(figure)


def _mark_thresholds(axes: Axes, curves: list[RankingCurve], rates: tuple[int, int], name: str) -> None:
    for curve, colour in zip(curves, PALETTE if len(curves) > 1 else [RED], strict=False):
        if curve.chosen is not None:
            named = name if curve is curves[0] else None
            axes.plot(*100 * curve.chosen[list(rates)], color=colour, label=named, **THRESHOLD_MARK)


def reliability(row: BoardRow, outputs: Outputs) -> tuple[Array, Array, Array]:
    """Return the mean probability, the share that came true, and the count, for each bin that has answers."""
    assert row.eval_set
    eval_set, target = row.eval_set, row.eval_set.target(row.positive)
    if outputs.logits and (target.positive or target.multi_label):
        chances = target.probabilities(eval_set.aligned(outputs.logits[0], outputs.classes))
        true = eval_set.labels
        if target.positive:
            chances, true = target.positive_probability(chances), target.is_positive(true)
    else:
        stored = row.results.arrays(row.entry.study or "", row.entry.finals[0], "predictions")
        chances = stored["probability"][eval_set.ranked, 0]
        true = eval_set.indexes(outputs.classes)[stored["top"][eval_set.ranked, 0]] == eval_set.labels
    bins = (np.nan_to_num(chances).ravel() * BINS).astype(int).clip(0, BINS - 1)
    counts = np.bincount(bins)
    mean, share = (
        np.bincount(bins, each.ravel())[counts > 0] / counts[counts > 0] for each in (chances, true)
    )
    return mean, share, counts[counts > 0]


def _reliability(row: BoardRow, outputs: Outputs) -> Figure:
    names = "Confidence, %", "Share that is right, %"
    if outputs.logits and (row.positive or (row.eval_set and row.eval_set.multi_label)):
        names = "Predicted probability of yes, %", "Share that is yes, %"
    figure, axes = _square("Reliability", *names)
    mean, share, counts = reliability(row, outputs)
    joined = counts >= FEW_IMAGES
    axes.plot(100 * mean[joined], 100 * share[joined], color=BLUE, linewidth=1, label="test images")
    axes.scatter(100 * mean, 100 * share, 4 + 70 * counts / counts.max(), BLUE, zorder=3, clip_on=False)
    axes.plot([0, 100], [0, 100], label="calibrated", **CHANCE_LINE)
    if (
        (decision := outputs.decision)
        and decision.thresholds
        and decision.positive == list(row.positive) != []
    ):
        name = f"threshold {decision.thresholds[0]:.3g}"
        axes.axvline(100 * decision.thresholds[0], color=RED, linewidth=1, linestyle=":", label=name)
    return add_legend(figure)
