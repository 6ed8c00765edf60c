"""Finding the held-out images that have a twin among the images a model learns from."""

from dataclasses import dataclass

import numpy as np

from benchmark.data.labels import SPLITS
from benchmark.data.manifest import TEST, VALIDATION, Assignment, Integers
from benchmark.errors import DataError
from benchmark.text import plural

_CONSEQUENCES = {TEST: "Models are ranked without them.", VALIDATION: "Models are chosen without them."}
_CARVE_ANEW = "Give this run a new --results folder, so that bench carves the splits anew."
_LET_BENCH_CARVE = (
    "Remove the twins, or let bench carve the splits: put all the images in one set of class folders, "
    "or turn off a table's split column with --column split=."
)


@dataclass(frozen=True, eq=False)
class Leaks:
    """The twins across the splits of one dataset."""

    names: list[str]
    assignment: Assignment
    twins: Integers
    """A number for each image, which its twins share."""

    def rows(self, split: int) -> Integers:
        """Return the images of `split` that have a twin in an earlier split."""
        rows = np.flatnonzero(self.assignment == split)
        return rows[np.isin(self.twins[rows], self.twins[self.assignment < split])]

    def warnings(self) -> list[str]:
        leaking = (split for split in _CONSEQUENCES if len(self.rows(split)))
        return [f"{self._described(split)} {_CONSEQUENCES[split]}" for split in leaking]

    def refuse_many(self, name: str, test_carved: bool) -> None:
        """Refuse the dataset if under half of its test or validation images are free of twins."""
        for split in _CONSEQUENCES:
            if 2 * len(self.rows(split)) > np.count_nonzero(self.assignment == split):
                remedy = _CARVE_ANEW if test_carved else _LET_BENCH_CARVE
                raise DataError(f"{name}: {self._described(split)} That leaves under half of them. {remedy}")

    def _described(self, split: int) -> str:
        rows, earlier = self.rows(split), self.assignment < split
        images = plural(int(np.count_nonzero(self.assignment == split)), f"{SPLITS[split]} image")
        pairs = ((row, np.argmax(earlier & (self.twins == self.twins[row]))) for row in rows[:2])
        examples = " and ".join(f"{self.names[one]} = {self.names[other]}" for one, other in pairs)
        have, where = "has" if len(rows) == 1 else "have", " or ".join(SPLITS[:split])
        return f"{len(rows):,} of the {images} {have} a twin in {where}, such as {examples}."
