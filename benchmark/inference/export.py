"""Exporting an entry as an ONNX model, a suite of its settings, or an Optuna database of its search."""

import re
import shlex
from pathlib import Path
from typing import Literal

from benchmark.destination import check_destination, write_file
from benchmark.errors import BenchError, suggest
from benchmark.inference.deployed import find_deployed
from benchmark.inference.extras import require
from benchmark.leaderboard.lookup import find_entry
from benchmark.leaderboard.names import dataset_names, of_dataset
from benchmark.store.records import Entry
from benchmark.store.results import Results

Format = Literal["onnx", "suite", "optuna"]
SUFFIXES: dict[Format, tuple[str, ...]] = {
    "onnx": (".onnx",),
    "suite": (".yaml", ".yml"),
    "optuna": (".db", ".sqlite", ".sqlite3"),
}


def export_entry(
    results: Results, name: str, kind: Format | None, output: Path | None, force: bool
) -> tuple[Path, str]:
    """Write the file, and return its path and a sentence about it. With no `kind`, the ending decides."""
    if kind and kind not in SUFFIXES:
        raise BenchError(f"There is no export format '{kind}'. {suggest(kind, SUFFIXES)}")
    ending = output.suffix.lower() if output else ""
    kind = kind or next((known for known, endings in SUFFIXES.items() if ending in endings), "onnx")
    current = results.current_entries()
    rivals = of_dataset(current, name, dataset_names(current)) if kind == "optuna" else []
    entries = rivals or [find_entry(results, name, trained=kind == "onnx")]
    entry = entries[0]
    stem = entry.dataset if len(entries) > 1 else f"{entry.dataset}-{entry.model}"
    default = Path((re.sub(r"\W+", "-", stem).strip("-")[:60] or entry.id) + SUFFIXES[kind][0])
    path = output.expanduser() if output else default
    check_destination(path, force)
    if kind == "onnx":
        deployed = find_deployed(results, entry.id)
        require("onnx")
        from benchmark.inference.classifier import load_classifier
        from benchmark.inference.onnx_file import as_onnx

        content, difference = as_onnx(load_classifier(deployed, "cpu"))
        note = f"Exported {entry.dataset}/{entry.model}. onnxruntime's logits agree to {difference:.0e}."
    elif kind == "suite":
        from benchmark.inference.suite_file import as_suite

        content = as_suite(results, _members(results, entry)).encode()
        what = "the members of " * (entry.plugin == "ensemble") + f"{entry.dataset}/{entry.model}"
        note = f"Train {what} again with: {shlex.join(['bench', 'run', str(path)])}"
    else:
        from benchmark.search.dashboard import as_database

        content = as_database(results, rivals or _members(results, entry))
        note = f"Open it with: {shlex.join(['optuna-dashboard', f'sqlite:///{path}'])}"
    write_file(path, content, force)
    return path, note


def _members(results: Results, entry: Entry) -> list[Entry]:
    """Return the members of an ensemble, which has no settings or search of its own, or else the entry."""
    members = results.final(entry.study, entry.finals[0]).members if entry.study and entry.finals else []
    return [results.read(Entry, results.entry_path(member.entry)) for member in members] or [entry]
