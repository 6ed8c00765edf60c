"""Finding the records of an entry's trained model. This needs no torch, so a wrong name fails at once."""

from dataclasses import dataclass

from benchmark.errors import BenchError
from benchmark.leaderboard.lookup import find_entry
from benchmark.store.records import Data, Entry, Final
from benchmark.store.results import Arrays, Attachment, Results


@dataclass(frozen=True)
class Deployed:
    """An entry that has a trained model, which is its first final."""

    results: Results
    entry: Entry
    study: str
    data: Data
    final: Final

    @property
    def name(self) -> str:
        return f"{self.entry.dataset}/{self.entry.model}"

    def attachment(self, kind: Attachment, member: int | None = None) -> Arrays | None:
        """Return an attachment of the final or of one ensemble member, or `None` if there is none."""
        study, key = self.study, self.final.key
        if member is not None and self.final.members:
            study, key = self.final.members[member].study, self.final.members[member].final
        exists = self.results.attachment_path(study, key, kind).exists()
        return self.results.arrays(study, key, kind) if exists else None


def find_deployed(results: Results, name: str) -> Deployed:
    """Return the trained model that `name` stands for, or raise an error that says why there is none."""
    entry = find_entry(results, name)
    if not (entry.finals and entry.study and entry.data):
        remedy = (
            "It was only searched: run its command again with --seeds 1."
            if entry.status == "searched"
            else f"Its status is {entry.status}: {entry.error or 'run its command again.'}"
        )
        raise BenchError(f"{entry.dataset}/{entry.model} has no trained model. {remedy}")
    return Deployed(results, entry, entry.study, entry.data, results.final(entry.study, entry.finals[0]))
