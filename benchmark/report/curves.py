"""Plots of an entry's training: curves, learning rate, and the score on each split."""

from collections.abc import Iterator
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.leaderboard.row import Row
from benchmark.report.plots import BLUE, GREEN, GREY, ORANGE, Plot, Printer, canvas
from benchmark.store.records import Point, Training
from benchmark.units import METRIC_NAMES, percent

TRAIN, VALIDATION, TEST = GREY, ORANGE, BLUE


def training_plots(row: Row, winner: Training | None, name: str, printer: Printer) -> Iterator[Plot]:
    """`winner` is the winning trial's longest training."""
    trainings = row.trainings() or ([winner] if winner else [])
    if not trainings:
        return
    validated = [each for each in trainings if any(p.validation_accuracy is not None for p in each.curve)]
    if not row.finals:
        source = "From the winning trial."
    elif validated:
        source = "One line for each final seed."
    elif winner:
        validated = [winner]
        source = "Train: each final seed. Validation: the winning trial, since the finals trained on it too."
    else:
        source = "One line for each final seed. No run held the validation split out."
    if any(training.curve for training in trainings):
        yield printer(_curves("accuracy", trainings, validated), f"{name}-accuracy", source)
        yield printer(
            _curves("loss", trainings, validated),
            f"{name}-loss",
            "Train curves are measured on the augmented batches.",
        )
    if trainings[0].rates:
        phases = ", ".join(f"{point.phase + 1} at {point.size} px" for _, point in _phases(trainings[0]))
        yield printer(_learning_rate(trainings[0]), f"{name}-learning-rate", phases and f"Phases: {phases}.")
    if row.finals:
        caption = "Train: up to 1,000 images, not augmented."
        caption += " Validation: the winning trial, so optimistic." if row.tuned else ""
        yield printer(_splits(row), f"{name}-splits", caption)


def _curves(what: str, trainings: list[Training], validated: list[Training]) -> Figure:
    scale = 100 if what == "accuracy" else 1
    figure, axes = canvas(what.capitalize(), "Epoch", "%" if what == "accuracy" else "")
    for split, colour, runs in (("train", TRAIN, trainings), ("validation", VALIDATION, validated)):
        for index, run in enumerate(runs):
            values = ((point.epoch, getattr(point, f"{split}_{what}")) for point in run.curve)
            if points := [(epoch, scale * value) for epoch, value in values if value is not None]:
                axes.plot(
                    *zip(*points, strict=True),
                    color=colour,
                    alpha=0.45 if index else 1,
                    marker="." if len(points) < 15 else "",
                    label=None if index else split,
                )
    first = trainings[0]
    if first.curve and first.kept_epoch < first.curve[-1].epoch:
        axes.axvline(first.kept_epoch, color=GREEN, linewidth=1, linestyle=":", label="epoch kept")
    _mark_phases(axes, first, named=False)
    axes.legend(loc="lower right" if what == "accuracy" else "upper right")
    return figure


def _learning_rate(training: Training) -> Figure:
    figure, axes = canvas("Learning rate", "Epoch")
    axes.plot(*zip(*training.rates, strict=True), color=GREEN)
    axes.set_ylim(0, 1.25 * max(rate for _, rate in training.rates) or 1)
    axes.yaxis.set_major_formatter("{x:.3g}")
    _mark_phases(axes, training, named=True)
    return figure


def _phases(training: Training) -> list[tuple[float, Point]]:
    """Each phase's start and first point, if there are several."""
    # A point describes the epoch that ends at it, so a phase starts at the point before its first.
    later = [(a.epoch, b) for a, b in pairwise(training.curve) if a.phase != b.phase]
    return [(0, training.curve[0]), *later] if later else []


def _mark_phases(axes: Axes, training: Training, *, named: bool) -> None:
    for epoch, point in _phases(training):
        if epoch:
            axes.axvline(epoch, color=GREY, linewidth=0.8, linestyle="--")
        if named:
            axes.text(epoch, 0.99, f" {point.phase + 1}", transform=axes.get_xaxis_transform(), va="top")


def _splits(row: Row) -> Figure:
    figure, axes = canvas(f"{METRIC_NAMES[row.metric]} by split", y="%")
    train = sum(getattr(final.train, row.metric) for final in row.finals) / len(row.finals)
    bars = [("train", train, TRAIN), ("validation", row.facts["validation_score"], VALIDATION)]
    bars = [bar for bar in bars if bar[1] is not None] + [("test", row.facts["score"], TEST)]
    names, scores, colours = zip(*bars, strict=True)
    axes.bar(range(len(bars)), [100 * score for score in scores], color=colours, width=0.6)
    axes.vlines(len(bars) - 1, 100 * row.facts["score_low"], 100 * row.facts["score_high"], color="black")
    for place, (score, top) in enumerate(zip(scores, [*scores[:-1], row.facts["score_high"]], strict=True)):
        axes.text(place, 100 * top + 1.5, percent(score), ha="center")
    axes.set_xticks(range(len(bars)), names)
    axes.set_ylim(0, 110)
    axes.set_yticks(range(0, 101, 25))
    axes.xaxis.grid(False)
    return figure
