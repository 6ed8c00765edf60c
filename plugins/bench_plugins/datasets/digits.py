"""The handwritten digits that come with scikit-learn."""

from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from bench_plugins.datasets.published import Published, local_copy
from benchmark.api.datasets import Sample


class Digits(Published):
    """1,797 handwritten digits of 8 × 8 pixels, from scikit-learn. Needs no download."""

    def samples(self) -> Iterator[Sample] | Path:
        return local_copy("digits") or self._bundled()

    def depends_on(self) -> list[Path]:
        # Read directly, because importing scikit-learn takes far longer than preparing the whole dataset.
        return [Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")))]

    def _bundled(self) -> Iterator[Sample]:
        table = np.loadtxt(self.depends_on()[0], delimiter=",")
        images = np.rint(table[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, 8, 8)
        for image, label in zip(images, table[:, -1], strict=True):
            yield Sample(image=image, label=int(label))
