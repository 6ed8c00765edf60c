"""Rebuilding an entry's trained model from a results folder and its plugins' code."""

from typing import Any

import torch
from torch import nn

from benchmark import registry
from benchmark.api import Recipe, Task
from benchmark.errors import StoreError
from benchmark.store.records import Entry, Final
from benchmark.store.results import Results
from benchmark.training.networks import FlatFeatures, FromPixels, ProbeHead, ProbeModel, WeightedSum, placed
from benchmark.training.saved import load_weights, read_weights
from benchmark.training.seeds import Stream, reseed


def restore_model(results: Results, entry: Entry, device: torch.device) -> nn.Module:
    """Return the entry's first final, as a module from N × side × side × 3 pixels to calibrated logits.

    This reseeds the global random generators.
    """
    assert entry.data
    assert entry.study
    data, final = entry.data, results.final(entry.study, entry.finals[0])
    task = Task(
        classes=len(data.classes),
        train_images=data.train_images,
        image_size=data.image_size,
        multi_label=data.multi_label,
    )
    parts = [(m.plugin, m.study, results.final(m.study, m.final), m.weight) for m in final.members]
    parts = parts or [(entry.plugin, entry.study, final, 1.0)]
    models = [_restore(results, plugin, study, own, task, device) for plugin, study, own, _ in parts]
    overall = final.temperature if final.members else 1
    weights = [weight / own.temperature / overall for _, _, own, weight in parts]
    return WeightedSum(models, weights).eval().requires_grad_(False)


def _restore(
    results: Results, plugin: str, study: str, final: Final, task: Task, device: torch.device
) -> nn.Module:
    state = read_weights(results.attachment_path(study, final.key, "weights"))
    recipe = Recipe.parse(final.recipe, "its recipe")
    model: FromPixels | ProbeModel
    if recipe.probe is None:
        network = _build(plugin, final.options, recipe, task, final.training.seed)
        model = FromPixels(network, final.preprocessing)
    else:
        joined = [(j.plugin, j.options, Recipe.parse(j.recipe, "its recipe")) for j in recipe.probe.join]
        backbones = []
        for (name, options, own), key in zip(
            [(plugin, final.options, recipe), *joined], [final.backbone, *final.joined_backbones], strict=True
        ):
            network = _build(name, options, own, task, seed=0)
            if key and not results.backbone_path(key).is_file():
                path = results.backbone_path(key)
                raise StoreError(f"The backbone is missing ({path}). Run the entry's command again.")
            if key:
                network.load_state_dict(read_weights(results.backbone_path(key)))
            backbones.append(FromPixels(FlatFeatures(network), own))
        model = ProbeModel(backbones, ProbeHead(state["centre"], state["scale"], task.classes))
    placed(model, device)
    load_weights(state, model)
    return model


def _build(plugin: str, options: dict[str, Any], recipe: Recipe, task: Task, seed: int) -> nn.Module:
    """Build a network with the seed that it first had, since some of what is drawn at random is not saved."""
    loaded = registry.load_model(plugin, options)
    reseed(seed, Stream.WEIGHTS)
    return loaded.build(task, recipe)
