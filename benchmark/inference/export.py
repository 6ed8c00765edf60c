"""Exporting an entry, in each format."""

import re
import shlex
from pathlib import Path
from typing import Literal

from benchmark.destination import check_destination, write_file
from benchmark.inference.deployed import find_deployed
from benchmark.inference.extras import require
from benchmark.leaderboard.lookup import find_entry, is_of_dataset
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
    """The file written, and a sentence about it. With no `kind`, the ending of `output` tells."""
    ending = output.suffix.lower() if output else ""
    kind = kind or next((known for known, endings in SUFFIXES.items() if ending in endings), "onnx")
    rivals = [entry for entry in results.current_entries() if is_of_dataset(entry, name)]
    entries = rivals if rivals and kind == "optuna" else [find_entry(results, name)]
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

        content = as_suite(results, entry).encode()
        note = f"Train {entry.dataset}/{entry.model} again with: {shlex.join(['bench', 'run', str(path)])}"
    else:
        from benchmark.search.dashboard import as_database

        content = as_database(results, entries)
        note = f"Open it with: {shlex.join(['optuna-dashboard', f'sqlite:///{path}'])}"
    write_file(path, content, force)
    return path, note
