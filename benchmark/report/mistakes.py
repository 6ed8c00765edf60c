"""The test images that the deployed model got wrong most confidently, with heat maps of why."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from benchmark.errors import StoreError
from benchmark.inference.inline_images import data_url
from benchmark.leaderboard.eval_set import label_names
from benchmark.leaderboard.evaluation import decided
from benchmark.leaderboard.outputs import Outputs
from benchmark.leaderboard.row import BoardRow
from benchmark.local_code import installed_only
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.units import percent


@dataclass(frozen=True)
class Mistake:
    name: str
    truth: str
    answer: str
    """What the model said instead, with its confidence."""
    explained: int
    """The model's output that a heat map should explain."""
    pixels: Array
    twin: bool
    heat_map: str | None = None
    """A data URL, like `picture`."""

    @property
    def picture(self) -> str:
        return data_url(Image.fromarray(self.pixels))


def confident_mistakes(row: BoardRow, outputs: Outputs) -> list[Mistake]:
    """Return the stored mistakes, which a results folder may lack."""
    assert row.test_set
    results, tests, final = row.results, row.test_set, (row.entry.study or "", row.entry.finals[0])
    if not (path := results.attachment_path(*final, "mistakes")).exists():
        return []
    kept, said = results.arrays(*final, "mistakes"), results.arrays(*final, "predictions")
    try:
        indexes, truths, twins = kept["index"].tolist(), label_names(tests), set(tests.twins)
        if kept["pixels"].dtype != np.uint8 or kept["pixels"].shape[3:] != (3,):
            raise ValueError
        answers = _answers(row, outputs, said, {index: truths[index] for index in indexes})
        names = {at: ", ".join(sorted(truths[at])) or "no label" for at in answers}
        return [
            Mistake(tests.names[at], names[at], *answers[at], pixels, at in twins)
            for at, pixels in zip(indexes, kept["pixels"], strict=True)
            if at in answers
        ]
    except KeyError, IndexError, TypeError, ValueError:
        raise StoreError(f"{path} does not fit its test set.") from None


def has_weights(row: BoardRow) -> bool:
    first = row.finals[0]
    parts = [(member.study, member.final) for member in first.members] or [(row.entry.study or "", first.key)]
    return all(row.results.attachment_path(*part, "weights").exists() for part in parts)


def with_heat_maps(row: BoardRow, mistakes: Sequence[Mistake], trust_plugins: bool) -> list[Mistake]:
    """Load the entry's model and explain each mistake. Only with `trust_plugins` may a local file run."""
    from benchmark.inference.classifier import load_classifier
    from benchmark.inference.deployed import find_deployed
    from benchmark.inference.explain import heat_maps, overlay

    with nullcontext() if trust_plugins else installed_only():
        module = load_classifier(find_deployed(row.results, row.entry.id), "cpu").module
    pixels, classes = np.stack([each.pixels for each in mistakes]), [each.explained for each in mistakes]
    maps = heat_maps(module, pixels, classes, multi_label=Target.of(row.entry).multi_label)
    return [
        replace(mistake, heat_map=data_url(overlay(mistake.pixels, heat, side=128)))
        for mistake, heat in zip(mistakes, maps, strict=True)
    ]


def _answers(
    row: BoardRow, outputs: Outputs, stored: dict[str, Array], truths: dict[int, set[str]]
) -> dict[int, tuple[str, int]]:
    """Describe the answer for each of these images that is wrong, and give the output behind it."""
    target, classes, found = Target.of(row.entry), outputs.classes, {}

    def named(output: int, probability: float) -> str:
        return f"{classes[output]} ({percent(probability, 0)}%)"

    for at in () if target.multi_label else truths:
        if classes[top := int(stored["top"][at, 0])] not in truths[at]:
            found[at] = f"taken for {named(top, stored['probability'][at, 0])}", top
    if not outputs.logits or not (target.multi_label or target.positive):
        return found
    logits = outputs.logits[0]
    given = decided(outputs, logits, Target(multi_label=True)) if target.multi_label else None
    yes = decided(outputs, logits, target) if target.positive else None
    for at, chances in zip(truths, target.probabilities(logits[list(truths)]), strict=True):
        true = np.array([name in truths[at] for name in classes])
        if yes is not None and yes[at] != true[list(target.positive)].any():
            chance = percent(target.positive_probability(chances[None])[0], 0)
            among = np.isin(np.arange(len(classes)), target.positive) == yes[at]
            words = f"{'a false alarm' if yes[at] else 'missed'} (probability of yes {chance}%)"
            found[at] = words, int(np.where(among, chances, -1).argmax())
        elif yes is not None and at in found and (found[at][1] in target.positive) != yes[at]:
            del found[at]  # The threshold overrules the likeliest class, and is right.
        elif given is not None and (wrong := np.flatnonzero(given[at] != true)).size:
            wrong = wrong[np.argsort(-chances[wrong])]
            parts = (
                f"{'missed' if true[c] else 'wrongly given'} {named(c, chances[c])}" for c in wrong.tolist()
            )
            found[at] = ", ".join(parts), int(wrong[0])
    return found
