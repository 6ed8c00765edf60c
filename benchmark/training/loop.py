"""The one training loop, which runs every recipe."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.api import Phase
from benchmark.metrics.scores import score
from benchmark.store.records import Point, Scores, Training
from benchmark.training import snapshots
from benchmark.training.device import hardware, synchronise
from benchmark.training.early_stopping import Steering
from benchmark.training.loaders import Loader
from benchmark.training.monitor import Monitor
from benchmark.training.optim.schedule import CURVE_POINTS, Timeline, rate
from benchmark.training.seeds import Stream, reseed
from benchmark.training.stepper import Stepper, pass_size, probabilities

RATE_SAMPLES = 60


class DivergedError(Exception):
    """The loss or the outputs stopped being numbers."""


@dataclass(frozen=True)
class Examples:
    loader: Loader
    labels: Tensor


@dataclass
class Progress:
    """All that a snapshot holds beside the stepper's state."""

    step: int = 0
    seconds: float = 0
    step_seconds: float = 0
    phase_steps: dict[int, int] = field(default_factory=dict)
    curve: list[dict[str, Any]] = field(default_factory=list)
    kept: int = -1
    """The point of the curve whose weights are the result."""
    kept_scores: dict[str, Any] | None = None
    kept_weights: dict[str, Tensor] | None = None


@dataclass
class Loop:
    stepper: Stepper
    train: Examples
    validation: Examples | None
    set_dropout: Callable[[float], None]
    monitor: Monitor
    seed: int
    curve: bool

    def __post_init__(self) -> None:
        self.recipe = self.stepper.recipe
        self.timeline = Timeline(self.recipe, len(self.train.labels))
        self.progress = Progress()
        self.steering = Steering(self.recipe.dropout)
        self.dropout = self.recipe.dropout

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(snapshot)
        self.stepper.restore(state["stepper"])
        self.progress, self.steering = Progress(**state["progress"]), Steering(**state["steering"])

    def run(self) -> Training:
        progress, timeline = self.progress, self.timeline
        started = time.perf_counter() - progress.seconds
        while progress.step < timeline.steps:
            index = timeline.phase(progress.step)
            phase = self.recipe.phases[index]
            if index not in progress.phase_steps:
                self.steering.start_phase(self.recipe.dropout if phase.dropout is None else phase.dropout)
            if self.steering.dropout != self.dropout:
                self.dropout = self.steering.dropout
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

    def train_steps(self, start: int, end: int, phase: Phase) -> list[float]:
        """Train within one epoch and one phase, and return the mean loss and accuracy."""
        stepper, timeline, device = self.stepper, self.timeline, self.stepper.device
        batch, size = timeline.batch, phase.size or self.recipe.size
        epoch, first = divmod(start, timeline.epoch_steps)
        order = self._order(epoch)[first * batch : (first + end - start) * batch]
        reseed(self.seed, Stream.STEPS, start)  # Afresh each time, so that a snapshot need hold no generator.
        stepper.network.train()
        totals = torch.zeros(2, device=device)
        step = start
        # Small batches are augmented several at a time, which costs little more than one.
        together = 4096 if self.recipe.probe else 2 * pass_size(size, device)
        for chunk in order.split(max(1, together // batch) * batch):
            inputs = self.train.loader.train_batch(chunk, size, epoch)
            labels = self.train.labels[chunk].to(device, non_blocking=True)
            began = time.perf_counter()
            for batch_inputs, batch_labels in zip(inputs.split(batch), labels.split(batch), strict=True):
                totals += stepper.accumulate(batch_inputs, batch_labels, phase)
                stepper.update(rate(self.recipe.schedule, step / timeline.steps))
                step += 1
                self.monitor.heartbeat(timeline.share_done(step))
            if step == end:
                synchronise(device)
            self.progress.step_seconds += time.perf_counter() - began
        return (totals / (end - start)).tolist()

    def _order(self, epoch: int) -> Tensor:
        reseed(self.seed, Stream.ORDER, epoch)
        labels, wanted = self.train.labels, self.timeline.epoch_steps * self.timeline.batch
        counts = labels.bincount()[labels]
        if self.recipe.balanced_sampling and counts.min() < counts.max():
            return torch.multinomial(1 / counts.double(), wanted, replacement=True)
        return torch.randperm(len(labels)).repeat(2)[:wanted]

    def _close_segment(self, start: int, index: int, loss: float, accuracy: float) -> None:
        progress, timeline, recipe = self.progress, self.timeline, self.recipe
        end, size = progress.step, recipe.phases[index].size or recipe.size
        last = end == timeline.steps
        steers = recipe.needs_validation and (last or end % timeline.epoch_steps == 0)
        drawn = self.curve and end * CURVE_POINTS // timeline.steps > start * CURVE_POINTS // timeline.steps
        scores = self._validate(size) if last or steers or drawn else None
        point = Point(
            epoch=round(end / timeline.epoch_steps, 4),
            phase=index,
            size=size,
            dropout=self.dropout,
            train_loss=round(loss, 5),
            train_accuracy=round(accuracy, 5),
            validation_loss=scores.log_loss if scores else None,
            validation_accuracy=scores.accuracy if scores else None,
        )
        progress.curve.append(point.model_dump())
        if scores is None:
            return
        if steers:
            self.steering.observe(recipe, loss, scores.log_loss)
            if self.steering.stops(recipe):
                progress.step = timeline.steps
            elif self.steering.leaves_phase(recipe):
                progress.step = timeline.phase_ends[index]
        keeps_best = recipe.stopping and recipe.stopping.keep_best
        if not keeps_best or (steers and self.steering.stale_epochs == 0):
            progress.kept, progress.kept_scores = len(progress.curve) - 1, scores.model_dump()
            if keeps_best:
                progress.kept_weights = {k: v.clone() for k, v in self.stepper.network.state_dict().items()}

    def _validate(self, size: int) -> Scores | None:
        if self.validation is None:
            return None
        found = probabilities(self.stepper, self.validation.loader, size, self.monitor.heartbeat, exact=False)
        if not np.isfinite(found).all():
            raise DivergedError("The network's outputs stopped being finite.")
        return score(found, self.validation.labels.numpy())

    def _snapshot(self) -> None:
        state = {
            "stepper": self.stepper.state(),
            "progress": vars(self.progress),
            "steering": asdict(self.steering),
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
        return Training(
            epochs=recipe.epochs,
            seed=self.seed,
            seconds=progress.seconds,
            step_seconds=progress.step_seconds,
            curve=curve,
            rates=rates,
            kept_epoch=curve[progress.kept].epoch,
            size=curve[progress.kept].size,
            validation=Scores(**progress.kept_scores) if progress.kept_scores else None,
            hardware=hardware(self.stepper.device),
            micro_batch=self.stepper.micro_batch,
        )
