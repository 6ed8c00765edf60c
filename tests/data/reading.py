"""Reading a dataset without decoding it, and following the commands that a refusal prints."""

import shlex
from collections import Counter

import pytest

from benchmark.cli.dataset_options import dataset_options
from benchmark.data.readers.sources import find_source
from benchmark.errors import DataError
from tests.data.pictures import encoded, scene, write

_PICTURE = encoded(scene(0))


def pictures(*patterns, each=4):
    """Files for patterns such as `cat/{}.jpg`. Bytes after the image's end make each file differ."""
    names = [
        (pattern if "{" in pattern else pattern + "/{}.jpg").format(at)
        for pattern in patterns
        for at in range(each)
    ]
    return {name: _PICTURE + name.encode() for name in names}


def lines(header, row, numbers=range(4)):
    """A table whose rows fill in `{n}`, the number, and `{c}`, which is cat or dog by turns."""
    rows = [row.format(n=n, c=("cat", "dog")[n % 2], bit=n % 2, other=1 - n % 2) for n in numbers]
    return "".join(f"{line}\n" for line in [header, *rows] if line)


def lay_out(folder, *parts):
    files = {name: content for part in parts for name, content in part.items()}
    return write(folder, {name: c.encode() if isinstance(c, str) else c for name, c in files.items()})


def source(path, **options):
    return find_source(str(path), options, lambda *_: None)


def read(path, **options):
    """Each split's labels and their counts, such as `test: cat 2, dog 2; train: cat 4, dog 4`."""
    counts = Counter(
        (item.split, "+".join(item.label) or "none" if isinstance(item.label, tuple) else item.label or "?")
        for item in source(path, **options).items()
    )
    splits = {}
    for (split, label), number in sorted(counts.items()):
        splits.setdefault(split, []).append(f"{label} {number}")
    return "; ".join(f"{split}: {', '.join(labels)}" for split, labels in splits.items())


def answers(path, match, **options):
    """What each command that the refusal prints would read."""
    with pytest.raises(DataError, match=match) as refusal:
        read(path, **options)
    readings = []
    for line in str(refusal.value).splitlines():
        if line.startswith("  bench inspect "):
            dataset, *words = shlex.split(line)[2:]
            given = {}
            for option, value in zip(words[::2], words[1::2], strict=True):
                given.setdefault(option, []).append(value)
            chosen = dataset_options(
                given.get("--column"),
                None,
                given.get("--exclude"),
                *given.get("--label-pattern", [None]),
                None,
            )
            readings.append(read(dataset, **chosen, images=given.get("--images", [None])[0]))
    return readings
