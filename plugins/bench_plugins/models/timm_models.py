"""Any network of timm, fine-tuned or probed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bench_plugins.models.pretrained import Expected, LibraryModel, as_probe
from benchmark.api import Recipe, Task
from benchmark.errors import PluginError, WeightsError, suggest

if TYPE_CHECKING:
    from torch import nn


def hub_weights(repository: str) -> Path:
    """A cached copy is used as it is, so that results keep their key and a rerun needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors"))


class Timm(LibraryModel):
    """Any timm network, fine-tuned: timm:resnet18, timm:vit_tiny_patch16_224."""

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
        config = self._config()
        patched = str(config.first_conv).startswith("patch_embed")
        plain_vit = self.architecture.startswith(("vit_", "deit")) and "_patch" in self.architecture
        return Expected(
            size=config.input_size[-1],
            crop=min(config.crop_pct, 1),
            mean=config.mean,
            std=config.std,
            resizable=plain_vit or not config.fixed_input_size,
            transformer=patched or config.fixed_input_size or "convnext" in self.architecture,
            patch=int(self.architecture.partition("_patch")[2].partition("_")[0]) if plain_vit else 1,
        )

    def download(self) -> Path:
        if not (repository := self._config().hf_hub_id):
            raise WeightsError(f"timm publishes no weights for {self.architecture}. Set pretrained: false.")
        return hub_weights(repository.rstrip("/"))

    def _create(self, classes: int, size: int, **arguments: Any) -> "nn.Module":
        import timm

        config = self._config()
        if config.fixed_input_size and size != config.input_size[-1]:
            arguments["img_size"] = size
        network: nn.Module = timm.create_model(self.architecture, num_classes=classes, **arguments)
        return network

    def build(self, task: Task, recipe: Recipe) -> "nn.Module":
        sizes = {phase.size or recipe.size for phase in recipe.phases}
        flexible = {"dynamic_img_size": True} if len(sizes) > 1 and self._config().fixed_input_size else {}
        return self._create(
            0 if recipe.probe else task.classes, recipe.size, drop_rate=recipe.dropout, **flexible
        )

    def load(self, network: "nn.Module", weights: Path) -> None:
        from bench_plugins.networks.checkpoints import load_body, read_checkpoint, timm_converted

        heads = self._config().classifier or ()
        load_body(
            network,
            timm_converted(read_checkpoint(weights), network),
            [heads] if isinstance(heads, str) else heads,
        )

    def set_dropout(self, network: "nn.Module", rate: float) -> None:
        """As `drop_rate` does, this sets the head's dropout alone."""
        if hasattr(network, "drop_rate"):
            network.drop_rate = rate  # type: ignore[assignment]
        for name, module in network.named_modules():
            if name.startswith("head") and hasattr(module, "p"):
                module.p = rate


class TimmProbe(Timm):
    """A linear head on the cached features of any timm network: probe:mobilenetv3_large_100."""

    def recipe(self, task: Task) -> Recipe:
        return as_probe(super().recipe(task), task)


class Dinov2Probe(TimmProbe):
    """A linear head on the cached features of DINOv2 ViT-S/14."""

    argument = None
    architecture: Literal["vit_small_patch14_dinov2.lvd142m"] = "vit_small_patch14_dinov2.lvd142m"

    # These two repeat timm's answers, which spares the command the seconds that importing timm takes.
    def expected(self) -> Expected:
        mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
        return Expected(size=518, crop=1.0, mean=mean, std=std, transformer=True, patch=14)

    def download(self) -> Path:
        return hub_weights(f"timm/{self.architecture}")
