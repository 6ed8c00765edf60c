"""A dataset's splits and audit, and the file that keeps them between commands."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from benchmark.data.labels import SPLITS, SplitName
from benchmark.folders import replacing

_ARRAYS = ("ids", "labels", "groups", "sizes")


class Row(NamedTuple):
    """A readable image, on its way into a split. Rows sort by content first."""

    id: bytes
    label: str
    name: str
    group: str
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Split:
    """Images in the order of their ids."""

    ids: NDArray[np.uint8]
    """N × 16."""

    labels: NDArray[np.int64]
    """Positions in the dataset's `all_classes`."""

    groups: NDArray[np.int64]
    """Images with equal numbers are not independent: copies, a burst, or one of the user's groups."""

    sizes: NDArray[np.int64]
    """N × 2: upright width and height, as supplied."""

    names: list[str]
    fingerprint: str

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def images_key(self) -> str:
        """Like the fingerprint, but blind to labels."""
        return hashlib.sha256(self.ids.tobytes()).hexdigest()


@dataclass(frozen=True)
class Audit:
    skipped: list[dict[str, str]]
    """The `path` and `reason` of each image left out."""

    duplicates: list[dict[str, list[str]]]
    """For each set of identical images, the `paths`, `splits` and `labels` of its members."""

    bursts: list[list[str]]
    """The paths in each set of near-identical images that was kept together."""


@dataclass(frozen=True)
class Manifest:
    classes: list[str]
    all_classes: list[str]
    splits: dict[SplitName, Split]
    carved: list[SplitName]
    notes: list[str]
    audit: Audit


def save_manifest(manifest: Manifest, path: Path, state: str) -> None:
    arrays = {f"{name}_{key}": getattr(manifest.splits[name], key) for name in SPLITS for key in _ARRAYS}
    text = {
        **vars(manifest),
        "audit": asdict(manifest.audit),
        "splits": {n: {"names": s.names, "fingerprint": s.fingerprint} for n, s in manifest.splits.items()},
    }
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, state=state, text=np.frombuffer(json.dumps(text).encode(), np.uint8), **arrays)


def load_manifest(path: Path, state: str) -> Manifest | None:
    """The manifest, if there is a whole one that was made from a source in this state."""
    try:
        with path.open("rb") as file, np.load(file) as saved:
            if saved["state"] != state:
                return None
            text = json.loads(saved["text"].tobytes())
            splits = {
                name: Split(**text["splits"][name], **{key: saved[f"{name}_{key}"] for key in _ARRAYS})
                for name in SPLITS
            }
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
    return Manifest(**{**text, "splits": splits, "audit": Audit(**text["audit"])})
