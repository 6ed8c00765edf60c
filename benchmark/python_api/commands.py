"""The commands that train nothing, as Python functions. They run in the caller's process."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from pandas import DataFrame
from pydantic import AfterValidator, NonNegativeInt, PositiveInt, ValidationError, validate_call

from benchmark.errors import BenchError
from benchmark.folders import results_folder
from benchmark.leaderboard.board import Board, load_board
from benchmark.python_api.arguments import named_dataset, plain
from benchmark.python_api.display import ResultDict, ResultFrame, board_frame, warn
from benchmark.python_api.progress import watching
from benchmark.store.records import Objective, Track
from benchmark.store.results import Results

File = Annotated[str | Path, AfterValidator(lambda path: Path(path).expanduser())]
Folders = File | Sequence[File] | None
Names = str | Sequence[str]


def _checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Check the arguments against their annotations, as the command line does."""
    validated = validate_call(function)

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return validated(*arguments, **options)
        except ValidationError as error:
            first = error.errors()[0]
            raise BenchError(
                f"{function.__name__}(): argument {first['loc'][0]!r}: {first['msg']}."
            ) from None

    return call


@_checked
def load_leaderboard(
    dataset: str | None = None,
    *,
    results: Folders = None,
    metric: Objective | None = None,
    everything: bool = False,
    models: Names = (),
    track: Track | None = None,
    sort: str = "rank",
) -> DataFrame:
    """Return the rows of `bench leaderboard --format json`, from one results folder or several."""
    return board_frame(_board(dataset, results, metric, everything, models, track).sorted_by(sort))


@_checked
def inspect(dataset: Any, *, per_image: bool = False, name: str | None = None, **options: Any) -> Any:
    """Describe a dataset as a dict; or with `per_image`, list each image's label, split and group."""
    from benchmark.data.dataset import open_dataset
    from benchmark.data.summary import image_rows, summarise, summary_grids

    with watching() as observer:
        opened = open_dataset(named_dataset(dataset, name), _plain(options), observer.preparing)
    if per_image:
        return DataFrame(image_rows(opened))
    summary = summarise(opened)
    return ResultDict(summary, summary_grids(summary))


@_checked
def compare(
    a: str | Path, b: str | Path, *, results: File | None = None, metric: Objective | None = None
) -> Any:
    """Test whether two entries differ, as a dict. Two results folders give a DataFrame of the changes."""
    from benchmark.leaderboard.compare import compare_entries
    from benchmark.leaderboard.regression import changes_grid, compare_folders, is_results_folder

    if not (is_results_folder(Path(a)) or is_results_folder(Path(b))):
        comparison = compare_entries(_results(results), str(a), str(b), metric)
        return ResultDict(comparison.as_dict(), comparison.grids())
    changes, problems = compare_folders(Path(a), Path(b), metric)
    warn(problems)
    return ResultFrame.of([change.as_dict() for change in changes], [changes_grid(changes)])


@_checked
def evaluate(
    entries: Names,
    dataset: Any = None,
    *,
    split: Literal["test"] | None = None,
    per_image: bool = False,
    metric: Objective | None = None,
    device: str | None = None,
    results: File | None = None,
    **options: Any,
) -> DataFrame:
    """Score trained models on labelled data, with a row for each entry, or with `per_image` for each image.

    With no dataset, the entries are scored on their own test split.
    """
    from benchmark.inference.evaluate import evaluate_entries

    source = None if dataset is None else named_dataset(dataset)
    with watching() as observer:
        scored = evaluate_entries(
            _results(results),
            _listed(entries),
            source,
            _plain(options),
            split=split if source else "test",
            metric=metric,
            device=device,
            progress=observer.preparing,
        )
    return DataFrame(scored.per_image()) if per_image else ResultFrame.of(scored.rows(), scored.grids())


@_checked
def audit(
    dataset: Any,
    *,
    top: PositiveInt | None = None,
    page: File | None = None,
    force: bool = False,
    **options: Any,
) -> DataFrame:
    """Rank the images by how doubtful their labels are. `page` names a web page of pictures to write."""
    from benchmark.label_audit.page import check_page, write_page
    from benchmark.label_audit.suspects import audit_labels

    if page:
        check_page(Path(page), force)
    with watching() as observer:
        found = audit_labels(named_dataset(dataset), _plain(options), observer.preparing)
        if page:
            write_page(found, Path(page), force, top, observer.preparing)
    return ResultFrame.of(found.rows(top), found.grids(top))


@_checked
def report(
    dataset: str | None = None,
    *,
    output: File | None = None,
    force: bool = False,
    plots: File | None = None,
    plot_format: Literal["png", "svg", "pdf"] = "png",
    details: NonNegativeInt = 100,
    heat_maps: NonNegativeInt | None = None,
    trust_plugins: bool = False,
    results: Folders = None,
    metric: Objective | None = None,
    everything: bool = False,
    models: Names = (),
    track: Track | None = None,
) -> Path:
    """Write the report, by default as `report.html` in the results folder, and return its path."""
    from benchmark.report.page import write_report

    path = Path(output) if output else _folders(results)[0] / "report.html"
    with watching() as observer:
        problems = write_report(
            _board(dataset, results, metric, everything, models, track),
            path,
            force=force,
            most_details=details,
            heat_maps=heat_maps,
            trust_plugins=trust_plugins,
            plots=Path(plots) if plots else None,
            plot_format=plot_format,
            progress=lambda done, total: observer.preparing("Drawing entries", done, total),
        )
    warn(problems)
    return path


@_checked
def export(
    entry: str,
    output: File | None = None,
    *,
    format: Literal["onnx", "suite", "optuna"] | None = None,
    force: bool = False,
    results: File | None = None,
) -> Path:
    """Write an entry's model as ONNX, its settings as a suite or its search for Optuna. Return the path."""
    from benchmark.inference.export import export_entry

    path, note = export_entry(_results(results), entry, format, Path(output) if output else None, force)
    with watching() as observer:
        observer.say(note)
    return path


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    return {key: plain(value, results_folder()) for key, value in options.items() if value is not None}


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _folders(results: Folders) -> list[Path]:
    given = [results] if isinstance(results, str | Path) else results or []
    return [results_folder(Path(folder)) for folder in given] or [results_folder()]


def _results(folder: str | Path | None) -> Results:
    return Results(_folders(folder)[0])


def _board(
    dataset: str | None,
    results: Folders,
    metric: Objective | None,
    everything: bool,
    models: Names,
    track: Track | None,
) -> Board:
    folders = _folders(results)
    if missing := [folder for folder in folders if len(folders) > 1 and not folder.is_dir()]:
        raise BenchError(f"There is no results folder {missing[0]}.")
    board = load_board(folders, dataset=dataset, everything=everything, metric=metric)
    return board.narrowed(models=_listed(models), track=track)
