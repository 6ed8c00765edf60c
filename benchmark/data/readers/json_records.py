"""The shapes that labels take in JSON, all turned into a list of flat records."""

import json
from pathlib import Path
from typing import Any

from benchmark.data.labels import split_named
from benchmark.data.readers.column_names import usual_part
from benchmark.errors import DataError

_Record = dict[str, Any]


def read_json_records(path: Path) -> list[_Record]:
    """Return a record for each image. A file of an unknown shape gives none."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".json":
        content = _parse(text, str(path))
    else:
        lines = enumerate(text.split("\n"), start=1)
        content = [_parse(line, f"{path}, line {number},") for number, line in lines if line.strip()]
    try:
        return _records(content)
    except KeyError, IndexError, TypeError, AttributeError, RecursionError:
        return []


def _parse(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{where} is not valid JSON: {error}.") from None


def _records(content: Any) -> list[_Record]:
    if isinstance(content, list):
        return [_record(item) for item in content]
    if "images" in content and "categories" in content:
        return _coco(content)
    if isinstance(labels := content.get("labels"), dict) and (names := content.get("classes")):  # FiftyOne
        return [
            {"image": key, "label": names[at] if isinstance(at, int) else at} for key, at in labels.items()
        ]
    values = list(content.values())
    if all(map(split_named, content)) and all(isinstance(value, list | dict) for value in values):
        return [{**record, "split": split} for split, part in content.items() for record in _records(part)]
    lists = [value for value in values if isinstance(value, list) and value]
    if _is_by_column(content):
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if tables := [value for value in lists if isinstance(value[0], dict | list)]:
        return _records(max(tables, key=len))
    if len(lists) == len(values) and sum(map(len, lists)) > 2 * len(lists) and _are_distinct(lists):
        return [{"image": image, "label": label} for label, images in content.items() for image in images]
    return [
        {"image": key, **(_record(v) if isinstance(v, dict) else {"label": v})} for key, v in content.items()
    ]


def _is_by_column(content: _Record) -> bool:
    """Tell whether the keys are the names of columns, as in `{"file": [...], "label": [...]}`."""
    lengths = {len(value) if isinstance(value, list) else 0 for value in content.values()}
    return len(lengths) == 1 and lengths != {0} and "image" in map(usual_part, content)


def _are_distinct(lists: list[list[Any]]) -> bool:
    """Tell lists of images, which seldom repeat, from lists of labels, which do."""
    return len({item for items in lists for item in items}) > sum(map(len, lists)) / 2


def _record(item: Any) -> _Record:
    if isinstance(item, list):
        return {str(number): value for number, value in enumerate(item, start=1)}
    if not isinstance(item, dict):
        return {"image": item}
    notes = item.get("annotations")
    if isinstance(item.get("data"), dict) and isinstance(notes, list):  # Label Studio
        results = (result for note in notes if not note.get("was_cancelled") for result in note["result"])
        return {**item["data"], "label": [name for r in results for name in r["value"].get("choices", ())]}
    if isinstance(notes, list):  # Create ML
        return {**item, "label": [note["label"] if isinstance(note, dict) else note for note in notes]}
    return item


def _coco(content: _Record) -> list[_Record]:
    names = {category["id"]: category["name"] for category in content["categories"]}
    labels: dict[Any, list[str]] = {}
    for annotation in content.get("annotations", ()):
        labels.setdefault(annotation["image_id"], []).append(names[annotation["category_id"]])
    return [
        {
            "label": labels.get(image["id"], []),
            **{key: image[key] for key in image if key not in ("id", "label")},
        }
        for image in content["images"]
    ]
