"""Finding an entry by what a user calls it."""

from collections.abc import Sequence
from pathlib import Path

from benchmark.errors import BenchError, StoreError, suggest
from benchmark.store.records import Entry
from benchmark.store.results import Results


def find_entry(results: Results, name: str) -> Entry:
    """`name` is an id or its start, `dataset/model`, or a dataset for its best entry on validation."""
    entries = results.entries()
    if not entries:
        raise nothing_in([results])
    if exact := [entry for entry in entries if entry.id == name]:
        return exact[0]
    current = results.current_entries()
    # Datasets and models may both have slashes in their names, so the model is matched from the end.
    named = [
        entry
        for entry in current
        if name.endswith(f"/{entry.model}") and is_of_dataset(entry, name.removesuffix(f"/{entry.model}"))
    ]
    if not named and (rivals := [entry for entry in current if is_of_dataset(entry, name)]):
        return _best_on_validation(name, rivals)
    found = named or [entry for entry in entries if name and entry.id.startswith(name)]
    if len(found) > 1:
        raise _ambiguous(name, found)
    if not found:
        known = {entry.dataset for entry in current} | {f"{e.dataset}/{e.model}" for e in current}
        raise BenchError(f"No entry '{name}' in {results.root}. {suggest(name, known)}{_damage([results])}")
    return found[0]


def is_of_dataset(entry: Entry, name: str) -> bool:
    """Whether `name` is the entry's dataset: as shown, or as a path to it."""
    if name in (entry.dataset, entry.dataset_source):
        return True
    source = Path(entry.dataset_source)
    return bool(name) and source.is_absolute() and source == Path(name).resolve()


def nothing_in(stores: Sequence[Results]) -> StoreError:
    where = ", ".join(str(store.root) for store in stores)
    return StoreError(
        f"No results in {where}. Make some with `bench run quickstart`, or name a folder with --results."
        + _damage(stores)
    )


def _damage(stores: Sequence[Results]) -> str:
    return "".join(f"\n{message}" for store in stores for message in store.damaged.values())


def _best_on_validation(name: str, rivals: list[Entry]) -> Entry:
    if len({entry.dataset_source for entry in rivals}) > 1:
        prints = {entry.data.fingerprint for entry in rivals if entry.data}
        if len(prints) > 1:
            raise _ambiguous(name, rivals)
    usable = [entry for entry in rivals if entry.status != "failed" and (entry.finals or entry.validation)]
    if not usable:
        raise BenchError(f"No entry of '{name}' has finished. `bench leaderboard` shows why.")
    # Only a final has weights and test scores; and scores from before the data changed are not comparable.
    usable = [entry for entry in usable if entry.finals] or usable
    newest = max(usable, key=lambda entry: entry.updated)
    usable = [entry for entry in usable if _fingerprint(entry) == _fingerprint(newest)]
    # Without a search, only recipes that steer by validation have a score, and that makes none of them best.
    searched = any(entry.best_trial is not None for entry in usable)
    if len(usable) > 1 and not searched and not all(entry.validation for entry in usable):
        raise _ambiguous(name, usable, "has entries with no validation score to choose by")
    return max(usable, key=lambda e: getattr(e.validation, newest.objective) if e.validation else -1)


def _fingerprint(entry: Entry) -> str | None:
    return entry.data.fingerprint if entry.data else None


def _ambiguous(name: str, found: list[Entry], why: str = "fits several entries") -> BenchError:
    listed = ", ".join(f"{entry.id} ({entry.dataset_source}/{entry.model})" for entry in found[:10])
    return BenchError(f"'{name}' {why}. Give an id: {listed}{', …' if len(found) > 10 else '.'}")
