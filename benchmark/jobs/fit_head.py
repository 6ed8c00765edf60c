"""Training a linear head on the cached features of frozen backbones."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.errors import PluginError
from benchmark.jobs.feature_files import read_features, read_info
from benchmark.jobs.fit_loop import LoopFitter
from benchmark.jobs.job import HeldOut, JobResult
from benchmark.jobs.work import FitHead, Indices, Input, LabelledRows
from benchmark.store.keys import key_of
from benchmark.training.loaders import FeatureLoader, Loader
from benchmark.training.loop import Examples, Loop
from benchmark.training.networks import FromPixels, ProbeHead, ProbeModel
from benchmark.training.ridge import MOST_ROWS, feature_scaling, ridge_layer
from benchmark.training.saved import save_backbone
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper

INPUT_LENGTH = 20
"""Features are scaled to this typical length, so that one range of learning rates suits any backbone."""


class LinearHead(nn.Module):
    """Dropout and a linear layer. A whole batch shares one mask, which is far cheaper on wide features."""

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(width, classes)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            logits: Tensor = self.linear(features)
            return logits
        weight = self.linear.weight
        return nn.functional.linear(
            features, weight * self.dropout(weight.new_ones(weight.shape[1])), self.linear.bias
        )


@dataclass
class _ScaledFeatures:
    """A worker keeps the latest of these, since all the trials of an entry share it."""

    key: str
    features: Tensor
    """Of the training images, and then the validation images."""
    views: Tensor | None
    view_of: Tensor
    centre: Tensor
    scale: Tensor
    ridge_starts: dict[tuple[int | None, float, bool], tuple[Tensor, Tensor]] = field(default_factory=dict)


_latest: list[_ScaledFeatures] = []


def release_features() -> None:
    _latest.clear()


class HeadFitter(LoopFitter[FitHead]):
    def make_loop(self, fold: int | None = None) -> Loop:
        """With a `fold`, that part of the training images is held out in place of the validation images."""
        work, context, recipe, data = self.work, self.context, self.recipe, self._data
        assert recipe.probe
        labels, is_held_out = torch.tensor(self._rows.labels), torch.from_numpy(self._held_out_mask(fold))
        train = slice(len(work.train)) if fold is None else ~is_held_out  # A slice makes no copy.
        features, views, view_of = data.features[train], None, None
        if data.views is not None and (usable := ~is_held_out[data.view_of]).any():
            views, view_of = data.views[usable], ((~is_held_out).cumsum(0) - 1)[data.view_of[usable]]
        reseed(work.seed, Stream.SETUP)
        head = LinearHead(features.shape[1], work.model.task.classes, recipe.dropout).to(context.device)
        if penalty := recipe.probe.ridge:
            if (key := (fold, penalty, recipe.balanced_loss)) not in data.ridge_starts:
                unit = features[:MOST_ROWS] / INPUT_LENGTH
                data.ridge_starts[key] = ridge_layer(unit, labels[train], work.model.task.classes, *key[1:])
            weight, bias = data.ridge_starts[key]
            head.linear.load_state_dict({"weight": weight / INPUT_LENGTH, "bias": bias})
        validation = Examples(FeatureLoader(data.features[is_held_out], recipe), labels[is_held_out])
        return Loop(
            Stepper(head, recipe, context.device, context.micro_batch),
            Examples(FeatureLoader(features, recipe, views, view_of), labels[train]),
            validation if is_held_out.any() else None,
            partial(setattr, head.dropout, "p"),
            context.monitor,
            work.seed,
            work.curve and fold is None,
            work.target,
        )

    def held_out(self, loop: Loop) -> HeldOut | None:
        found = super().held_out(loop)
        if found is None or self.work.folds is None:
            return found
        logits = np.empty((len(self._rows), found.logits.shape[1]), np.float32)
        logits[self._held_out_mask(None)] = found.logits
        for fold in np.unique(self.work.folds).tolist():
            (other := self.make_loop(fold)).run()
            logits[self._held_out_mask(fold)] = other.validation_logits
        return HeldOut(self._rows.indices, logits)

    def test_loader(self) -> Loader:
        features, _ = self._read([backbone.test for backbone in self.work.backbones], self.work.test)
        return FeatureLoader(features.sub_(self._data.centre).mul_(self._data.scale), self.recipe)

    def whole_model(self, loop: Loop, size: int) -> ProbeModel:
        head = ProbeHead(self._data.centre, self._data.scale, self.work.model.task.classes)
        head.linear.load_state_dict(loop.stepper.network.get_submodule("linear").state_dict())
        models = [backbone.model for backbone in self.work.backbones]
        backbones = [FromPixels(self.context.backbone(model), model.recipe) for model in models]
        return ProbeModel(backbones, head).to(self.context.device)

    def finish(self, loop: Loop, result: JobResult) -> None:
        work, context = self.work, self.context
        if result.training and result.held_out and work.folds is not None:
            scores = work.target.score(result.held_out.logits, self._rows.labels)
            result.training = result.training.model_copy(update={"validation": scores})
        if result.cost:
            files = [file for backbone in work.backbones for file in (*backbone.train, *backbone.views)]
            seconds = sum(read_info(context.path(file)).seconds for file in files)
            seconds += result.cost.train_seconds or 0
            result.cost = result.cost.model_copy(update={"train_seconds": seconds})
        for model in [backbone.model for backbone in work.backbones if backbone.send_weights]:
            result.backbones[model.backbone_key] = save_backbone(context.backbone(model).backbone)

    @cached_property
    def _rows(self) -> LabelledRows:
        return self.work.train + self.work.validation if self.work.validation else self.work.train

    def _held_out_mask(self, fold: int | None) -> np.ndarray:
        mask = np.zeros(len(self._rows), bool)
        if fold is None:
            mask[len(self.work.train) :] = True
        else:
            mask[: len(self.work.train)] = self.work.folds == fold
        return mask

    @cached_property
    def _data(self) -> _ScaledFeatures:
        work, rows = self.work, self._rows
        assert self.recipe.probe
        weights = self.recipe.probe.weights
        files = [file.key for backbone in work.backbones for file in (*backbone.train, *backbone.views)]
        content = [rows.indices.tolist(), hash(rows.labels.tobytes()), len(work.train), work.folds is None]
        key = key_of(files, weights, content, str(self.context.device))
        if not (_latest and _latest[0].key == key):
            release_features()
            _latest.append(self._load(key, weights))
        return _latest[0]

    def _load(self, key: str, weights: tuple[float, ...] | None) -> _ScaledFeatures:
        backbones, indices = self.work.backbones, self._rows.indices
        widths = [width for each in backbones for width in read_info(self.context.path(each.train[0])).widths]
        if weights is None and len(widths) > 1:
            weights = tuple(map(float, widths))
        if weights is not None and len(weights) != len(widths):
            raise PluginError(
                f"probe.weights has {len(weights)} values for {len(widths)} groups of features."
            )
        features, _ = self._read([backbone.train for backbone in backbones], indices)
        centre, scale = feature_scaling(features[: len(self.work.train)], widths, weights)
        scale = scale * INPUT_LENGTH
        views, view_of = None, torch.zeros(0, dtype=torch.long)
        if backbones[0].views:
            views, viewed = self._read([backbone.views for backbone in backbones], None)
            known, order = np.isin(viewed, indices), np.argsort(indices)
            view_of = torch.from_numpy(order[np.searchsorted(indices, viewed[known], sorter=order)])
            views = views[torch.from_numpy(known)].sub_(centre).mul_(scale)
        return _ScaledFeatures(key, features.sub_(centre).mul_(scale), views, view_of, centre, scale)

    def _read(self, files: list[tuple[Input, ...]], rows: Indices | None) -> tuple[Tensor, Indices]:
        features, rows = read_features([[self.context.path(file) for file in own] for own in files], rows)
        return torch.from_numpy(features).to(self.context.device), rows
