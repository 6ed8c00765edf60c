"""Finding the files that a table lists, wherever the table was written."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from benchmark.data.labels import clean


class Locator:
    """Paths start at the table's folder, at a folder of images beside it, or at another computer's root.

    One reading is chosen for the whole table, so that a missing file is not taken for a namesake elsewhere.
    """

    def __init__(self, table: Path, examples: Sequence[str]) -> None:
        self._listings: dict[str, dict[str, str | None]] = {}
        folder = table.parent
        deepest = max((len(_parts(path)) for path in examples if _is_absolute(path)), default=0)
        bases = (folder, folder / table.stem, folder / f"{table.stem}_images", folder / "images")
        readings = [(str(base), dropped) for dropped in range(max(deepest, 1)) for base in bases]
        self._reading = max(
            readings, key=lambda reading: sum(bool(self._find(path, *reading)) for path in examples)
        )
        self._folder = os.path.join(folder, "")  # noqa: PTH118

    def locate(self, listed: str) -> tuple[str, str]:
        """The file's path, whether or not it exists, and a name for it that is not absolute."""
        parts = _parts(listed)
        path = self._find(listed, *self._reading) or os.sep.join([self._reading[0], *parts])  # noqa: PTH118
        if not _is_absolute(listed):
            return path, "/".join(parts)
        inside = path.startswith(self._folder) and Path(path).exists()
        return path, "/".join(_parts(path.removeprefix(self._folder)) if inside else parts[-2:])

    def _find(self, listed: str, base: str, dropped: int) -> str | None:
        parts = _parts(listed)
        if _is_absolute(listed):
            if os.path.isfile(listed):  # noqa: PTH113
                return listed
            parts = parts[dropped:]
        if os.path.isfile(exact := os.sep.join([base, *parts])):  # noqa: PTH113, PTH118
            return exact
        for part in parts:
            if not (name := part if part == ".." else self._listing(base).get(_folded(part))):
                return None
            base += os.sep + name
        return base if os.path.isfile(base) else None  # noqa: PTH113

    def _listing(self, folder: str) -> dict[str, str | None]:
        """Names as Windows and macOS match them. None where two files would match."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in Path(folder).glob("*"):
                key = _folded(entry.name)
                listing[key] = None if key in listing else entry.name
        return self._listings[folder]


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\")) or (path[1:2] == ":" and PureWindowsPath(path).is_absolute())


def _folded(name: str) -> str:
    return clean(name).casefold()
