"""What candidates would cost, and what a screening can still afford, in seconds of one core or GPU."""

from dataclasses import dataclass, field
from statistics import median

from benchmark.jobs.job import JobResult
from benchmark.planning.candidates import Offer
from benchmark.planning.entry_spec import Problem
from benchmark.planning.features import FLOAT32_SLOWDOWN, Role
from benchmark.runner.deadline import Deadline
from benchmark.runner.interfaces import RunContext

GPU_SPEED = 100
"""Until something has been timed, a GPU is taken to be this many times as fast as a core."""
BUILD_SECONDS, FINISH_SECONDS = 1.5, 4.0
"""The time to build a backbone on the workers, and the time to store it, export it and time it."""
DECODE_SECONDS = 0.004
"""About what it takes to decode one photograph again, for a candidate that reads other pixels."""
RESERVED_SECONDS = 6
"""The part of the time limit that is kept for starting and for writing the results."""


@dataclass
class ScreeningCosts:
    """`share` is the part of the time before `deadline` that this screening and its finalists may use."""

    problem: Problem
    context: RunContext
    deadline: Deadline
    share: float
    timed: dict[Offer, float] = field(default_factory=dict)
    """The measured seconds for one image: for a probe's features, or for one epoch of a training."""

    spent: float = 0
    """The seconds that the screening's jobs have taken so far."""

    _wall_seconds: float = 2
    _processor_seconds: float = 2

    def observe(self, result: JobResult) -> None:
        """Note how much of a core a job really got, since other programs may be using the machine."""
        if self.context.allocation.gpus:  # Jobs that share a card each have a part of it.
            self.spent += result.seconds * self.context.allocation.gpus
        else:
            self.spent += result.processor_seconds
            self._wall_seconds += result.seconds
            self._processor_seconds += min(
                result.seconds, result.processor_seconds / self.context.worker_speed
            )

    def available(self) -> float:
        efficiency = self._processor_seconds / self._wall_seconds
        speed = self.context.allocation.throughput * self.context.worker_speed * efficiency
        return max(0, self.deadline.left() - RESERVED_SECONDS) * speed * self.share

    def is_overdue(self) -> bool:
        """Whether more time has been spent than is left. First rounds plan for far less than that."""
        return self.spent > self.available()

    def seconds_per_image(self, offer: Offer) -> float:
        """Return the measured time, or else the plugin's guess, corrected by the others' measurements.

        A small network leaves most of a GPU idle, so there the best of the others speaks for a larger one.
        """
        ratios = [seconds / each.candidate.milliseconds for each, seconds in self.timed.items()]
        if self.context.allocation.gpus:
            ratio = min(ratios, default=1e-3 / GPU_SPEED)
        else:
            ratio = median(ratios or [1e-3])
        return self.timed.get(offer) or offer.candidate.milliseconds * ratio

    def training(self, offer: Offer, epochs: float | None = None) -> float:
        length = epochs or offer.model.recipe.epochs
        return length * len(self.problem.dataset.train) * self.seconds_per_image(offer)

    def first_features(self, offer: Offer, images: int) -> float:
        """Return what is left to pay for the features of a backbone's first images."""
        return self._features(offer, "train", images)

    def all_features(self, offer: Offer) -> float:
        """Return what is left to pay for making a backbone part of a finalist."""
        test = 0 if self.problem.is_fold else self._features(offer, "test")
        return self._features(offer, "train") + test + FINISH_SECONDS

    def _features(self, offer: Offer, role: Role, first: int | None = None) -> float:
        plan, seconds = self.context.features(self.problem), self.seconds_per_image(offer)
        rates = (seconds, seconds * FLOAT32_SLOWDOWN)
        # Looking in the cache takes the weights and the pixels, which a candidate may never need.
        if offer.model.plugin.pending_download() or not plan.has_pixels(offer.model):
            if role == "test":
                return len(self.problem.dataset.test) * rates[1]
            decoding = 0 if plan.has_pixels(offer.model) else DECODE_SECONDS * len(self.problem.dataset)
            return decoding + (first or len(plan.rows)) * seconds
        return sum(plan.seconds_of(job, rates) for job in plan.jobs(offer.model, role, first))
