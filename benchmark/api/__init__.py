"""All that a plugin imports."""

from benchmark.api.datasets import DatasetPlugin, FileDataset, Sample
from benchmark.api.models import Candidate, ModelPlugin, Task
from benchmark.api.probe import Probe
from benchmark.api.recipe import (
    AdaptiveDropout,
    Loss,
    Optimiser,
    Phase,
    Policy,
    Recipe,
    Schedule,
    Stopping,
)
from benchmark.api.space import Dimension, Space

__all__ = [
    "AdaptiveDropout",
    "Candidate",
    "DatasetPlugin",
    "Dimension",
    "FileDataset",
    "Loss",
    "ModelPlugin",
    "Optimiser",
    "Phase",
    "Policy",
    "Probe",
    "Recipe",
    "Sample",
    "Schedule",
    "Space",
    "Stopping",
    "Task",
]
