"""The table of the candidates that were raced on a dataset, and of how far each got."""

from collections.abc import Sequence

from benchmark.leaderboard.row import BoardRow
from benchmark.tables import Grid, GridColumn
from benchmark.text import plural
from benchmark.units import METRIC_NAMES, MISSING, duration, percent

OUTCOMES = ("finalist", "dropped", "not tried", "unavailable")
NOTE = (
    "Scores are on held-out training images, never on test. Candidates that were scored with different "
    "numbers of images cannot be compared."
)


def screening_grid(rows: Sequence[BoardRow]) -> Grid | None:
    """Return the newest screening behind these rows, with the candidates that got furthest first."""
    newest = max(
        (row for row in rows if row.entry.screening), key=lambda row: row.entry.updated, default=None
    )
    if newest is None:
        return None
    screening = newest.results.screening(newest.entry.screening or "")
    found = sorted(
        screening.candidates, key=lambda c: (OUTCOMES.index(c.outcome), -c.images, -(c.score or 0))
    )
    columns = [
        GridColumn("Candidate", [each.name for each in found], text=True, key=True),
        GridColumn("Outcome", [each.outcome for each in found], text=True),
        GridColumn(METRIC_NAMES[screening.objective], [percent(each.score) for each in found]),
        GridColumn("Images", [f"{each.images:,}" if each.images else MISSING for each in found]),
        GridColumn("Time", [duration(each.seconds or None) for each in found]),
        GridColumn("Why", [each.reason for each in found], text=True),
    ]
    out = sum(each.outcome != "finalist" for each in found)
    return Grid(f"Screening: {out:,} of {plural(len(found), 'candidate')} screened out", columns, [NOTE])
