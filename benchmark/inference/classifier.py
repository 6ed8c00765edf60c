"""An entry's deployed model, rebuilt from a results folder alone."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from benchmark import registry
from benchmark.api import Recipe, Task
from benchmark.api.datasets import ImageSource
from benchmark.data.decode import UnreadableImage, decode
from benchmark.data.images.index import bytes_of
from benchmark.data.parallel import mapped
from benchmark.errors import BenchError, PluginError, StoreError, describe, suggest
from benchmark.folders import results_folder
from benchmark.inference.deployed import Deployed, find_deployed
from benchmark.inference.predictions import Prediction, expanded
from benchmark.jobs.features import LinearAsConvolution
from benchmark.store.records import Entry, Preprocessing
from benchmark.store.results import Results
from benchmark.training.networks import Normaliser, ProbeHead, as_floats, outputs, placed
from benchmark.training.saved import load_weights, read_weights
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import pass_size

Pixels = NDArray[np.uint8]


class FromPixels(nn.Module):
    """From N × stored_size × stored_size × 3 bytes to logits, as the test images went."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network, self.preprocessing = network, preprocessing
        self.normalise = Normaliser(preprocessing.mean, preprocessing.std)

    def forward(self, pixels: Tensor) -> Tensor:
        inputs = self.normalise(as_floats(pixels), self.preprocessing.size)
        return outputs(self.network, inputs, self.preprocessing.tta)


@dataclass(frozen=True, repr=False)
class Classifier:
    entry: Entry
    classes: list[str]
    preprocessing: Preprocessing
    module: FromPixels
    device: torch.device

    def __repr__(self) -> str:
        return f"<Classifier {self.entry.id}: {self.entry.dataset}/{self.entry.model}>"

    def predict(self, images: "ImageSource | Iterable[ImageSource]", top_k: int = 1) -> list[Prediction]:
        """A prediction for each image, in order. A folder stands for the images in it.

        An unreadable image gets a prediction with no label, and an `error`.
        """
        return list(self.stream(images, top_k))

    def stream(self, images: "ImageSource | Iterable[ImageSource]", top_k: int = 1) -> Iterator[Prediction]:
        """Like `predict`, but holding only a few batches in memory."""
        if top_k < 1:
            raise BenchError(f"top_k must be 1 or more, not {top_k}.")
        weight = 3 * self.preprocessing.stored_size**2
        decoded = mapped(
            self._pixels_or_reason,
            expanded(images),
            lambda image: weight + (0 if isinstance(image, Image.Image) else bytes_of(image)),
        )
        while batch := list(islice(decoded, pass_size(self.preprocessing.size, self.device))):
            readable = [pixels for _, pixels in batch if not isinstance(pixels, str)]
            rows = iter(self.logits(np.stack(readable)).softmax(1).numpy() if readable else ())
            for image, pixels in batch:
                path = str(image) if isinstance(image, str | Path) else None
                if isinstance(pixels, str):
                    yield Prediction(path, {}, error=pixels)
                else:
                    row = next(rows)
                    likeliest = np.argsort(-row, kind="stable")[:top_k]
                    yield Prediction(path, {self.classes[at]: float(row[at]) for at in likeliest})

    def pixels(self, image: ImageSource) -> Pixels:
        """The image as training stored its own."""
        return decode(image, self.preprocessing.stored_size, self.preprocessing.crop)

    def logits(self, pixels: Pixels) -> Tensor:
        with torch.inference_mode(), _float32(), LinearAsConvolution():
            found: Tensor = self.module(torch.from_numpy(pixels).to(self.device))
        return found.cpu()

    def _pixels_or_reason(self, image: ImageSource) -> Pixels | str:
        try:
            return self.pixels(image)
        except UnreadableImage as error:
            return error.reason


def load_model(entry: str, *, results: str | Path | None = None, device: str | None = None) -> Classifier:
    """The trained model of `entry`: an id, `dataset/model`, or a dataset for its best on validation."""
    folder = results_folder(Path(results) if results else None)
    return load_classifier(find_deployed(Results(folder), entry), device)


def load_classifier(deployed: Deployed, device: str | None = None) -> Classifier:
    entry, preprocessing, chosen = deployed.entry, deployed.final.preprocessing, _device(device)
    state = read_weights(deployed.weights)
    try:
        with _own_randomness(), _float32():
            trained, whole = _rebuild(deployed, state)
            load_weights(state, trained, placed(whole, chosen), preprocessing.size)
    except BenchError as error:
        raise type(error)(f"Cannot load {entry.dataset}/{entry.model}: {error}") from None
    except Exception as error:
        raise PluginError(f"Cannot load {entry.dataset}/{entry.model}: {describe(error)}") from error
    module = FromPixels(whole, preprocessing).to(chosen).eval().requires_grad_(False)
    return Classifier(entry, deployed.data.classes, preprocessing, module, chosen)


def _rebuild(deployed: Deployed, state: dict[str, Tensor]) -> tuple[nn.Module, nn.Module]:
    """The part that was trained, and the whole network."""
    final, data = deployed.final, deployed.data
    plugin = registry.load_model(deployed.entry.plugin, final.options)
    task = Task(classes=len(data.classes), train_images=data.train_images, image_size=data.image_size)
    recipe = Recipe.parse(final.recipe, "its recipe")
    # The seed that it was built with, since some of what is drawn at random is never saved.
    reseed(0 if recipe.probe else final.training.seed, Stream.WEIGHTS)
    network = plugin.build(task, recipe)
    if not recipe.probe:
        return network, network
    if backbone := deployed.backbone:
        if not backbone.is_file():
            raise StoreError(f"The backbone is missing ({backbone}). Run the entry's command again.")
        network.load_state_dict(read_weights(backbone))
    head = ProbeHead(len(state["centre"]), task.classes, recipe.dropout)
    return head, nn.Sequential(network, nn.Flatten(), head)


def _device(name: str | None) -> torch.device:
    usable: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name is None:
        return torch.device(next(kind for kind, is_there in usable.items() if is_there()))
    if name.lower() not in usable:
        raise BenchError(f"There is no device '{name}'. {suggest(name, usable)}")
    if not usable[name.lower()]():
        raise BenchError(f"PyTorch {torch.__version__} has no {name} device here. Use the cpu.")
    return torch.device(name.lower())


@contextmanager
def _float32() -> Iterator[None]:
    """cuDNN would otherwise round to TF32, and close calls would differ from the recorded ones."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def _own_randomness() -> Iterator[None]:
    """Loading a model must not reseed the program that loads it."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
