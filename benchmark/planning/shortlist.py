"""The models that bench tries when the user names none."""

from benchmark.data.dataset import Dataset

SMALL_IMAGES = 96
"""Below this side, pretrained networks lose much of their lead over training from scratch."""
FALLBACK = "speednet"
"""It needs no download."""


def shortlist(dataset: Dataset, gpu: bool) -> tuple[list[str], str]:
    """The models, and the reason for them. Fine-tuning pays only on a GPU, with enough images."""
    fine_tune = gpu and len(dataset.train) >= 1000
    hardware = "a GPU" if gpu else "a CPU"
    if dataset.image_size < SMALL_IMAGES:
        picks, kind = ["speednet", "dinov2-probe", *["timm:resnet18"] * fine_tune], "small images"
    else:
        picks = ["dinov2-probe", "probe:mobilenetv3_large_100", *["timm:efficientnet_b0"] * fine_tune]
        kind = "photographs"
    return picks, f"{len(dataset.train):,} {kind} ({dataset.image_size} px) on {hardware}"
