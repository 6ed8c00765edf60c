"""Any network of timm, fine-tuned or probed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from bench_plugins.models.candidates import BACKBONES, fine_tuning_candidates, probe_candidates
from bench_plugins.models.pretrained import Expected, LibraryModel, as_probe
from benchmark.api import Candidate, Recipe, Task
from benchmark.errors import PluginError, WeightsError, suggest

if TYPE_CHECKING:
    from torch import nn


WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def cached_weights(repository: str) -> Path | None:
    """A cached copy is used as it is, so that results keep their key and a rerun needs no network."""
    from huggingface_hub import try_to_load_from_cache

    found = (try_to_load_from_cache(repository, name) for name in WEIGHT_FILES)
    return next((Path(path) for path in found if isinstance(path, str)), None)


def hub_weights(repository: str) -> Path:
    if cached := cached_weights(repository):
        return cached
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, WEIGHT_FILES[0]))
    except LocalEntryNotFoundError:  # The Hub cannot be reached.
        raise
    except EntryNotFoundError:
        return Path(hf_hub_download(repository, WEIGHT_FILES[1]))


class Timm(LibraryModel):
    """Any timm network, fine-tuned: timm:resnet18, timm:vit_tiny_patch16_224."""

    @classmethod
    def candidates(cls, task: Task, gpu: bool) -> list[Candidate]:
        return fine_tuning_candidates(task, gpu)

    def _config(self) -> Any:
        import timm

        if not timm.is_model(self.architecture):
            raise PluginError(
                f"timm has no '{self.architecture}'. {suggest(self.architecture, timm.list_models())}"
            )
        try:
            return timm.models.get_pretrained_cfg(self.architecture) or timm.models.PretrainedCfg()
        except RuntimeError:
            known = timm.list_pretrained(f"{self.architecture.partition('.')[0]}.*")
            raise PluginError(
                f"timm has no weights '{self.architecture}'. {suggest(self.architecture, known)}"
            ) from None

    def expected(self) -> Expected:
        if self.architecture in BACKBONES:
            return BACKBONES[self.architecture]
        config = self._config()
        smallest = config.min_input_size[-1] if config.min_input_size else 1
        patched = str(config.first_conv).startswith("patch_embed")
        plain_vit = self.architecture.startswith(("vit_", "deit")) and "_patch" in self.architecture
        return Expected(
            size=config.input_size[-1],
            mean=config.mean,
            std=config.std,
            resizable=plain_vit or not (config.fixed_input_size or smallest == config.input_size[-1]),
            smallest=smallest,
            transformer=patched or config.fixed_input_size or "convnext" in self.architecture,
            patch=int(self.architecture.partition("_patch")[2].partition("_")[0]) if plain_vit else 1,
        )

    def _repository(self) -> str | None:
        if self.architecture in BACKBONES:
            return f"timm/{self.architecture}"
        return (self._config().hf_hub_id or "").rstrip("/") or None

    def missing_weights(self) -> str | None:
        repository = self._repository()
        return f"huggingface.co/{repository}" if repository and not cached_weights(repository) else None

    def download(self) -> Path:
        if repository := self._repository():
            return hub_weights(repository)
        if url := self._config().url:
            from bench_plugins.networks.checkpoints import url_weights

            return url_weights(url)
        raise WeightsError(f"timm publishes no weights for {self.architecture}. Set pretrained: false.")

    def _create(self, classes: int, size: int, **arguments: Any) -> nn.Module:
        import timm

        config = self._config()
        if config.fixed_input_size and size != config.input_size[-1]:
            arguments["img_size"] = size
        if self.pretrained and not classes and self.architecture in BACKBONES and self.expected().patch > 1:
            arguments["weight_init"] = (
                "skip"  # Every weight is about to be loaded, and drawing them takes seconds.
            )
        network: nn.Module = timm.create_model(self.architecture, num_classes=classes, **arguments)
        return network

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        sizes = {phase.size or recipe.size for phase in recipe.phases}
        if min(sizes) < (smallest := self.expected().smallest):
            raise PluginError(f"{self.architecture} needs a size of at least {smallest}.")
        flexible = {"dynamic_img_size": True} if len(sizes) > 1 and self._config().fixed_input_size else {}
        return self._create(
            0 if recipe.probe else task.classes, recipe.size, drop_rate=recipe.dropout, **flexible
        )

    def load(self, network: nn.Module, weights: Path) -> None:
        from bench_plugins.networks.checkpoints import load_body, read_checkpoint, timm_converted

        heads = self._config().classifier or ()
        load_body(
            network,
            timm_converted(read_checkpoint(weights), network),
            [heads] if isinstance(heads, str) else heads,
        )

    def set_dropout(self, network: nn.Module, rate: float) -> None:
        """As `drop_rate` does, this sets the head's dropout alone."""
        if hasattr(network, "drop_rate"):
            network.drop_rate = rate  # type: ignore[assignment]
        for name, module in network.named_modules():
            if name.startswith("head") and hasattr(module, "p"):
                module.p = rate


class TimmProbe(Timm):
    """A linear head on the cached features of any timm network: probe:mobilenetv3_large_100."""

    layers: PositiveInt | None = None
    """Pool features from this many layers. By default they come from the last alone."""

    @classmethod
    def candidates(cls, task: Task, gpu: bool) -> list[Candidate]:
        return probe_candidates(task, gpu)

    def recipe(self, task: Task) -> Recipe:
        return as_probe(super().recipe(task), task)

    def build(self, task: Task, recipe: Recipe) -> nn.Module:
        from bench_plugins.networks.pooled_layers import PooledLayers

        network = super().build(task, recipe)
        if self.layers and not hasattr(network, "forward_intermediates"):
            raise PluginError(
                f"timm does not expose the layers of {self.architecture}. Leave out the option layers."
            )
        return PooledLayers(network, self.layers) if self.layers and recipe.probe else network

    def load(self, network: nn.Module, weights: Path) -> None:
        from bench_plugins.networks.pooled_layers import PooledLayers

        super().load(network.network if isinstance(network, PooledLayers) else network, weights)


class Dinov2Probe(TimmProbe):
    """A linear head on the cached features of DINOv2 ViT-S/14."""

    argument = None
    architecture: Literal["vit_small_patch14_dinov2.lvd142m"] = "vit_small_patch14_dinov2.lvd142m"
