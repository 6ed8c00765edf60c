"""Exporting searches as an Optuna database, which optuna-dashboard opens."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna

from benchmark.errors import BenchError
from benchmark.search.studies import as_optuna_trials
from benchmark.store.records import Entry
from benchmark.store.results import Results


def as_database(results: Results, entries: Sequence[Entry]) -> bytes:
    """Return a SQLite file with a study for each of `entries` that has trials."""
    searched = [(entry, entry.study) for entry in entries if entry.study and results.trials(entry.study)]
    if not searched:
        raise BenchError("There are no trials to export. Run with --trials 1 or more.")
    uses = Counter((entry.dataset, entry.model) for entry, _ in searched)
    # Made under a plain name, because the path goes into a URL.
    with TemporaryDirectory() as folder:
        path = Path(folder, "studies.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
        try:
            for entry, key in searched:
                name = f"{entry.dataset}/{entry.model}"
                name += f" ({entry.id})" if uses[entry.dataset, entry.model] > 1 else ""
                copy = optuna.create_study(storage=storage, study_name=name, direction="maximize")
                copy.set_user_attr("entry", entry.id)
                copy.set_user_attr("objective", f"validation {entry.objective}")
                trials = as_optuna_trials(results.study(key), results.trials(key))
                copy.add_trials(trial for trial in trials if trial.state.is_finished())
        finally:
            storage.remove_session()
            storage.engine.dispose()
        return path.read_bytes()
