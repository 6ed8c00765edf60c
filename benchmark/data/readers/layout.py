"""What the reader of any layout returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.api.datasets import Sample


@dataclass(frozen=True)
class Layout:
    samples: Callable[[], Iterable[Sample]]
    """Goes through the images afresh at each call, so that they never have to fit in memory together."""

    notes: Sequence[str] = ()
    files: Sequence[Path] | None = None
    """Files and folders whose state vouches for the samples, where going through those is slow."""

    warnings: Sequence[str] = ()
    """Notes that may affect the scores."""
