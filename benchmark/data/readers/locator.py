"""Finding the image files that a table lists, wherever and however the table was written."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from benchmark.data.files import IMAGE_SUFFIXES, file_name, is_image
from benchmark.data.labels import SplitName, clean, split_mentioned
from benchmark.data.readers.layout import Answer, UnclearLayoutError, spread

EXAMPLES = 50
_NEARLY_ALL = 0.9


def _folded(name: str) -> str:
    return clean(name).casefold()


def _stem(name: str) -> str:
    folded = _folded(name)
    return folded.rpartition(".")[0] if folded.endswith(IMAGE_SUFFIXES) else folded


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)\.0$", "", _stem(name))


def _as_uploaded(name: str) -> str:
    """Undo what a labelling tool does to a name: a random prefix, and underscores for spaces."""
    return re.sub(r"[ _]+", "_", _unpadded(re.sub(r"^[0-9a-f]{8}-(?=.)", "", unquote(name))))


_SPELLINGS: tuple[Callable[[str], str], ...] = (_folded, _stem, _unpadded, _as_uploaded)
"""Ever looser keys by which a listed name may match a file's name."""


class SeveralFoldersError(UnclearLayoutError):
    """The names in a table fit the images of several folders equally well."""

    def __init__(self, cell: str, folders: Sequence[str]) -> None:
        answers = (
            Answer(f"use those in {file_name(folder)}", ["--images", folder]) for folder in folders[:4]
        )
        super().__init__(f"The table's images, such as {cell}, are in {len(folders)} folders.", *answers)


class _Route(NamedTuple):
    """One way to get from a table's paths to the files."""

    base: str
    dropped: int = 0
    """How many leading folders of each listed path belong to another computer."""

    spelling: int = 0


