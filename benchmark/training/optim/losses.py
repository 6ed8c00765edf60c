"""The training loss, and how often each class occurs.

Labels are N class numbers or, for multi-label data, N × classes booleans. Under MixUp and CutMix, the loss
gets N × classes probabilities.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark.api import Recipe
from benchmark.metrics.targets import Target
from benchmark.registry import local_class, local_file


class TrainingLoss(nn.Module):
    """Cross-entropy, binary cross-entropy for multi-label data, or the user's own loss."""

    def __init__(self, recipe: Recipe, target: Target, labels: Tensor) -> None:
        super().__init__()
        self.multi_label, self.smoothing = target.multi_label, recipe.label_smoothing
        self.options = recipe.loss.options
        self.own = (
            local_class(recipe.loss.name, nn.Module)(**self.options) if local_file(recipe.loss.name) else None
        )
        self.log_prior: Tensor | None
        adjusted = recipe.balanced_loss and not recipe.balanced_sampling
        self.register_buffer("log_prior", _log_prior(labels, target) if adjusted else None)
        self.gradient_scale = labels.shape[1] if self.multi_label and self.own is None else 1
        """Binary cross-entropy is reported as a mean over classes but descended as their sum. A logit's
        gradient is then as large as under cross-entropy, so the same rates suit both."""

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.log_prior is not None:
            # The last classes may have no training image, and count as having one.
            logits = logits + functional.pad(self.log_prior, (0, logits.shape[1] - len(self.log_prior)))
        if self.multi_label:
            labels = labels.float()
        if self.own is not None:
            return self.own(logits, labels)  # type: ignore[no-any-return]
        if self.multi_label:
            smoothed = labels * (1 - self.smoothing) + self.smoothing / 2
            return functional.binary_cross_entropy_with_logits(logits, smoothed, **self.options)
        if self.smoothing and labels.ndim == 1 and not self.options:
            return _smoothed_cross_entropy(logits, labels, self.smoothing)
        return functional.cross_entropy(logits, labels, label_smoothing=self.smoothing, **self.options)

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Whether each image is classified rightly. A multi-label image needs all of its labels right."""
        if self.multi_label:
            return ((logits > 0) == labels).all(1)
        return logits.argmax(1) == labels


def _smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """As one dot product, which takes a quarter of the kernel launches that PyTorch's own version does."""
    count, classes = logits.shape
    weights = torch.full_like(logits, -smoothing / classes / count)
    weights.scatter_(1, labels[:, None], -(1 - smoothing + smoothing / classes) / count)
    return logits.log_softmax(1).flatten() @ weights.flatten()


def _class_counts(labels: Tensor) -> Tensor:
    return (labels.bincount() if labels.ndim == 1 else labels.sum(0)).double()


def _log_prior(labels: Tensor, target: Target) -> Tensor:
    """The logits of a model that knows only how common each class is."""
    counts = _class_counts(labels)
    against = (len(labels) - counts).clamp_min(1) if target.multi_label else 1
    return (counts.clamp_min(1) / against).log().float()


def balanced_weights(labels: Tensor) -> Tensor:
    """Each image's weight for sampling, so that every class is drawn about equally often."""
    if labels.ndim == 1:
        return 1 / _class_counts(labels)[labels]
    # An image counts as its rarest class, and images with no label form a class of their own.
    labels = torch.cat([labels, ~labels.any(1, keepdim=True)], 1)
    return (labels / _class_counts(labels).clamp_min(1).float()).amax(1).double()
