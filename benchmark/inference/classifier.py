"""An entry's trained model, rebuilt from a results folder alone, and its predictions for new images."""

import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from benchmark.api.datasets import ImageSource
from benchmark.data.decode import UnreadableImage, decode
from benchmark.data.images.index import bytes_of
from benchmark.data.parallel import mapped
from benchmark.errors import BenchError, PluginError, describe, suggest
from benchmark.folders import results_folder
from benchmark.inference.answers import Answers, Cutoff, choose_cutoff
from benchmark.inference.deployed import Deployed, find_deployed
from benchmark.inference.explain import heat_maps, overlay
from benchmark.inference.novelty import NoveltyDetector, fit_detector
from benchmark.inference.precision import plain_float32
from benchmark.inference.predictions import Prediction, expanded
from benchmark.metrics.scores import Array
from benchmark.metrics.targets import Target
from benchmark.store.records import Entry, Preprocessing
from benchmark.store.results import Results
from benchmark.training.device import choose_device
from benchmark.training.embeddings import capture_embeddings
from benchmark.training.fast_inference import LinearAsConvolution
from benchmark.training.loaders import pass_size
from benchmark.training.restore import restore_model

Pixels = NDArray[np.uint8]
type Images = ImageSource | Iterable[ImageSource]
DEVICES = ("cuda", "mps", "cpu")


