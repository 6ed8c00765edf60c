"""Plots of an entry's search: its history, and each setting against the score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmark.report.plots import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Plot,
    PlotEncoder,
    add_legend,
    canvas,
    label,
    logarithmic,
)
from benchmark.search.halving import trial_state
from benchmark.search.importance import FEWEST_TRIALS, importance
from benchmark.store.records import Study, Training, Trial
from benchmark.units import METRIC_NAMES

MARKS: dict[str, dict[str, Any]] = {
    "complete": {"color": BLUE, "marker": "o"},
    "pruned": {"color": GREY, "marker": "o", "markerfacecolor": "none"},
    "winner": {"color": ORANGE, "marker": "*", "markersize": 11},
}


@dataclass(frozen=True)
class SearchRecords:
    """An entry's study, its trials, and the number of the winning trial."""

    study: Study
    trials: list[Trial]
    winner: int | None

    def winning_training(self) -> Training | None:
        return next((t.trainings[-1] for t in self.trials if t.number == self.winner and t.trainings), None)

    def state(self, trial: Trial) -> str:
        state = trial_state(trial, self.study.recipe["epochs"])
        return "winner" if state == "complete" and trial.number == self.winner else state

    def score(self, trial: Trial) -> float:
        return 100 * float(getattr(trial.trainings[-1].validation, self.study.objective))


def search_plots(search: SearchRecords, encode: PlotEncoder) -> Iterator[Plot]:
    if len(search.trials) < 2:
        return
    caption = "Trial 0 is the default recipe. A pruned trial shows its score after a shorter training."
    yield encode(_history(search), "search", caption)
    found = importance(search.study, search.trials)
    if found:
        caption = f"Importance is a rough estimate from {found.trials} trials of {found.epochs:g} epochs."
    else:
        caption = f"Importance needs {FEWEST_TRIALS} trials of one length, with different scores."
    for index, key in enumerate(search.study.space, 1):
        share = f" (importance {found.shares[key]:.0%})" if found and key in found.shares else ""
        figure = _setting(search, key, share)
        yield encode(figure, f"setting-{index}-{key[:24]}", caption if index == 1 else "")


def _scatter(search: SearchRecords, title: str, x: str, place: Callable[[Trial], Any]) -> tuple[Figure, Axes]:
    figure, axes = canvas(title, x, f"{METRIC_NAMES[search.study.objective]}, %")
    placed = [(trial, at) for trial in search.trials if (at := place(trial)) is not None]
    for state, style in MARKS.items():
        if points := [(at, search.score(trial)) for trial, at in placed if search.state(trial) == state]:
            axes.plot(*zip(*points, strict=True), linestyle="", label=state, **style)
    # A failure has no score, so it is marked on the axis and not at 0.
    if failed := [at for trial, at in placed if search.state(trial) == "failed"]:
        on_axis = axes.get_xaxis_transform()
        axes.plot(failed, [0] * len(failed), "x", color=RED, transform=on_axis, clip_on=False, label="failed")
    return figure, axes


def _history(search: SearchRecords) -> Figure:
    figure, axes = _scatter(search, "Validation score by trial", "Trial", lambda trial: trial.number)
    if full := [trial for trial in search.trials if search.state(trial) in ("complete", "winner")]:
        best = list(accumulate(map(search.score, full), max))
        numbers = [trial.number for trial in (*full, search.trials[-1])]
        axes.step(
            numbers, [*best, best[-1]], where="post", color=BLUE, linewidth=1, zorder=1, label="best so far"
        )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return add_legend(figure)


def _setting(search: SearchRecords, key: str, share: str) -> Figure:
    title, axis = f"Validation score by {label(key, 16)}", label(key, 18) + share
    bounds = search.study.space[key]
    values = [trial.settings[key] for trial in search.trials if key in trial.settings]
    if "choices" in bounds:
        names = list(dict.fromkeys(map(str, [*bounds["choices"], *values])))
        places = {t.number: names.index(str(t.settings[key])) for t in search.trials if key in t.settings}
        figure, axes = _scatter(search, title, axis, lambda trial: places.get(trial.number))
        axes.set_xticks(range(len(names)), [label(name, max(6, 28 // len(names))) for name in names])
        axes.set_xlim(-0.5, len(names) - 0.5)
        return add_legend(figure)

    def number(value: Any) -> float | None:
        return value if isinstance(value, int | float) and (value > 0 or not bounds.get("log")) else None

    figure, axes = _scatter(search, title, axis, lambda trial: number(trial.settings.get(key)))
    if bounds.get("log"):
        reached = [bounds["low"], bounds["high"], *filter(None, map(number, values))]
        logarithmic(axes, min(reached), max(reached))
    return add_legend(figure)
