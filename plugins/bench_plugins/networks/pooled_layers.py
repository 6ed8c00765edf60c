"""Features from several layers of a timm network. Earlier layers keep the detail that later ones discard."""

from typing import Any

import torch
from torch import Tensor, nn


class PooledLayers(nn.Module):
    """Returns a group of features for each of `count` layers: the mean and the maximum over the image.

    A vision transformer's layers are evenly spaced blocks, and add their class token. Other networks give
    their last stages, and the last group also has the features that their classifier would take.
    """

    def __init__(self, network: nn.Module, count: int) -> None:
        super().__init__()
        self.network: Any = network
        self.is_transformer = getattr(network, "cls_token", None) is not None
        layers = len(network.feature_info)  # type: ignore[arg-type]
        count = min(count, layers)
        spaced = [(place + 1) * layers // count - 1 for place in range(count)]
        self.indices = spaced if self.is_transformer else count

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.is_transformer:
            blocks = self.network.forward_intermediates(
                images,
                self.indices,
                return_prefix_tokens=True,
                norm=True,
                output_fmt="NLC",
                intermediates_only=True,
            )
            return [torch.cat([tokens[:, 0].float(), *_pooled(patches)], 1) for patches, tokens in blocks]
        last, stages = self.network.forward_intermediates(images, self.indices)
        groups = [_pooled(stage.flatten(2).transpose(1, 2)) for stage in stages]
        groups[-1].append(self.network.forward_head(last, pre_logits=True).float())
        return [torch.cat(group, 1) for group in groups]


def _pooled(places: Tensor) -> list[Tensor]:
    """Pool images × places × channels."""
    return [places.mean(1).float(), places.amax(1).float()]