@dataclass(frozen=True, repr=False)
class Classifier:
    """A trained model with its preprocessing, calibration and thresholds."""

    deployed: Deployed
    module: nn.Module
    """Takes a batch of `pixels(image)` to calibrated logits."""
    device: torch.device

    def __repr__(self) -> str:
        return f"<Classifier {self.entry.id}: {self.deployed.name}>"

    @property
    def entry(self) -> Entry:
        return self.deployed.entry

    @property
    def classes(self) -> list[str]:
        return self.deployed.data.classes

    @property
    def preprocessing(self) -> Preprocessing:
        return self.deployed.final.preprocessing

    @cached_property
    def target(self) -> Target:
        return Target.of(self.entry)

    @property
    def thresholds(self) -> list[float]:
        return self.entry.decision.thresholds if self.entry.decision else []

    @property
    def batch_size(self) -> int:
        return pass_size(self.preprocessing.size, self.device)

    def predict(
        self, images: Images, top_k: int = 1, *, min_accuracy: float | None = None
    ) -> list[Prediction]:
        """Return a prediction for each image, in order. A folder stands for the images in it.

        An unreadable image gets an `error` and no label. With `min_accuracy`, a fraction, an image gets no
        label either unless it is familiar and held-out images support that accuracy at its confidence.
        """
        return list(self.stream(images, top_k, min_accuracy=min_accuracy))

    def stream(
        self, images: Images, top_k: int = 1, *, min_accuracy: float | None = None
    ) -> Iterator[Prediction]:
        """Yield what `predict` returns, holding only a few batches in memory."""
        if top_k < 1:
            raise BenchError(f"top_k must be 1 or more, not {top_k}.")
        cutoff = None if min_accuracy is None else self.cutoff(min_accuracy)
        weight = 3 * self.preprocessing.stored_size**2
        decoded = mapped(
            self._pixels_or_reason,
            expanded(images),
            lambda image: weight + (0 if isinstance(image, Image.Image) else bytes_of(image)),
        )
        while batch := list(islice(decoded, self.batch_size)):
            readable = [pixels for _, pixels in batch if not isinstance(pixels, str)]
            found = self._predictions(np.stack(readable), top_k, cutoff) if readable else iter(())
            for image, pixels in batch:
                path = str(image) if isinstance(image, str | Path) else None
                unreadable = isinstance(pixels, str)
                yield Prediction(path, {}, str(pixels)) if unreadable else replace(next(found), path=path)

    def pixels(self, image: ImageSource) -> Pixels:
        """Decode an image exactly as the training images were."""
        stored = self.preprocessing
        return decode(image, stored.stored_size, stored.crop, stored.pixel_format)

    def logits(self, pixels: Pixels) -> Tensor:
        """Return the calibrated logits of a batch of `pixels(image)`, on the CPU."""
        with torch.inference_mode(), plain_float32(self.device), LinearAsConvolution():
            found: Tensor = self.module(torch.from_numpy(pixels).to(self.device))
        return found.cpu()

    def answers(self, logits: Array) -> Answers:
        return Answers.from_logits(self.target, self.thresholds, logits)

    def explain(self, image: ImageSource, label: str) -> Image.Image:
        """Return the image under a heat map of the parts that speak for `label`."""
        if label not in self.classes:
            raise BenchError(f"{self.deployed.name} has no class '{label}'. {suggest(label, self.classes)}")
        pixels, number = self.pixels(image), self.classes.index(label)
        with plain_float32(self.device):
            (heat,) = heat_maps(self.module, pixels[None], [number], multi_label=self.target.multi_label)
        return overlay(pixels, heat)

    def cutoff(self, min_accuracy: float) -> Cutoff:
        """Return the certainty above which held-out images support `min_accuracy`."""
        if not 0 < min_accuracy < 1:
            raise BenchError(f"The minimum accuracy must lie between 0% and 100%, not {min_accuracy:.0%}.")
        if not (held_out := self.deployed.attachment("held_out")):
            raise BenchError(
                f"{self.deployed.name} has no held-out predictions to support a minimum accuracy. "
                "Run its command again to record them."
            )
        answers = self.answers(held_out["logits"])
        right = answers.is_right(held_out["labels"])
        return choose_cutoff(answers.certainty(), right, held_out["groups"], min_accuracy)

    @cached_property
    def detectors(self) -> dict[nn.Module, NoveltyDetector]:
        """A novelty detector for the model, or for each ensemble member, if its embeddings were recorded."""
        members: Any = self.module.models
        stored = {model: self.deployed.attachment("embeddings", at) for at, model in enumerate(members)}
        fitted = {
            m: fit_detector(found["train"], found.get("groups")) for m, found in stored.items() if found
        }
        return {model: detector for model, detector in fitted.items() if detector}

    def _logits_and_novelty(self, pixels: Pixels) -> tuple[Array, list[float | None]]:
        # This context also keeps other threads' passes from reaching the hooks.
        with plain_float32(self.device), ExitStack() as hooks:
            captured = [hooks.enter_context(capture_embeddings(model)) for model in self.detectors]
            logits = self.logits(pixels).numpy()
        pairs = zip(self.detectors.values(), captured, strict=True)
        scores = [detector(passes[0].cpu().numpy()) for detector, passes in pairs if passes]
        return logits, np.mean(scores, axis=0).tolist() if scores else [None] * len(pixels)

    def _predictions(self, pixels: Pixels, top_k: int, cutoff: Cutoff | None) -> Iterator[Prediction]:
        logits, novelties = self._logits_and_novelty(pixels)
        answers = self.answers(logits)
        certainty = answers.certainty()
        for at, (probabilities, novelty) in enumerate(zip(answers.probabilities, novelties, strict=True)):
            order = np.argsort(-probabilities, kind="stable")
            chosen = order[answers.labels[at][order]] if self.target.multi_label else [answers.labels[at]]
            labels = [self.classes[number] for number in chosen]
            shown = order[:top_k]
            if self.target.multi_label:
                shown = order[np.isin(order, [*shown, *chosen])]
            unfamiliar = None if novelty is None else novelty > 1
            sure = None if cutoff is None else bool(certainty[at] >= cutoff.certainty and not unfamiliar)
            answered, asked = sure is not False, answers.positive
            yes = None if asked is None else self.target.positive_probability(probabilities[None]).item()
            yield Prediction(
                path=None,
                top={self.classes[number]: float(probabilities[number]) for number in shown},
                label=labels[0] if labels and answered else None,
                confidence=float(probabilities[chosen[0]]) if labels else None,
                labels=labels if self.target.multi_label and answered else None,
                positive=bool(asked[at]) if asked is not None and answered else None,
                positive_probability=yes,
                sure=sure,
                novelty=novelty,
                unfamiliar=unfamiliar,
            )

    def _pixels_or_reason(self, image: ImageSource) -> Pixels | str:
        try:
            return self.pixels(image)
        except UnreadableImage as error:
            return error.reason


def load_model(entry: str, *, results: str | Path | None = None, device: str | None = None) -> Classifier:
    """Return the trained model of an id, a `dataset/model`, or a dataset's recommended entry."""
    folder = results_folder(Path(results) if results else None)
    return load_classifier(find_deployed(Results(folder), entry), device)


def load_classifier(deployed: Deployed, device: str | None = None) -> Classifier:
    """Rebuild the model on `device`, by default the best that works."""
    if device and device.lower() not in DEVICES:
        raise BenchError(f"There is no device '{device}'. {suggest(device, DEVICES)}")
    chosen = choose_device(device and device.lower())
    try:
        with plain_float32(chosen), _own_randomness(), torch.inference_mode(False), torch.device("cpu"):
            module = restore_model(deployed.results, deployed.entry, chosen)
    except BenchError as error:
        raise type(error)(f"Cannot load {deployed.name}: {error}") from None
    except Exception as error:
        raise PluginError(f"Cannot load {deployed.name}: {describe(error)}") from error
    return Classifier(deployed, module, chosen)


@contextmanager
def _own_randomness() -> Iterator[None]:
    """Put the random generators back afterwards, since rebuilding a model reseeds them."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
