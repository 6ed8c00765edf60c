"""The pretrained candidates that bench screens when no model is named. All their weights are Apache-2.0."""

from typing import Any

from bench_plugins.models.pretrained import SMALL_IMAGES, Expected
from benchmark.api import Candidate, Task

DINOV2_S, DINOV2_B, DINOV2_L = (f"vit_{name}_patch14_dinov2.lvd142m" for name in ("small", "base", "large"))
CONVNEXT_T, CONVNEXT_B = "convnext_tiny.fb_in22k", "convnext_base.fb_in22k"
MOBILENET = "mobilenetv3_large_100.ra_in1k"

_IMAGENET: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
BACKBONES = {
    **dict.fromkeys(
        (DINOV2_S, DINOV2_B, DINOV2_L), Expected(size=518, transformer=True, patch=14, **_IMAGENET)
    ),
    **dict.fromkeys((CONVNEXT_T, CONVNEXT_B), Expected(size=224, transformer=True, **_IMAGENET)),
    MOBILENET: Expected(size=224, **_IMAGENET),
}
"""These repeat what timm says of them, which spares a command the seconds that importing timm takes."""

# Each has its name, family, architecture, milliseconds of one core at 224 px, and sizes in the order to try.
_PROBES = (
    ("dinov2-s", "DINOv2", DINOV2_S, 48, (112, 168, 224)),
    ("convnext-t", "ConvNeXt", CONVNEXT_T, 32, (160, 224)),
    ("mobilenet", "MobileNet", MOBILENET, 5.5, (224, 160)),
    ("dinov2-b", "DINOv2", DINOV2_B, 155, (112, 168, 224)),
)
_GPU_PROBES = (
    ("dinov2-b", "DINOv2", DINOV2_B, 175, (336,)),
    ("dinov2-l", "DINOv2", DINOV2_L, 530, (224, 336)),
    ("convnext-b", "ConvNeXt", CONVNEXT_B, 100, (224,)),
)
LAYERS = 4
MOST_ENLARGEMENT = 7
"""No candidate enlarges images by more than this factor, except the first of each backbone."""
HEAD_STEPS, FEWEST_HEAD_EPOCHS = 60, 5
"""A head starts from a ridge regression, and a longer training only overfits."""


def probe_candidates(task: Task, gpu: bool) -> list[Candidate]:
    """Return probes on features pooled from several layers."""
    batch = min(max(task.train_images // 8, 16), 256)
    epochs = float(max(round(HEAD_STEPS * batch / task.train_images), FEWEST_HEAD_EPOCHS))
    head = {"epochs": epochs, "batch_size": batch, "lr": 1e-3, "dropout": 0.4}
    found = [
        Candidate(
            name=f"{name}@{size}",
            family=family,
            options={"architecture": architecture, "layers": LAYERS},
            recipe={**head, "size": size},
            milliseconds=milliseconds * (size / 224) ** 2,
        )
        for name, family, architecture, milliseconds, sizes in _PROBES + _GPU_PROBES * gpu
        for size in sizes
        if size == sizes[0] or size <= MOST_ENLARGEMENT * task.image_size
    ]
    if task.image_size >= SMALL_IMAGES:
        whole = found[1]
        recipe = {**whole.recipe, "crop": 0.875}
        found.append(Candidate(**{**vars(whole), "name": f"{whole.name}-cropped", "recipe": recipe}))
    return found


def fine_tuning_candidates(task: Task, gpu: bool) -> list[Candidate]:
    """Return fine-tunings that start from a probe. A CPU trains only the last blocks, at a small size."""
    # Each has its name, architecture, size, frozen share and milliseconds of one core for an epoch.
    networks = [("dinov2-s", DINOV2_S, 112, 0.6, 22)]
    if gpu:
        networks = [
            ("dinov2-s", DINOV2_S, 224, 0, 150),
            ("dinov2-b", DINOV2_B, 224, 0, 470),
            ("convnext-t", CONVNEXT_T, 224, 0, 100),
        ]
    return [
        Candidate(
            name=f"{name}@{size}-tuned",
            family="fine-tuning",
            options={"architecture": architecture},
            recipe={
                "size": size,
                "frozen": frozen,
                "start_from_probe": True,
                "optimiser": {"layer_decay": 0.1},
            },
            milliseconds=milliseconds,
        )
        for name, architecture, size, frozen, milliseconds in networks
    ]
