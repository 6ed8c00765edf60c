"""The one training loop, which runs every recipe."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.api import Phase
from benchmark.metrics.targets import Target
from benchmark.store.records import Point, Training
from benchmark.training import snapshots
from benchmark.training.device import hardware, synchronise, to_device
from benchmark.training.early_stopping import EarlyStopping, adapted_dropout
from benchmark.training.loaders import Loader
from benchmark.training.monitor import Monitor
from benchmark.training.optim.losses import TrainingLoss, balanced_weights
from benchmark.training.optim.schedule import CURVE_POINTS, Timeline, rate
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper, predict_logits

RATE_SAMPLES = 60


class DivergedError(Exception):
    """The loss or the outputs became infinite or NaN."""


@dataclass(frozen=True)
class Examples:
    """Inputs with their labels, which stay on the CPU.

    Labels are N class numbers or, for multi-label data, N×classes booleans.
    """

    loader: Loader
    labels: Tensor


@dataclass
class LoopState:
    """How far a training has come. A snapshot holds this, the stepper's state and that of early stopping."""

    dropout: float
    step: int = 0
    seconds: float = 0
    step_seconds: float = 0
    phase_steps: dict[int, int] = field(default_factory=dict)
    curve: list[dict[str, Any]] = field(default_factory=list)
    kept: int = -1
    """The point of the curve whose weights are the result."""
    kept_logits: Tensor | None = None
    kept_weights: dict[str, Tensor] | None = None


