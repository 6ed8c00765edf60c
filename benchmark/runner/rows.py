"""Keeping a run's leaderboard rows up to date."""

from datetime import UTC, datetime

from benchmark.planning.planner import Failure
from benchmark.runner.contender import Contender
from benchmark.store.keys import key_of
from benchmark.store.records import Entry
from benchmark.store.results import Results

DID_NOT_FIT = "It did not fit in the time, even shortened."


class Rows:
    def __init__(self, results: Results, command: str) -> None:
        self.results, self.command = results, command
        self.current = {(entry.dataset_source, entry.model): entry for entry in results.current_entries()}
        self.mine: dict[tuple[str, str], Entry] = {}
        """The rows of this run."""
        self._opened: set[str] = set()

    def write(self, contender: Contender) -> None:
        ledger = contender.ledger
        if ledger.key not in self._opened:
            self._opened.add(ledger.key)
            ledger.open()
        cause = DID_NOT_FIT if contender.skipped else contender.error
        entry = ledger.entry(contender.budget, contender.status, cause, self.command)
        if self._put(entry):
            ledger.drop_placeholder(entry)

    def write_failure(self, failure: Failure) -> None:
        self._put(
            Entry(
                id=key_of(failure.dataset_source, failure.model, "failed")[:10],
                dataset=failure.dataset,
                dataset_source=failure.dataset_source,
                model=failure.model,
                plugin=failure.plugin,
                track="pretrained" if failure.pretrained else "scratch",
                status="failed",
                error=failure.cause,
                updated=datetime.now(UTC),
                command=self.command,
                objective="accuracy",
            )
        )

    def _put(self, entry: Entry) -> bool:
        name = (entry.dataset_source, entry.model)
        current = self.current.get(name)
        # A finished result of the same study stays on the board until more work on it has ended.
        finished = (
            current
            and current.status == "done"
            and (current.study, current.data) == (entry.study, entry.data)
        )
        stays = finished and entry.status in ("unfinished", "skipped")
        if current and (
            stays
            or entry.model_copy(update={"updated": current.updated, "command": current.command}) == current
        ):
            self.mine[name] = current
            return False
        self.results.write(self.results.entry_path(entry.id), entry)
        self.mine[name] = self.current[name] = entry
        return True
