"""What a run tells whoever is watching it."""

from dataclasses import dataclass

from benchmark.store.records import Budget, Status
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import duration, metric_name

LONG_PLAN_SECONDS = 2 * 3600


@dataclass(frozen=True)
class Standing:
    """How far one entry has come."""

    label: str
    status: Status
    wanted: Budget
    budget: Budget
    trials: int
    finals: int
    best: float | None
    """The objective on validation, of the best full-length trial."""
    doing: str
    seconds: float | None
    """One worker's time for what is left."""
    objective: str = "accuracy"


class Observer:
    """Receives the events of a run. This base class ignores them, and the displays override its methods."""

    def say(self, message: str) -> None:
        """Show something that the user should know."""

    def preparing(self, what: str, done: int, total: int | None) -> None:
        """Show how far the reading or decoding of data has come."""

    def planned(self, standings: list[Standing], workers: str, seconds: float, limit: float | None) -> None:
        """Show the plan and its estimated time. After a screening, this is the plan for its finalists."""

    def finished(self, label: str, title: str, result: str) -> None:
        """Show that a job has ended."""

    def update(self, standings: list[Standing], seconds_left: float) -> None:
        """Show how things stand. This is called about twice a second."""


def plan_lines(standings: list[Standing], workers: str, seconds: float, limit: float | None) -> list[str]:
    """Put the arguments of `Observer.planned` into words."""
    within = f", within a limit of {duration(limit)}" if limit else ""
    lines = [f"Plan, on {workers}:", *(f"  {_plan_line(each)}" for each in standings)]
    lines.append(f"Estimated time: {duration(seconds)}{within}.")
    if seconds > LONG_PLAN_SECONDS and not limit:
        lines.append("That is a long run. With --time 30m, for example, bench cuts the plan to fit.")
    return lines


def standings_grid(standings: list[Standing], seconds_left: float) -> Grid:
    """Lay the arguments of `Observer.update` out as a table."""
    objectives = {each.objective for each in standings}
    best = f"Best {metric_name(objectives.pop())}" if len(objectives) == 1 else "Best score"

    def counted(done: int, total: int) -> str:
        return f"{done}/{total}" if total else ""

    states = [each.doing or ("waiting" if each.status == "unfinished" else each.status) for each in standings]
    columns = [
        GridColumn("Entry", [each.label for each in standings], text=True, key=True),
        GridColumn("Trials", [counted(each.trials, each.budget.trials) for each in standings]),
        GridColumn(best, ["" if each.best is None else f"{each.best:.1%}" for each in standings]),
        GridColumn("Finals", [counted(each.finals, each.budget.seeds) for each in standings]),
        GridColumn("Now", states, text=True),
    ]
    left = f"About {duration(seconds_left)} left. " if seconds_left else ""
    return Grid("", columns, [f"{left}Scores are on validation images."])


def _plan_line(standing: Standing) -> str:
    if standing.status == "skipped":
        return f"{standing.label}: does not fit in the time, even shortened"
    parts = []
    for name in ("trial", "epoch", "seed"):
        has, wanted = getattr(standing.budget, f"{name}s"), getattr(standing.wanted, f"{name}s")
        parts.append(plural(has, name) + (f" (cut from {wanted:g})" if has < wanted else ""))
    work = "no estimate" if standing.seconds is None else f"{duration(standing.seconds)} of one worker"
    state = work if standing.status == "unfinished" else standing.status
    return f"{standing.label}: {', '.join(parts)}; {state}"
