"""Plots of an entry's training: curves, learning rate, and the score on each split."""

from collections.abc import Iterator
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.leaderboard.row import BoardRow
from benchmark.report.plots import BLUE, GREEN, GREY, ORANGE, Plot, PlotEncoder, add_legend, canvas
from benchmark.store.records import Point, Training
from benchmark.units import METRIC_NAMES, percent

TRAIN, VALIDATION, TEST = GREY, ORANGE, BLUE


def training_plots(row: BoardRow, winner: Training | None, encode: PlotEncoder) -> Iterator[Plot]:
    """Yield the plots that the entry has data for. `winner` is the winning trial's longest training."""
    trainings = row.trainings() or ([winner] if winner else [])
    if not trainings:
        return
    validated = [each for each in trainings if any(p.validation_accuracy is not None for p in each.curve)]
    if not row.finals:
        source = "These curves are the winning trial's."
    elif validated:
        source = "There is one line for each final seed."
    elif winner:
        validated = [winner]
        source = "Validation is the winning trial's, because the final seeds also trained on those images."
    else:
        source = "There is one line for each final seed. None of them held the validation split out."
    if any(training.curve for training in trainings):
        yield encode(_curves("accuracy", trainings, validated), "accuracy", source)
        yield encode(
            _curves("loss", trainings, validated),
            "loss",
            "Train curves are measured on the augmented batches.",
        )
    if trainings[0].rates:
        phases = ", ".join(f"{point.phase + 1} at {point.size} px" for _, point in _phases(trainings[0]))
        yield encode(_learning_rate(trainings[0]), "learning-rate", phases and f"Phases: {phases}.")
    if row.estimate:
        caption = "Train is scored on up to 1,000 images, without augmentation."
        caption += " Validation is the best of many trials, and so optimistic." if row.tuned else ""
        yield encode(_splits(row), "splits", caption)


def _curves(what: str, trainings: list[Training], validated: list[Training]) -> Figure:
    scale = 100 if what == "accuracy" else 1
    figure, axes = canvas(f"{what.capitalize()} by epoch", "Epoch", "Accuracy, %" if scale > 1 else "Loss")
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
    axes.set_xlim(left=0)
    return add_legend(figure)


def _learning_rate(training: Training) -> Figure:
    figure, axes = canvas("Learning rate by epoch", "Epoch", "Learning rate", left=0.8)
    axes.plot(*zip(*training.rates, strict=True), color=GREEN)
    axes.set_ylim(0, 1.25 * max(rate for _, rate in training.rates) or 1)
    axes.yaxis.set_major_formatter("{x:.3g}")
    _mark_phases(axes, training, named=True)
    return add_legend(figure) if _phases(training) else figure


def _phases(training: Training) -> list[tuple[float, Point]]:
    """Return each phase's starting epoch and first point, or nothing if there is only one phase."""
    # A point describes the epoch that ends at it, so a phase starts at the point before its first.
    later = [(a.epoch, b) for a, b in pairwise(training.curve) if a.phase != b.phase]
    return [(0, training.curve[0]), *later] if later else []


def _mark_phases(axes: Axes, training: Training, *, named: bool) -> None:
    for number, (epoch, point) in enumerate(_phases(training)):
        if number:
            name = "new phase" if number == 1 else None
            axes.axvline(epoch, color=GREY, linewidth=0.8, linestyle="--", label=name)
        if named:
            axes.text(epoch, 0.99, f" {point.phase + 1}", transform=axes.get_xaxis_transform(), va="top")


def _splits(row: BoardRow) -> Figure:
    figure, axes = canvas(
        f"{METRIC_NAMES[row.metric]} by split", y=f"{METRIC_NAMES[row.metric]}, %", bottom=0.42
    )
    trains = [getattr(final.train, row.metric) for final in row.finals]
    train = None if None in trains else sum(trains) / len(trains)
    bars = [("train", train, TRAIN), ("validation", row.facts["validation_score"], VALIDATION)]
    bars = [bar for bar in bars if bar[1] is not None] + [
        ("test, with\n95% interval", row.facts["score"], TEST)
    ]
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
