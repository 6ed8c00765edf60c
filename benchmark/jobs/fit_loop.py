"""What networks and heads have in common: running the training loop, and scoring a final."""

import platform
from abc import abstractmethod
from contextlib import suppress
from functools import cache
from importlib.metadata import version

import numpy as np
import torch
from safetensors import SafetensorError

from benchmark.jobs.context import JobContext, size_in_bytes
from benchmark.jobs.fitter import Fitter
from benchmark.jobs.job import Embeddings, HeldOut, JobResult
from benchmark.jobs.work import TRAIN_SAMPLE, Train
from benchmark.store.records import Cost, Training
from benchmark.training.cost import count_parameters, forward_flops, training_flops
from benchmark.training.embeddings import capture_embeddings
from benchmark.training.loaders import Loader
from benchmark.training.loop import DivergedError, Loop
from benchmark.training.networks import FromPixels, ProbeModel
from benchmark.training.saved import save_weights
from benchmark.training.stepper import predict_logits

LIBRARIES = ("bench", "torch", "torchvision", "timm", "albumentations", "numpy", "pillow")


class LoopFitter[W: Train](Fitter[W]):
    """One way to fit a model with the training loop."""

    def __init__(self, work: W, context: JobContext) -> None:
        super().__init__(work)
        self.context, self.recipe = context, context.recipe(work.model)

    @abstractmethod
    def make_loop(self) -> Loop:
        """Return a loop that is ready to run."""

    @abstractmethod
    def test_loader(self) -> Loader:
        """Return the inputs of the test images."""

    @abstractmethod
    def whole_model(self, loop: Loop, size: int) -> FromPixels | ProbeModel:
        """Return the trained model, from pixels to logits."""

    def held_out(self, loop: Loop) -> HeldOut | None:
        """Return logits for images that were not trained on."""
        validation, logits = self.work.validation, loop.validation_logits
        return None if validation is None or logits is None else HeldOut(validation.indices, logits)

    def finish(self, loop: Loop, result: JobResult) -> None:
        """Add to the result whatever is particular to this way of fitting."""

    def run(self) -> JobResult:
        stopwatch, loop = self.context.stopwatch(), self.make_loop()
        if "snapshot" in self.context.files:
            with suppress(SafetensorError):  # A damaged snapshot costs only its time.
                loop.restore(self.context.files["snapshot"].read_bytes())
        resumed_seconds = loop.progress.seconds
        training = loop.run()
        seconds = resumed_seconds + stopwatch()
        result = JobResult(training=training, held_out=self.held_out(loop))
        if self.work.test is not None:
            self._score_final(loop, training, seconds, result)
        self.finish(loop, result)
        return result

    def _score_final(self, loop: Loop, training: Training, seconds: float, result: JobResult) -> None:
        work, size, heartbeat = self.work, training.size, self.context.monitor.heartbeat
        assert work.test is not None
        result.test = np.zeros((0, work.model.task.classes), np.float32)
        if len(work.test):
            result.test = predict_logits(loop.stepper, self.test_loader(), size, heartbeat, exact=True)
        if not np.isfinite(result.test).all():
            raise DivergedError("The network's outputs stopped being finite.")
        sample = torch.randperm(len(loop.train.labels))[:TRAIN_SAMPLE]
        with capture_embeddings(loop.stepper.network) as embeddings:
            seen = predict_logits(loop.stepper, loop.train.loader, size, heartbeat, False, sample)
        result.train = work.target.score(seen, loop.train.labels[sample].numpy())
        model = self.whole_model(loop, size).eval()
        if work.deploy:
            result.weights = save_weights(model)
            passes = embeddings[:: 2 if self.recipe.tta and loop.train.loader.mirrors else 1]
            if passes and len(values := torch.cat(passes)) == len(sample):
                result.embeddings = Embeddings(work.train.indices[sample.numpy()], values.cpu().numpy())
        result.parameters, result.versions = count_parameters(model), _versions()
        flops, milliseconds = forward_flops(model, size, self.context.device)
        result.cost = Cost(
            parameters=result.parameters,
            flops=flops,
            latency_ms=milliseconds,
            size_bytes=size_in_bytes(model),
            train_seconds=seconds,
            train_flops=training_flops(loop),
        )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}
