"""CIFAR-10, CIFAR-100 and its parts (Krizhevsky, 2009)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from pydantic import field_validator

from bench_plugins.datasets.published import Published, downloading, local_copy
from benchmark.api.datasets import Sample
from benchmark.errors import DataError, suggest

SUPERCLASSES = {
    "aquatic_mammals": "beaver dolphin otter seal whale",
    "fish": "aquarium_fish flatfish ray shark trout",
    "flowers": "orchid poppy rose sunflower tulip",
    "food_containers": "bottle bowl can cup plate",
    "fruit_and_vegetables": "apple mushroom orange pear sweet_pepper",
    "household_electrical_devices": "clock keyboard lamp telephone television",
    "household_furniture": "bed chair couch table wardrobe",
    "insects": "bee beetle butterfly caterpillar cockroach",
    "large_carnivores": "bear leopard lion tiger wolf",
    "large_man-made_outdoor_things": "bridge castle house road skyscraper",
    "large_natural_outdoor_scenes": "cloud forest mountain plain sea",
    "large_omnivores_and_herbivores": "camel cattle chimpanzee elephant kangaroo",
    "medium_mammals": "fox porcupine possum raccoon skunk",
    "non-insect_invertebrates": "crab lobster snail spider worm",
    "people": "baby boy girl man woman",
    "reptiles": "crocodile dinosaur lizard snake turtle",
    "small_mammals": "hamster mouse rabbit shrew squirrel",
    "trees": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "vehicles_1": "bicycle bus motorcycle pickup_truck train",
    "vehicles_2": "lawn_mower rocket streetcar tank tractor",
}
_SUPERCLASS_OF = {fine: coarse for coarse, members in SUPERCLASSES.items() for fine in members.split()}


class _Cifar(Published):
    folder: ClassVar[str]
    official_folder: ClassVar[str]

    def samples(self) -> Iterator[Sample] | Path:
        copy = local_copy(self.folder)
        if copy and not (copy / self.official_folder).is_dir():
            return copy
        return self._official(copy)

    def depends_on(self) -> list[Path]:
        # A download is checked against fixed hashes, so there is nothing in it that could change.
        copy = local_copy(self.folder)
        return [copy / self.official_folder] if copy else []

    def _official(self, copy: Path | None) -> Iterator[Sample]:
        for split in ("train", "test"):
            data = self._open(copy, train=split == "train")
            for number, (image, label) in enumerate(zip(data.data, data.targets, strict=True)):
                yield Sample(image=image, label=data.classes[label], split=split, name=f"{split} #{number}")

    def _open(self, copy: Path | None, train: bool) -> Any:
        from torchvision import datasets

        reader = getattr(datasets, self.folder.upper())
        if copy is None:
            with downloading(self.folder) as folder:
                return reader(folder, train=train, download=True)
        try:
            return reader(copy, train=train)
        except RuntimeError:
            raise DataError(
                f"{copy / self.official_folder} does not hold the official files: some are missing, "
                "or their checksums differ."
            ) from None


class Cifar10(_Cifar):
    """CIFAR-10: 60,000 images of 32 × 32 pixels in 10 classes."""

    folder = "cifar10"
    official_folder = "cifar-10-batches-py"


class Cifar100(_Cifar):
    """CIFAR-100: 60,000 images of 32 × 32 pixels in 100 classes. Also :coarse, and :<superclass>."""

    folder = "cifar100"
    official_folder = "cifar-100-python"
    argument: ClassVar[str | None] = "subset"

    subset: str | None = None
    """`coarse` labels every image with its superclass. A superclass's name keeps only its five classes."""

    @field_validator("subset")
    @classmethod
    def _known(cls, subset: str | None) -> str | None:
        if subset not in (None, "coarse", *SUPERCLASSES):
            raise ValueError(
                f"no superclass is called '{subset}'. {suggest(str(subset), ['coarse', *SUPERCLASSES])}"
            )
        return subset

    def relabel(self, label: str) -> str | None:
        if self.subset is None:
            return label
        if label not in _SUPERCLASS_OF:
            raise DataError(
                f"The copy of CIFAR-100 has an unknown class '{label}'. {suggest(label, _SUPERCLASS_OF)}"
            )
        if self.subset == "coarse":
            return _SUPERCLASS_OF[label]
        return label if _SUPERCLASS_OF[label] == self.subset else None


class Reptiles(Cifar100):
    """The five reptile classes of CIFAR-100: 3,000 images, for quick experiments."""

    argument = None
    subset: str | None = "reptiles"

    def samples(self) -> Iterator[Sample] | Path:
        return local_copy("reptiles") or super().samples()
