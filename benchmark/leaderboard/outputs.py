"""What a model answered on a test set, and how that is read from a results folder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.errors import StoreError
from benchmark.metrics.scores import Array
from benchmark.store.records import Decision, Entry, Final
from benchmark.store.results import Arrays, Results


@dataclass(frozen=True)
class Outputs:
    """One model's outputs for every image of a test set, twins included."""

    classes: Sequence[str]
    """The model's own classes. They are matched to the test set's by name."""
    logits: Sequence[Array] = ()
    """Each seed's calibrated logits, as images × classes. The first seed is the deployed one."""
    top: Sequence[Array] = ()
    """Each seed's likeliest class for each image. It is needed only if there are no logits."""
    decision: Decision | None = None
    folds: Sequence[int] = ()
    """If the outputs were cross-validated, the fold of each image."""
    probe: bool = False
    """Whether the model was fitted on frozen features, and so depends little on its seed."""


def read_outputs(results: Results, entry: Entry, images: int, folds: Sequence[int], probe: bool) -> Outputs:
    """Read the predictions of an entry's finals, and check that they fit a test set of this size."""
    assert entry.study
    assert entry.data
    shape, tops, logits = (images, len(entry.data.classes)), [], []
    for key in entry.finals:
        arrays = results.arrays(entry.study, key, "predictions")
        if not _fits(arrays, shape, entry.data.multi_label):
            path = results.attachment_path(entry.study, key, "predictions")
            raise StoreError(f"{path} does not fit its test set. Delete it and run again.")
        tops.append(arrays["top"][:, 0])
        if "logits" in arrays:
            logits.append(arrays["logits"])
        elif "probability" in arrays and arrays["top"].shape == arrays["probability"].shape == shape:
            # With five classes or fewer, the five likeliest are all there is to know.
            probabilities = np.take_along_axis(arrays["probability"], arrays["top"].argsort(axis=1), axis=1)
            logits.append(np.log(probabilities.astype(np.float32).clip(min=1e-38)))
    whole = len(logits) == len(tops)
    return Outputs(entry.data.classes, logits if whole else (), tops, entry.decision, folds, probe)


def is_probe(results: Results, final: Final) -> bool:
    """Return whether a final is a head on frozen features, or an ensemble of only such heads."""
    if not final.members:
        return bool(final.backbone or final.recipe.get("probe"))
    try:
        return all(is_probe(results, results.final(member.study, member.final)) for member in final.members)
    except StoreError:
        return False


def _fits(arrays: Arrays, shape: tuple[int, int], multi_label: bool) -> bool:
    top = arrays.get("top", np.empty(0))
    if top.ndim != 2 or len(top) != shape[0] or top.dtype.kind not in "iu" or not top.size:
        return False
    has_logits = arrays["logits"].shape == shape if "logits" in arrays else not multi_label
    return bool(has_logits and top.min() >= 0 and top.max() < shape[1])
