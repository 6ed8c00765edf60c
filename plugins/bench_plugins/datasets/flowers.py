"""Oxford Flowers-102 (Nilsback and Zisserman, 2008)."""

from collections.abc import Iterator
from pathlib import Path

from bench_plugins.datasets.published import Published, download_folder, downloading, local_copy
from benchmark.api.datasets import Sample

# The official files only number the classes. These are their customary names, as torchvision spells them;
# importing it to ask would take longer than reading the dataset.
_NAMES = (
    "pink primrose, hard-leaved pocket orchid, canterbury bells, sweet pea, english marigold, tiger lily, "
    "moon orchid, bird of paradise, monkshood, globe thistle, snapdragon, colt's foot, king protea, "
    "spear thistle, yellow iris, globe-flower, purple coneflower, peruvian lily, balloon flower, "
    "giant white arum lily, fire lily, pincushion flower, fritillary, red ginger, grape hyacinth, "
    "corn poppy, prince of wales feathers, stemless gentian, artichoke, sweet william, carnation, "
    "garden phlox, love in the mist, mexican aster, alpine sea holly, ruby-lipped cattleya, cape flower, "
    "great masterwort, siam tulip, lenten rose, barbeton daisy, daffodil, sword lily, poinsettia, "
    "bolero deep blue, wallflower, marigold, buttercup, oxeye daisy, common dandelion, petunia, "
    "wild pansy, primula, sunflower, pelargonium, bishop of llandaff, gaura, geranium, orange dahlia, "
    "pink-yellow dahlia?, cautleya spicata, japanese anemone, black-eyed susan, silverbush, "
    "californian poppy, osteospermum, spring crocus, bearded iris, windflower, tree poppy, gazania, "
    "azalea, water lily, rose, thorn apple, morning glory, passion flower, lotus, toad lily, anthurium, "
    "frangipani, clematis, hibiscus, columbine, desert-rose, tree mallow, magnolia, cyclamen, watercress, "
    "canna lily, hippeastrum, bee balm, ball moss, foxglove, bougainvillea, camellia, mallow, "
    "mexican petunia, bromelia, blanket flower, trumpet creeper, blackberry lily"
)
CLASSES = _NAMES.split(", ")
_SPLITS = {"train": "trnid", "validation": "valid", "test": "tstid"}


class Flowers102(Published):
    """Oxford Flowers-102: 8,189 photographs of 102 kinds of flower, with only 10 of each to train on."""

    def samples(self) -> Iterator[Sample] | Path:
        folder = self._folder()
        return self._official(folder) if (folder / "setid.mat").exists() else folder

    def depends_on(self) -> list[Path]:
        return [self._folder()]

    def _folder(self) -> Path:
        if copy := local_copy("flowers102"):
            return copy / "flowers-102" if (copy / "flowers-102").is_dir() else copy
        folder = download_folder("flowers102")
        if not (folder / "complete").exists():
            from torchvision import datasets

            with downloading("flowers102"):
                datasets.Flowers102(folder, download=True)
                (folder / "complete").touch()
        return folder / "flowers-102"

    def _official(self, folder: Path) -> Iterator[Sample]:
        from scipy.io import loadmat

        labels = loadmat(folder / "imagelabels.mat", squeeze_me=True)["labels"]
        members = loadmat(folder / "setid.mat", squeeze_me=True)
        for split, key in _SPLITS.items():
            for number in members[key].tolist():
                image = folder / "jpg" / f"image_{number:05d}.jpg"
                yield Sample(image=image, label=CLASSES[labels[number - 1] - 1], split=split)
