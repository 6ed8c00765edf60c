"""Which column of a table plays which part."""

import re
from collections.abc import Mapping, Sequence

from benchmark.api.datasets import Column
from benchmark.errors import DataError, suggest

USUAL_NAMES: dict[Column, tuple[str, ...]] = {
    "image": (
        *("image", "img", "path", "image_path", "img_path", "file_path", "file", "file_name"),
        *("image_file", "image_name", "photo", "picture"),
    ),
    "label": ("label", "labels", "class", "class_name", "category", "fine_label", "target", "species"),
    "split": ("split", "set", "subset", "partition"),
    "group": (*("group", "group_id", "patient", "patient_id", "subject", "subject_id", "scene", "scene_id"),),
}
"""In order of preference. Letter case, spaces and punctuation do not count."""


def match_columns(header: Sequence[str], chosen: Mapping[Column, str]) -> dict[Column, int]:
    """The position of each part that `header` has a column for."""
    plain = [_plain(name) for name in header]
    taken = {_plain(name) for name in chosen.values()}
    found: dict[Column, int] = {}
    for part, usual in USUAL_NAMES.items():
        names = (
            [_plain(chosen[part])] if part in chosen else [n for n in map(_plain, usual) if n not in taken]
        )
        if name := next((name for name in names if name and name in plain), None):
            found[part] = plain.index(name)
    return found


def check_columns(
    found: Mapping[Column, int], header: Sequence[str], chosen: Mapping[Column, str], where: str
) -> None:
    for part, name in chosen.items():
        if name and part not in found:
            raise DataError(f"{where} has no column '{name}'. {suggest(name, header)}")
    for needed in ("image", "label"):
        if needed not in found:
            raise DataError(
                f"{where} has no {needed} column among: {', '.join(header)[:200]}. Call it '{needed}', "
                f"or name it in the dataset's options as `columns: {{{needed}: NAME}}`."
            )
    for part, position in found.items():
        if [_plain(name) for name in header].count(_plain(header[position])) > 1:
            raise DataError(f"{where} has two columns called '{header[position]}'. Keep one as the {part}.")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
