"""The interface that all the ways to fit a model share. This module imports nothing heavy."""

from abc import ABC, abstractmethod

from benchmark.jobs.job import JobResult
from benchmark.jobs.work import Fit


class Fitter[F: Fit](ABC):
    """Carries out one kind of `Fit`: training a network, training a head, or weighting an ensemble."""

    def __init__(self, work: F) -> None:
        self.work = work

    @abstractmethod
    def run(self) -> JobResult:
        """Fit the model, and return its logits for held-out images with whatever else the fit gives."""