@dataclass
class Loop:
    """One training. It runs in segments, each of which ends with an epoch or a phase.

    With `curve`, validation is scored a few times along the way even if the recipe does not need it.
    """

    stepper: Stepper
    train: Examples
    validation: Examples | None
    set_dropout: Callable[[float], None]
    monitor: Monitor
    seed: int
    curve: bool
    target: Target = field(default_factory=Target)

    def __post_init__(self) -> None:
        self.recipe = self.stepper.recipe
        self.timeline = Timeline(self.recipe, len(self.train.labels))
        self.progress, self.stopping = LoopState(self.recipe.dropout), EarlyStopping()
        self.dropout = self.recipe.dropout
        example = self.train.loader.eval_batch(torch.arange(2) % len(self.train.labels), self.recipe.size)
        self.stepper.prepare(TrainingLoss(self.recipe, self.target, self.train.labels), example)
        self.weights = balanced_weights(self.train.labels) if self.recipe.balanced_sampling else None

    @property
    def validation_logits(self) -> NDArray[np.float32] | None:
        """The validation logits of the kept epoch, or None if the loop has no validation images."""
        return None if self.progress.kept_logits is None else self.progress.kept_logits.numpy()

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(snapshot)
        self.stepper.restore(state["stepper"])
        self.progress, self.stopping = LoopState(**state["progress"]), EarlyStopping(**state["stopping"])

    def run(self) -> Training:
        progress, timeline = self.progress, self.timeline
        started = time.perf_counter() - progress.seconds
        while progress.step < timeline.steps:
            index = timeline.phase(progress.step)
            phase = self.recipe.phases[index]
            if index not in progress.phase_steps:
                self.stopping.start_phase()
                progress.dropout = self.recipe.dropout if phase.dropout is None else phase.dropout
            if progress.dropout != self.dropout:
                self.dropout = progress.dropout
                self.set_dropout(self.dropout)
            start, end = progress.step, timeline.segment_end(progress.step)
            loss, accuracy = self.train_steps(start, end, phase)
            progress.step = end
            progress.phase_steps[index] = progress.phase_steps.get(index, 0) + end - start
            if not math.isfinite(loss):
                raise DivergedError(
                    f"The loss became {loss} in epoch {math.ceil(end / timeline.epoch_steps)}."
                )
            self._close_segment(start, index, loss, accuracy)
            progress.seconds = time.perf_counter() - started
            if progress.step < timeline.steps and self.monitor.wants_snapshot():
                self._snapshot()
        if progress.kept_weights:
            self.stepper.network.load_state_dict(progress.kept_weights)
        return self._record()

    def train_steps(self, start: int, end: int, phase: Phase) -> tuple[float, float]:
        """Train within one epoch and one phase, and return the mean loss and accuracy."""
        stepper, timeline, device = self.stepper, self.timeline, self.stepper.device
        batch, size = timeline.batch, phase.size or self.recipe.size
        epoch, first = divmod(start, timeline.epoch_steps)
        order = self._order(epoch)[first * batch : (first + end - start) * batch]
        reseed(self.seed, Stream.STEPS, start)  # So that a snapshot needs no generator's state.
        stepper.train()
        totals = torch.zeros(2, device=device)
        step = start
        # Small batches are augmented several at a time, which costs little more than one.
        together = stepper.micro_batch or 2 * self.train.loader.chunk_size(size)
        for chunk in order.split(max(1, together // batch) * batch):
            inputs = self.train.loader.train_batch(chunk, size, epoch)
            labels = to_device(self.train.labels[chunk], device)
            began = time.perf_counter()
            for batch_inputs, batch_labels in zip(inputs.split(batch), labels.split(batch), strict=True):
                totals += stepper.accumulate(batch_inputs, batch_labels, phase)
                stepper.update(rate(self.recipe.schedule, step / timeline.steps))
                step += 1
                self.monitor.heartbeat(timeline.share_done(step))
            if step == end:
                synchronise(device)
            self.progress.step_seconds += time.perf_counter() - began
        loss, hits = (totals / (end - start)).tolist()
        return loss, hits / batch

    def _order(self, epoch: int) -> Tensor:
        reseed(self.seed, Stream.ORDER, epoch)
        weights, wanted = self.weights, self.timeline.epoch_steps * self.timeline.batch
        if weights is not None and weights.min() < weights.max():
            return torch.multinomial(weights, wanted, replacement=True)
        return torch.randperm(len(self.train.labels)).repeat(2)[:wanted]

    def _close_segment(self, start: int, index: int, loss: float, accuracy: float) -> None:
        progress, timeline, recipe = self.progress, self.timeline, self.recipe
        end, size = progress.step, recipe.phases[index].size or recipe.size
        last = end == timeline.steps
        guides = recipe.needs_validation and (last or end % timeline.epoch_steps == 0)
        drawn = self.curve and end * CURVE_POINTS // timeline.steps > start * CURVE_POINTS // timeline.steps
        logits = self._validate(size) if last or guides or drawn else None
        validation_loss = validation_accuracy = None
        if logits is not None:
            validation_loss = float(self.target.losses(logits, self._validation_labels).mean())
            validation_accuracy = self.target.value(logits, self._validation_labels, "accuracy")
        point = Point(
            epoch=round(end / timeline.epoch_steps, 4),
            phase=index,
            size=size,
            dropout=self.dropout,
            train_loss=round(loss, 5),
            train_accuracy=round(accuracy, 5),
            validation_loss=validation_loss,
            validation_accuracy=validation_accuracy,
        )
        progress.curve.append(point.model_dump())
        if logits is None or validation_loss is None:
            return
        if guides:
            self._follow_losses(index, loss, validation_loss)
        keeps_best = recipe.stopping and recipe.stopping.keep_best
        if not keeps_best or (guides and self.stopping.stale_epochs == 0):
            progress.kept, progress.kept_logits = len(progress.curve) - 1, torch.from_numpy(logits)
            if keeps_best:
                progress.kept_weights = {k: v.clone() for k, v in self.stepper.network.state_dict().items()}

    def _follow_losses(self, phase: int, train_loss: float, validation_loss: float) -> None:
        """Apply adaptive dropout and early stopping at the end of an epoch."""
        progress, recipe = self.progress, self.recipe
        trend = self.stopping.observe(train_loss, validation_loss)
        if recipe.adaptive_dropout:
            progress.dropout = adapted_dropout(progress.dropout, trend, recipe.adaptive_dropout)
        if recipe.stopping and self.stopping.stops(recipe.stopping):
            progress.step = self.timeline.steps
        elif recipe.stopping and self.stopping.leaves_phase(recipe.stopping):
            progress.step = self.timeline.phase_ends[phase]

    def _validate(self, size: int) -> NDArray[np.float32] | None:
        if self.validation is None or not len(self.validation.labels):
            return None
        logits = predict_logits(
            self.stepper, self.validation.loader, size, self.monitor.heartbeat, exact=False
        )
        if not np.isfinite(logits).all():
            raise DivergedError("The network's outputs stopped being finite.")
        return logits

    @property
    def _validation_labels(self) -> NDArray[Any]:
        assert self.validation is not None
        return self.validation.labels.numpy()

    def _snapshot(self) -> None:
        state = {
            "stepper": self.stepper.state(),
            "progress": vars(self.progress),
            "stopping": asdict(self.stopping),
        }
        with suppress(TypeError):  # A user's optimiser may hold state that only a pickle could store.
            self.monitor.keep(snapshots.pack(state))

    def _record(self) -> Training:
        progress, timeline, recipe = self.progress, self.timeline, self.recipe
        curve = [Point(**point) for point in progress.curve]
        last = round(curve[-1].epoch * timeline.epoch_steps)
        steps = sorted({round(last * sample / RATE_SAMPLES) for sample in range(RATE_SAMPLES + 1)})
        rates = [
            (
                round(step / timeline.epoch_steps, 4),
                float(f"{recipe.lr * rate(recipe.schedule, step / timeline.steps):.4g}"),
            )
            for step in steps
        ]
        logits = self.validation_logits
        return Training(
            epochs=recipe.epochs,
            seed=self.seed,
            seconds=progress.seconds,
            step_seconds=progress.step_seconds,
            curve=curve,
            rates=rates,
            kept_epoch=curve[progress.kept].epoch,
            size=curve[progress.kept].size,
            validation=None if logits is None else self.target.score(logits, self._validation_labels),
            hardware=hardware(self.stepper.device),
            micro_batch=self.stepper.micro_batch,
        )
