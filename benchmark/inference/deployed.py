"""The final that stands for an entry. Found without torch, so that a wrong name is refused at once."""

from dataclasses import dataclass
from pathlib import Path

from benchmark.errors import BenchError
from benchmark.leaderboard.lookup import find_entry
from benchmark.store.records import Data, Entry, Final
from benchmark.store.results import Results


@dataclass(frozen=True)
class Deployed:
    entry: Entry
    data: Data
    final: Final
    weights: Path
    backbone: Path | None


def find_deployed(results: Results, name: str) -> Deployed:
    entry = find_entry(results, name)
    if not (entry.finals and entry.study and entry.data):
        remedy = (
            "It was only searched: run its command again with --seeds 1."
            if entry.status == "searched"
            else f"Its status is {entry.status}: {entry.error or 'run its command again.'}"
        )
        raise BenchError(f"{entry.dataset}/{entry.model} has no trained model. {remedy}")
    final = results.final(entry.study, entry.finals[0])
    return Deployed(
        entry,
        entry.data,
        final,
        results.attachment_path(entry.study, final.key, "weights"),
        results.backbone_path(final.backbone) if final.backbone else None,
    )
