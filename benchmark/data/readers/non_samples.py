"""Images that lie among a dataset's samples without being samples: masks, and pictures for a README."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from benchmark.data.files import Tree, file_name, file_stem
from benchmark.data.labels import words
from benchmark.data.readers.layout import Reading, spread

IMAGE_FOLDER = re.compile(
    r"(?:(?:jpe?g|png|raw|all|original)[ _-]?)?(?:image|img|photo|picture|frame)s?", re.I
)
_MASK_WORD = re.compile(r"(?:mask|seg|segm|segmentation|gt|groundtruth|truth|trimap|annotation|label)s?")
_MASK_FOLDER = re.compile("mask|seg|gt|truth|trimap|annotation|label", re.I)
_TAIL = re.compile(r"(.+?)[_. -]+([a-zA-Z]+)[_\d]*")
_DOCUMENTATION = re.compile(
    r"(?:asset|doc|fig|figure|media|screenshot|static|plot|preview|example|sample|demo|resource|pic)s?",
    re.IGNORECASE,
)
_README_BYTES = 1 << 20


def without_masks(tree: Tree, reading: Reading) -> Tree:
    """Leave out segmentation masks.

    There are three signs of one: its name, an image that it pairs with, and its few flat colours. It takes
    two, so that photographs of faces in a class called `mask` stay.
    """
    families = [*_mask_folders(tree, tree.image_count()), *_mask_files(tree)]
    if not families:
        return tree
    suspects = {image for images, _ in families for image in images}
    others = [image for image in tree.all_images() if image not in suspects]
    others_vary = bool(others) and not _are_flat(others)
    masks = {
        image for images, sure in families if sure or (others_vary and _are_flat(images)) for image in images
    }
    reading.leave_out("segmentation masks", [name for at, name in tree.named_images().items() if at in masks])
    return tree.without(masks)


def _mask_folders(parent: Tree, total: int) -> Iterator[tuple[list[str], bool]]:
    """Yield the images of each folder that may hold masks, and whether it shows two signs."""
    folders = parent.image_folders()
    beside = [folder for folder in folders if IMAGE_FOLDER.fullmatch(folder.name)]
    stems: set[str] | None = None
    for folder in folders:
        is_named = _MASK_FOLDER.search(folder.name) and any(map(_MASK_WORD.fullmatch, words(folder.name)))
        if is_named or ((parent.images or beside) and folder not in beside and parent.prefix):
            stems = stems or {file_stem(i) for i in chain(parent.images, *map(Tree.all_images, beside))}
            images = list(folder.all_images())
            paired = sum(bool({stem, _split_tail(stem)[0]} & stems) for stem in map(file_stem, images))
            is_sure = paired > len(images) / 2 and words(folder.name) in (["mask"], ["masks"])
            # A folder such as `scans_with_masks` holds most of the dataset, and is not one of masks.
            if is_sure or ((is_named or paired > len(images) / 2) and len(images) <= 0.6 * total):
                yield images, is_sure
        yield from _mask_folders(folder, total)


def _mask_files(tree: Tree) -> Iterator[tuple[list[str], bool]]:
    """Yield each family such as `*_mask.png`, or `*.png` beside `*.jpg`, and whether it shows two signs."""
    families: dict[tuple[str, bool], list[str]] = {}
    for folder in tree.descend():
        stems = [file_stem(image) for image in folder.images]
        known = set(stems)
        photographs = {file_stem(i) for i in folder.images if _is_jpeg(i)} if len(known) < len(stems) else ()
        for image, stem in zip(folder.images, stems, strict=True):
            if stem in photographs and not _is_jpeg(image):
                families.setdefault(("", True), []).append(image)
            elif not stem.isdigit():
                base, word = _split_tail(stem)
                if (base in known and word) or _MASK_WORD.fullmatch(word):
                    families.setdefault((word, base in known), []).append(image)
                elif stem[:5].lower() in ("mask_", "mask-"):
                    families.setdefault(("mask_", False), []).append(image)
    for (word, paired), images in families.items():
        named = bool(_MASK_WORD.fullmatch(word))
        if named or len(images) >= tree.image_count() / 5:
            yield images, named and paired


def _split_tail(stem: str) -> tuple[str, str]:
    match = _TAIL.fullmatch(stem)
    return (match[1], match[2].lower()) if match else (stem, "")


def _is_jpeg(path: str) -> bool:
    return path.lower().endswith((".jpg", ".jpeg"))


def _are_flat(images: Sequence[str]) -> bool:
    examples = spread(images, 9)
    return sum(map(_is_flat, examples)) > len(examples) * 0.7


def _is_flat(path: str) -> bool:
    """Tell whether a few exact colours fill an image, or nearly black and nearly white do."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(path) as image:
            if image.width * image.height > 50_000_000:
                return False
            small = image.resize((64, 64), Image.Resampling.NEAREST)
            pixels = np.asarray(small).reshape(64 * 64, -1)
    except OSError, ValueError, Image.DecompressionBombError:
        return False
    is_black_and_white = np.mean((pixels < 24) | (pixels > 231)) > 0.97
    return bool(is_black_and_white) or (not _is_jpeg(path) and len(np.unique(pixels, axis=0)) <= 32)


def without_illustrations(tree: Tree, reading: Reading) -> Tree:
    """Leave out the folders whose pictures illustrate a README beside them."""
    pictures: dict[str, str] = {}
    for parent in tree.descend():
        readmes = [file for file in parent.other_files if file_name(file).lower().startswith("readme")]
        if not (readmes and parent.folders):
            continue
        text, total = unquote("".join(map(_start_of, readmes))), parent.image_count()
        for folder in parent.image_folders():
            if (size := folder.image_count()) > 50:
                continue
            named = folder.named_images()
            shown = sum(name.removeprefix(parent.prefix) in text for name in named.values())
            is_slight = size <= (total / 4 if shown else max(3, total / 50)) and size < total
            is_documentation = _DOCUMENTATION.fullmatch(folder.name) or IMAGE_FOLDER.fullmatch(folder.name)
            if (shown > size / 2 and not folder.image_folders()) or (is_documentation and is_slight):
                pictures |= named
    reading.leave_out("pictures for a README", pictures.values())
    return tree.without(set(pictures)) if pictures else tree


def _start_of(path: str) -> str:
    if not Path(path).is_file():
        return ""
    with Path(path).open(encoding="utf-8", errors="replace") as file:
        return file.read(_README_BYTES)
