"""The names that datasets and model variants go by, on the board and in commands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from benchmark.store.keys import key_of
from benchmark.store.records import Entry

MOST_LISTED = 10


def dataset_names(entries: Sequence[Entry]) -> dict[str, str]:
    """Return each entry's dataset name by its id, extended where different datasets would share one.

    A dataset is a source with the options that it is read with. Entries with the same name and the same test
    images are of one dataset wherever it was, so results from several machines can be merged.
    """
    entries = sorted(entries, key=lambda entry: entry.updated)
    origins = {entry.id: key_of(entry.dataset_source, entry.dataset_options) for entry in entries}
    newest_test = {origins[entry.id]: entry.data.test_fingerprint for entry in entries if entry.data}
    tests = {e.id: e.data.test_fingerprint if e.data else newest_test.get(origins[e.id]) for e in entries}
    # A run that also had a namesake gave the same dataset a longer name.
    newest_name = {(origins[entry.id], tests[entry.id]): entry.dataset for entry in entries}
    names = {entry.id: newest_name[origins[entry.id], tests[entry.id]] for entry in entries}
    newest = {(names[entry.id], tests[entry.id] or origins[entry.id]): entry for entry in entries}
    namesakes: dict[str, dict[str, Entry]] = defaultdict(dict)
    for (name, _), entry in newest.items():
        namesakes[name][origins[entry.id]] = entry
    extended = {
        key: _extended(key[0], entry, list(namesakes[key[0]].values())) for key, entry in newest.items()
    }
    return {entry.id: extended[names[entry.id], tests[entry.id] or origins[entry.id]] for entry in entries}


def variant_labels(entries: Sequence[Entry]) -> dict[str, str]:
    """Return the label of each entry of one dataset by its id, such as `speednet (size=112)`.

    Settings that all the variants of a model share are left out.
    """
    variants: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for entry in entries:
        variants[entry.model][repr(entry.variant)] = entry.variant
    return {e.id: e.model + _differences(e.variant, list(variants[e.model].values())) for e in entries}


def of_dataset(entries: Sequence[Entry], name: str, names: Mapping[str, str]) -> list[Entry]:
    """Return the entries of the datasets that `name` means, given their names from `dataset_names`."""
    meant = {name} & set(names.values()) or {names[e.id] for e in entries if is_of_dataset(e, name)}
    return [entry for entry in entries if names[entry.id] in meant]


def is_of_dataset(entry: Entry, name: str) -> bool:
    """Return whether `name` is the entry's dataset: its name, a path to it, or the end of its path."""
    if name in (entry.dataset, entry.dataset_source):
        return True
    source, given = Path(entry.dataset_source), Path(name)
    if not (name and source.is_absolute()) or "\0" in name:
        return False
    return source == given.resolve() or (
        len(given.parts) > 1 and source.parts[-len(given.parts) :] == given.parts
    )


def listed(entries: Sequence[Entry]) -> str:
    """Return a sentence that offers these entries by id."""
    names, labels = dataset_names(entries), variant_labels(entries)
    shown = ", ".join(f"{e.id} ({names[e.id]}/{labels[e.id]})" for e in entries[:MOST_LISTED])
    return f"Give an id: {shown}{', …' if len(entries) > MOST_LISTED else '.'}"


def settings_text(settings: dict[str, Any]) -> str:
    """Write settings as `key=value, …`."""
    return ", ".join(
        f"{key.removeprefix('columns.')}={_text(value)}" for key, value in _flat(settings).items()
    )


def _extended(name: str, entry: Entry, namesakes: list[Entry]) -> str:
    """Add to a name the folders and options that tell this dataset from its namesakes."""
    if len(namesakes) == 1:
        return name
    own = PurePath(entry.dataset_source).parts
    if others := {PurePath(other.dataset_source).parts for other in namesakes} - {own}:
        unique = (n for n in range(2, len(own)) if all(other[-n:] != own[-n:] for other in others))
        name = PurePath(*own[-next(unique, len(own)) :]).as_posix()
    readings = [other.dataset_options for other in namesakes if other.dataset_source == entry.dataset_source]
    return name + _differences(entry.dataset_options, readings)


def _differences(own: dict[str, Any], siblings: list[dict[str, Any]]) -> str:
    """Return ` (key=value, …)` for the settings that not all siblings share."""
    others = [_flat(each) for each in siblings if each != own]
    shown = {
        key: value
        for key, value in _flat(own).items()
        if any(key not in other or other[key] != value for other in others)
    }
    return f" ({settings_text(shown)})" if shown else ""


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.")
            if value and isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
