"""The report's section on one entry."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from benchmark.errors import StoreError, UntrustedCodeError, describe
from benchmark.leaderboard.evaluation import RATES
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.render.notes import remarks
from benchmark.leaderboard.row import BoardRow
from benchmark.report import summaries
from benchmark.report.classes import ClassResults
from benchmark.report.matrix import MOST_IN_MATRIX, MOST_ON_ONE_PAGE, ConfusionMatrix
from benchmark.report.mistakes import Mistake, confident_mistakes, has_weights, with_heat_maps
from benchmark.report.plots import Plot, PlotEncoder, slug
from benchmark.report.ranking_curves import ranking_plots
from benchmark.report.training_curves import training_plots
from benchmark.report.trials import SearchRecords, search_plots
from benchmark.tables import Grid
from benchmark.text import plural

MOST_CAUSES = 10
MOST_CONFUSED = 12
HEAT_MAP_FLOPS = 1.5e12
"""About 20 seconds of one core. A map takes three times the arithmetic of a prediction."""
LOADING_FLOPS = 5e10
"""What loading a model is counted as."""


@dataclass
class EntrySection:
    """Everything that the page shows about one entry."""

    row: BoardRow
    notes: list[str]
    problems: list[str] = field(default_factory=list)
    summary: list[Grid] = field(default_factory=list)
    ranking: list[Plot] = field(default_factory=list)
    classes: list[Grid] = field(default_factory=list)
    matrix: ConfusionMatrix | None = None
    """Small enough to read at a glance, and so perhaps of only the most confused classes."""
    whole_matrix: ConfusionMatrix | None = None
    matrix_plot: Plot | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    flawless: bool = False
    """Whether the deployed seed got every test image right."""
    heat_map_note: str = ""
    """Why the mistakes have no heat maps."""
    training: list[Plot] = field(default_factory=list)
    search: list[Plot] = field(default_factory=list)
    failures: list[tuple[str, str | None]] = field(default_factory=list)
    """Each cause for which trials failed, with the first such trial's traceback."""


def anchor(row: BoardRow) -> str:
    """Return the name of the entry's section, which also starts the names of its plots."""
    return slug(f"{row.entry.dataset[-24:]}-{row.entry.model[-40:]}-{row.entry.id}")


def describe_entry(row: BoardRow, encode: PlotEncoder) -> EntrySection:
    """Draw whatever can be drawn. A part whose records are damaged is left out and named in `problems`."""
    # The cause of a failure has a place of its own.
    notes = [
        note for note in remarks(row) if not (row.entry.error and note.startswith(f"{row.entry.status}:"))
    ]
    section, search = EntrySection(row, notes), None
    with noting_damage(section.problems):
        search = _read_search(row)
    grids = [summaries.scores_grid(row), summaries.members_grid(row), summaries.settings_grid(row, search)]
    if row.eval_set:
        outputs = row.outputs()
        grids[1:1] = [summaries.decision_grid(row, outputs), summaries.folds_grid(row, outputs)]
        _describe_test(section, outputs, encode)
    section.summary = [grid for grid in grids if grid]
    if not (row.finals and row.finals[0].members):
        section.training = list(training_plots(row, search.winning_training() if search else None, encode))
    if search:
        section.search, section.failures = list(search_plots(search, encode)), _failures(search)
    return section


def add_heat_maps(sections: list[EntrySection], most: int | None, trust_plugins: bool) -> None:
    """Explain the mistakes of the first `most` entries whose models can be loaded.

    Without `most`, explain the recommended entries, and further ones until `HEAT_MAP_FLOPS` are spent.
    """
    drawn, flops = 0, 0.0
    for section in sections:
        if not (section.mistakes and has_weights(section.row)):
            continue
        if (flops >= HEAT_MAP_FLOPS and not section.row.recommended) if most is None else drawn >= most:
            section.heat_map_note = "Only the best entries have heat maps. --heat-maps sets how many."
            continue
        try:
            section.mistakes = with_heat_maps(section.row, section.mistakes, trust_plugins)
            drawn += 1
            flops += LOADING_FLOPS + 3 * section.row.facts["flops"] * len(section.mistakes)
        except UntrustedCodeError as error:
            section.heat_map_note = f"There are no heat maps. {error} --trust-plugins allows that."
        except Exception as error:  # A plugin's code may fail in any way, and the report is still wanted.
            section.heat_map_note = f"There are no heat maps. {describe(error)}"


@contextmanager
def noting_damage(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        problems.append(str(error))


def _describe_test(section: EntrySection, outputs: Outputs, encode: PlotEncoder) -> None:
    row = section.row
    section.ranking = list(ranking_plots(row, outputs, encode))
    classes = ClassResults(row)
    section.classes = [classes.table()]
    all_right = bool((classes.predicted[0] == classes.labels).all())
    section.flawless = all_right and all(row.facts[rate] in (None, 1) for rate in RATES)
    if not classes.multi_label:
        section.classes += filter(None, [classes.pairs()])
        section.matrix = whole = classes.matrix(MOST_IN_MATRIX)
        section.matrix_plot = encode(whole.figure(), "confusion", whole.caption)
        if whole.classes > MOST_ON_ONE_PAGE:
            section.matrix, section.whole_matrix = classes.matrix(MOST_CONFUSED), whole
    with noting_damage(section.problems):
        section.mistakes = confident_mistakes(row, outputs)


def _read_search(row: BoardRow) -> SearchRecords | None:
    entry = row.entry
    if not (entry.study and any(row.facts["trials"].values())):
        return None
    return SearchRecords(row.results.study(entry.study), row.results.trials(entry.study), entry.best_trial)


def _failures(search: SearchRecords) -> list[tuple[str, str | None]]:
    causes = defaultdict(list)
    for trial in search.trials:
        if trial.error:
            causes[trial.error].append(trial)
    commonest = sorted(causes.items(), key=lambda item: -len(item[1]))
    found = [(f"{plural(len(ts), 'trial')} failed: {cause}", ts[0].traceback) for cause, ts in commonest]
    if others := sum(len(trials) for _, trials in commonest[MOST_CAUSES:]):
        found[MOST_CAUSES:] = [(f"{plural(others, 'more trial')} failed for other causes.", None)]
    return found
