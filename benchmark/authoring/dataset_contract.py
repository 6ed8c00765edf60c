"""The checks that a dataset must pass for its results to be fair."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from benchmark.authoring.findings import Finding, attempt
from benchmark.data.dataset import Dataset, open_dataset
from benchmark.data.parallel import silent
from benchmark.data.readers.sources import find_source, signature
from benchmark.errors import PluginError
from benchmark.text import plural, some

STRAY_COPIES = 0.005
"""The share of held-out images that may have a copy in another split. Published datasets have a few."""


def dataset_findings(name: str, options: Mapping[str, Any]) -> Iterator[Finding]:
    opened: list[Dataset] = []
    yield attempt("samples are the same each time", partial(_is_repeatable, name, options))
    yield attempt("it opens", lambda: opened.append(open_dataset(name, options)))
    for dataset in opened:
        yield attempt("images are readable", partial(_is_readable, dataset))
        yield attempt("labels are in range", partial(_labels_in_range, dataset))
        yield attempt("splits are disjoint", partial(_splits_disjoint, dataset))
        yield attempt("groups are undivided", partial(_groups_undivided, name, options))


def _is_repeatable(name: str, options: Mapping[str, Any]) -> None:
    source = find_source(name, options, silent)
    first, second = (
        Counter((signature(item.image), item.label, item.split, item.group) for item in source.items())
        for _ in range(2)
    )
    if first != second:
        raise PluginError("Two calls of samples() gave different images, labels or splits. Fix any seed.")


def _is_readable(dataset: Dataset) -> None:
    if skipped := dataset.audit.skipped:
        reasons = some(f"{image['path']} ({image['reason']})" for image in skipped)
        raise PluginError(f"{plural(len(skipped), 'image')} cannot be used: {reasons}.")


def _labels_in_range(dataset: Dataset) -> str:
    if unknown := dataset.all_classes[len(dataset.classes) :]:
        raise PluginError(f"Train has no image of these classes, so none can be predicted: {some(unknown)}.")
    return f"{len(dataset.classes):,} classes: {some(dataset.classes)}."


def _splits_disjoint(dataset: Dataset) -> str:
    across = [
        " = ".join(same["paths"][:3]) for same in dataset.audit.duplicates if len(set(same["splits"])) > 1
    ]
    leak = f"Identical images are in two splits in {plural(len(across), 'case')}: {some(across, 2)}."
    if len(across) > STRAY_COPIES * (len(dataset.validation) + len(dataset.test)):
        raise PluginError(leak)
    return (
        leak
        if across
        else ", ".join(f"{name} {len(split):,}" for name, split in dataset.splits.items()) + "."
    )


def _groups_undivided(name: str, options: Mapping[str, Any]) -> None:
    places = {(item.group, item.split) for item in find_source(name, options, silent).items() if item.group}
    homes = Counter(group for group, _ in places)
    if divided := sorted(group for group, splits in homes.items() if splits > 1):
        raise PluginError(f"These groups are in more than one split: {some(divided)}.")
