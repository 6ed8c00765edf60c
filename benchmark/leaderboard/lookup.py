"""Finds an entry by the name that a user gives it."""

from collections.abc import Sequence

from benchmark.errors import BenchError, StoreError, suggest
from benchmark.leaderboard.names import dataset_names, listed, of_dataset, variant_labels
from benchmark.leaderboard.recommendation import recommend
from benchmark.store.records import Entry
from benchmark.store.results import Results, slot_of


def find_entry(results: Results, name: str, trained: bool = True) -> Entry:
    """Return the entry for an id or its start, for `dataset/model`, or a dataset's recommended entry.

    With `trained`, an earlier model serves if the newest run of its name failed or only searched.
    """
    entries = results.entries()
    if not entries:
        raise nothing_in([results])
    if exact := [entry for entry in entries if entry.id == name]:
        return exact[0]
    current = results.current_entries()
    current += stand_ins(results, current) if trained else []
    names = dataset_names(current)
    named = _of_model(current, name, names)
    if found := named or of_dataset(current, name, names):
        if len({names[entry.id] for entry in found}) > 1:
            raise BenchError(f"'{name}' fits several entries, of different datasets. {listed(found)}")
        return named[0] if len(named) == 1 else recommend(results, found).entry
    found = [entry for entry in entries if name and entry.id.startswith(name)]
    if len(found) > 1:
        raise BenchError(f"'{name}' fits several entries. {listed(found)}")
    if not found:
        known = {*names.values(), *(f"{names[entry.id]}/{entry.model}" for entry in current)}
        raise BenchError(f"No entry '{name}' in {results.root}. {suggest(name, known)}{_damage([results])}")
    return found[0]


def stand_ins(results: Results, current: Sequence[Entry]) -> list[Entry]:
    """Return the last finished entry of each name whose current entry has no model to predict with."""
    if not (empty := {slot_of(entry) for entry in current if entry.status == "failed" or not entry.finals}):
        return []
    done = (entry for entry in results.entries() if entry.status == "done" and entry.finals)
    return list({slot: entry for entry in done if (slot := slot_of(entry)) in empty}.values())


def nothing_in(stores: Sequence[Results]) -> StoreError:
    """Return the error for results folders that hold no entry."""
    where = ", ".join(str(store.root) for store in stores)
    return StoreError(
        f"No results in {where}. Make some with `bench run quickstart`, or name a folder with --results."
        + _damage(stores)
    )


def _of_model(entries: list[Entry], name: str, names: dict[str, str]) -> list[Entry]:
    """Return the entries for `dataset/model`: the variant with exactly that label, or else all variants."""
    # Datasets and models may both have slashes in their names, so each one is tried.
    for cut in (index for index, character in enumerate(name) if character == "/"):
        model = name[cut + 1 :]
        rivals = of_dataset(entries, name[:cut], names)
        labels = variant_labels(rivals)
        if found := [e for e in rivals if labels[e.id] == model] or [e for e in rivals if e.model == model]:
            return found
    return []


def _damage(stores: Sequence[Results]) -> str:
    return "".join(f"\n{message}" for store in stores for message in store.damaged.values())
