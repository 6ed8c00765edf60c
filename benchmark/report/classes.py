"""An entry's test results class by class: each class's scores, and what it is taken for."""

from functools import cached_property

import numpy as np

from benchmark.leaderboard.eval_set import FEW_IMAGES
from benchmark.leaderboard.row import BoardRow
from benchmark.metrics.scores import Array, per_class
from benchmark.report.matrix import ConfusionMatrix
from benchmark.tables import Grid, GridColumn
from benchmark.units import MISSING, percent

MOST_PAIRS = 10
MOST_TAKEN_FOR = 2


class ClassResults:
    """The scores and confusions of each class, as means over the final seeds."""

    def __init__(self, row: BoardRow) -> None:
        assert row.eval_set
        self.predicted, self.labels, self.names = row.predictions(), row.eval_set.labels, row.eval_set.classes
        self.multi_label, self.thresholds = row.eval_set.multi_label, {}
        if row.entry.data and (decision := row.entry.decision) and not decision.positive:
            self.thresholds = dict(zip(row.entry.data.classes, decision.thresholds, strict=False))
        tables = [per_class(self.labels, seed, len(self.names)) for seed in self.predicted]
        self.means = {key: np.mean([table[key] for table in tables], axis=0) for key in tables[0]}
        self.support = tables[0]["support"]
        tested = np.flatnonzero(self.support)
        self.worst_first = tested[np.argsort(self.means["f1"][tested], kind="stable")]

    @cached_property
    def confusions(self) -> tuple[Array, Array, Array]:
        """The true class, predicted class and number of images of each pair that occurs, commonest first."""
        pairs, counts = np.unique(self.labels * len(self.names) + self.predicted, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        true, said = np.divmod(pairs[order], len(self.names))
        return true, said, counts[order] / len(self.predicted)

    def table(self) -> Grid:
        order, support = self.worst_first, self.support
        names = [self.names[index] for index in order]
        columns = [
            GridColumn("Label" if self.multi_label else "Class", names, text=True, key=True),
            GridColumn("Images", [f"{n} (few)" if n < FEW_IMAGES else f"{n:,}" for n in support[order]]),
            *(
                GridColumn(key.capitalize(), [percent(value) for value in self.means[key][order]])
                for key in ("precision", "recall", "f1")
            ),
        ]
        if not self.multi_label:
            columns.append(GridColumn("Taken for", self._taken_for(), text=True))
        elif self.thresholds:
            found = map(self.thresholds.get, names)
            columns.append(GridColumn("Threshold", [MISSING if t is None else f"{t:.3g}" for t in found]))
        return Grid(f"{'Labels' if self.multi_label else 'Classes'}, worst first", columns, self._extremes())

    def pairs(self) -> Grid | None:
        true, said, images = self.confusions
        order = np.flatnonzero(true != said)[:MOST_PAIRS]
        columns = [
            GridColumn("Class", [self.names[index] for index in true[order]], text=True, key=True),
            GridColumn("Taken for", [self.names[index] for index in said[order]], text=True),
            GridColumn("Images", [f"{round(each, 1):g}" for each in images[order]]),
            GridColumn("% of class", [percent(each) for each in images[order] / self.support[true[order]]]),
        ]
        return Grid("Commonest confusions", columns) if len(order) else None

    def matrix(self, most: int) -> ConfusionMatrix:
        """Return the matrix of all classes or, if there are over `most`, of those most often confused."""
        true, said, images = self.confusions
        shown = occurring = np.union1d(true, said)
        if len(occurring) > most:
            # The two classes of a common confusion stand side by side.
            by_confusion = np.column_stack([true, said])[true != said].ravel()
            shown = np.array(list(dict.fromkeys([*by_confusion.tolist(), *occurring.tolist()]))[:most])
        place = np.full(len(self.names), -1)
        place[shown] = np.arange(len(shown))
        kept, shares = (place[true] >= 0) & (place[said] >= 0), np.zeros((len(shown), len(shown)))
        shares[place[true[kept]], place[said[kept]]] = images[kept] / self.support[true[kept]]
        return ConfusionMatrix([self.names[index] for index in shown], shares, len(occurring))

    def _taken_for(self) -> list[str]:
        found: dict[int, list[str]] = {index: [] for index in self.worst_first}
        for true, said, images in zip(*self.confusions, strict=True):
            if true != said and len(found[true]) < MOST_TAKEN_FOR:
                found[true].append(f"{self.names[said]} ({percent(images / self.support[true])}%)")
        return [", ".join(each) or MISSING for each in found.values()]

    def _extremes(self) -> list[str]:
        """Return a sentence that names the best classes, and one that names the worst."""
        shown, f1 = min(5, len(self.worst_first) // 2), self.means["f1"]
        if not shown or np.ptp(f1[self.worst_first]) == 0:
            return []
        ends = {"Best": self.worst_first[::-1][:shown], "Worst": self.worst_first[:shown]}
        return [
            f"{word} by F1: {', '.join(f'{self.names[index]} ({percent(f1[index])})' for index in indexes)}."
            for word, indexes in ends.items()
        ]