class Locator:
    """Finds listed images among those of a dataset.

    One route is chosen for a whole table, so that a missing file is not taken for a namesake elsewhere.
    """

    def __init__(self, images: Callable[[], Iterable[str]], given: Path | None) -> None:
        self._images, self._given = images, given
        self._listings: dict[tuple[str, int], dict[str, str | None]] = {}

    def count_found(self, cells: Sequence[str], table: Path) -> int:
        """Count the distinct cells that name a file."""
        distinct = list(dict.fromkeys(filter(None, cells)))
        routes = self._usual_routes(table)
        exact = max(sum(bool(self._exact(cell, route)) for cell in distinct) for route in routes)
        if exact >= _NEARLY_ALL * len(distinct):
            return exact
        return max(exact, sum(bool(self._matches(cell)) for cell in distinct))

    def locate(self, cells: Sequence[str], table: Path, split: SplitName | None) -> list[tuple[str, bool]]:
        """Return each cell's path, and whether a file is there."""
        examples = [cell for cell in spread(cells, EXAMPLES) if cell]
        usual = self._usual_routes(table)
        hits = {route: sum(bool(self._exact(cell, route)) for cell in examples) for route in usual}
        route: _Route | None = max(hits, key=hits.__getitem__)
        if max(hits.values()) < _NEARLY_ALL * len(examples):
            route = self._vote(examples, usual, hits, split)
        found = [self._follow(cell, route) if route else self._anywhere(cell, split) for cell in cells]
        base = (route or usual[0]).base
        return [
            (path, True) if path else (os.sep.join([base, *_parts(cell)[-2 * _is_foreign(cell) :]]), False)  # noqa: PTH118
            for cell, path in zip(cells, found, strict=True)
        ]

    def namesake_folder(self, cells: Sequence[str]) -> str | None:
        """Return the folder that has most files of these names, whatever the folders in the cells say."""
        namesakes = (path for cell in cells for path in self._by_name.get(_as_uploaded(_last(cell)), ()))
        folders = Counter(path.rpartition(os.sep)[0] for path in namesakes)
        return folders.most_common(1)[0][0] if folders else None

    def _usual_routes(self, table: Path) -> list[_Route]:
        folder = table.parent
        bases = [folder, folder / table.stem, folder / f"{table.stem}_images", folder / "images"]
        return [_Route(str(base)) for base in ([self._given] if self._given else bases)]

    def _vote(
        self, examples: Sequence[str], usual: list[_Route], hits: dict[_Route, int], split: SplitName | None
    ) -> _Route | None:
        """Return the route that finds most examples, or None if they are spread over several folders."""
        matches = [self._matches(cell) for cell in examples]
        votes = Counter(
            route
            for found in matches
            for route in {
                r._replace(spelling=s) for r, _ in found for s in range(r.spelling, len(_SPELLINGS))
            }
        )
        votes |= Counter(hits)
        if not votes:
            return usual[0]
        most = max(votes.values())
        own = {r: n for r, n in votes.items() if n > most / 2 and split and _split_of(r.base) == split}

        def rank(route: _Route) -> tuple[int, ...]:
            is_usual = _Route(route.base) in usual
            return votes[route], -route.spelling, -route.dropped, is_usual, _split_of(route.base) == "train"

        best, *others = sorted(own or votes, key=rank, reverse=True)
        if votes[best] < _NEARLY_ALL * sum(map(bool, matches)) and not (own and votes[best] < most):
            return None
        if tied := [route.base for route in others if rank(route) == rank(best)]:
            raise SeveralFoldersError(examples[0], sorted([best.base, *tied]))
        return best

    def _matches(self, cell: str) -> list[tuple[_Route, str]]:
        """Return every file that a cell may stand for, with the route to it."""
        *folders, name = _parts(cell) or [""]
        matches, keys = [], [key(name) for key in _SPELLINGS]
        may_drop = _is_foreign(cell) or self._given
        for path in self._by_name.get(keys[-1], ()):
            *above, found = path.split(os.sep)  # noqa: PTH206
            shared = 0
            while shared < min(len(folders), len(above)) and _folded(folders[~shared]) == _folded(
                above[~shared]
            ):
                shared += 1
            if shared == len(folders) or may_drop:
                spelling = next(at for at, key in enumerate(_SPELLINGS) if key(found) == keys[at])
                base = os.sep.join(above[: len(above) - shared])  # noqa: PTH118
                matches.append((_Route(base, len(folders) - shared, spelling), path))
        return matches

    def _anywhere(self, cell: str, split: SplitName | None) -> str | None:
        ranks = {
            path: (route.dropped, route.spelling, bool(split) and _split_of(route.base) != split)
            for route, path in self._matches(cell)
        }
        closest = min(ranks.values(), default=None)
        paths = [path for path, rank in ranks.items() if rank == closest]
        if len(paths) > 1:
            raise SeveralFoldersError(cell, [path.rpartition(os.sep)[0] for path in paths])
        return paths[0] if paths else None

    def _exact(self, cell: str, route: _Route) -> str | None:
        if _is_absolute(cell) and not self._given and os.path.isfile(cell):  # noqa: PTH113
            return cell
        path = os.sep.join([route.base, *_parts(cell)[route.dropped :]])  # noqa: PTH118
        if not os.path.isfile(path):  # noqa: PTH113
            return None
        return os.path.normpath(path) if ".." in cell else path

    def _follow(self, cell: str, route: _Route) -> str | None:
        if exact := self._exact(cell, route):
            return exact
        *folders, name = _parts(cell)[route.dropped :] or [""]
        path = route.base
        for part in folders:
            if not (found := part if part == ".." else self._listing(path, 0).get(_folded(part))):
                return None
            path += os.sep + found
        for at in range(route.spelling + 1):
            if found := self._listing(path, at).get(_SPELLINGS[at](name)):
                return os.path.normpath(path + os.sep + found)
        return None

    def _listing(self, folder: str, spelling: int) -> dict[str, str | None]:
        """Map the keys of a folder's entries to their names, or to None where two entries have one key."""
        if (folder, spelling) not in self._listings:
            listing = self._listings[folder, spelling] = {}
            entries = [str(entry) for entry in Path(folder).glob("*")]
            # With the ending unknown, `1.txt` is no match, and a mask has already been set aside.
            for entry in (e for e in entries if not spelling or (e in self._known and is_image(e))):
                key = _SPELLINGS[spelling](file_name(entry))
                listing[key] = None if key in listing else file_name(entry)
        return self._listings[folder, spelling]

    @cached_property
    def _known(self) -> set[str]:
        return set(self._images())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in sorted(self._known):
            found.setdefault(_as_uploaded(file_name(path)), []).append(path)
        return found


def _split_of(folder: str) -> SplitName | None:
    return next(filter(None, map(split_mentioned, folder.split(os.sep)[:-3:-1])), None)  # noqa: PTH206


def _parts(cell: str) -> list[str]:
    path = unquote(cell.partition("?d=")[2]) or cell  # Label Studio's address for a local file
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _last(cell: str) -> str:
    return "".join(_parts(cell)[-1:])


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\")) or (path[1:2] == ":" and PureWindowsPath(path).is_absolute())


def _is_foreign(path: str) -> bool:
    """Tell whether a path starts somewhere that may not exist on this computer."""
    return _is_absolute(path) or path.startswith(("..", "~")) or "://" in path
