"""Any classifier of torchvision."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench_plugins.models.pretrained import Expected, LibraryModel
from benchmark.api import Recipe, Task
from benchmark.errors import PluginError, suggest

if TYPE_CHECKING:
    from torch import nn

FIXED_SIZE = ("vit", "maxvit", "inception")
TRANSFORMERS = ("vit", "maxvit", "swin", "convnext")
WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


class Torchvision(LibraryModel):
    """Any torchvision classifier, fine-tuned: torchvision:resnet18."""

    def _published(self) -> Any:
        from torchvision import models

        known = models.list_models(models)
        if self.architecture not in known:
            raise PluginError(
                f"torchvision has no classifier '{self.architecture}'. {suggest(self.architecture, known)}"
            )
        return models.get_model_weights(self.architecture).DEFAULT

    def expected(self) -> Expected:
        transforms = self._published().transforms()
        return Expected(
            size=transforms.crop_size[0],
            mean=tuple(transforms.mean),
            std=tuple(transforms.std),
            resizable=not self.architecture.startswith(FIXED_SIZE),
            transformer=self.architecture.startswith(TRANSFORMERS),
        )

    def missing_weights(self) -> str | None:
        from bench_plugins.networks.checkpoints import cached_path

        url: str = self._published().url
        return None if cached_path(url).exists() else url

    def download(self) -> Path:
        from bench_plugins.networks.checkpoints import url_weights

        return url_weights(self._published().url)

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from torchvision import models

        from bench_plugins.networks.torchvision_heads import adapt_for_training, replace_head

        arguments: dict[str, Any] = {}
        if self.architecture in WITH_AUXILIARY_HEADS:
            arguments = {"aux_logits": False, "init_weights": True, "transform_input": self.pretrained}
        elif self.architecture.startswith("vit"):
            arguments = {"image_size": self.expected().size}  # vit_h_14 was published at 518 px.
        network: nn.Module = models.get_model(self.architecture, **arguments)
        adapt_for_training(network)
        replace_head(network, None if recipe.probe else task.classes, recipe.dropout)
        return network

    def load(self, network: nn.Module, weights: Path) -> None:
        from bench_plugins.networks.checkpoints import load_body, read_checkpoint
        from bench_plugins.networks.torchvision_heads import find_head

        # The published DenseNet files spell a layer `norm.1` where the network has `norm1`.
        old_name = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
        state = {old_name.sub(r"\1\2", name): value for name, value in read_checkpoint(weights).items()}
        load_body(network, state, [find_head(network)[0]])

    def set_dropout(self, network: nn.Module, rate: float) -> None:
        from bench_plugins.networks.torchvision_heads import find_head

        super().set_dropout(find_head(network)[1], rate)
