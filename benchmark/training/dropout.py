"""Dropout for heads on wide features."""

import torch
from torch import Tensor, nn

WINDOWS = 1024


class FeatureDropout(nn.Dropout):
    """Dropout on N×features inputs that draws few random numbers.

    Drawing one for every value takes a CPU longer than all the rest of a linear head's step. Here each row's
    mask is a random window on one long mask that is drawn for the batch, so it is still independent across
    that row's features.
    """

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and self.p):
            return features
        rows, width = features.shape
        mask = features.new_empty(width + WINDOWS - 1).bernoulli_(1 - self.p).div_(1 - self.p)
        starts = torch.randint(WINDOWS, (rows,), device=features.device)
        return mask.unfold(0, width, 1).index_select(0, starts).mul_(features)
