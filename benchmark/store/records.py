"""The records of a results folder, as `docs/results.md` describes them.

Released records must open in every later release: a new field needs a default, and any other change
needs a new `FORMAT` and a migration.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 1

Objective = Literal["accuracy", "balanced_accuracy", "macro_f1"]
Track = Literal["scratch", "pretrained"]
Status = Literal["done", "searched", "unfinished", "failed", "skipped"]
Settings = dict[str, Any]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Part):
    """A part that is a file of its own."""

    format: int = FORMAT


class Scores(Part):
    """Scores on one split, as fractions. Top-k is `None` with k classes or fewer."""

    accuracy: float
    top3: float | None
    top5: float | None
    balanced_accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    log_loss: float
    calibration_error: float


class Point(Part):
    """The state of a training at the end of an epoch. Validation is not scored after every one."""

    epoch: float
    phase: int
    size: int
    dropout: float
    train_loss: float
    train_accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


class Hardware(Part):
    device: str
    name: str
    threads: int
    node: str = ""
    gpus: list[str] = []


class Training(Part):
    """One training from start to end."""

    epochs: float
    """The length of the schedule; `curve` ends earlier after an early stop."""
    seed: int
    seconds: float
    step_seconds: float
    """The part of `seconds` spent in forward, backward and optimiser."""
    curve: list[Point]
    rates: list[tuple[float, float]]
    """(epoch, learning rate), sampled through the training."""
    kept_epoch: float
    size: int
    """The input size at the kept epoch."""
    validation: Scores | None
    hardware: Hardware
    micro_batch: int | None = None
    """Set if memory ran out and batches were split, which changes what BatchNorm sees."""


class Trial(Record):
    """One point of the search, trained at one or more lengths, shortest first."""

    number: int
    settings: Settings
    trainings: list[Training] = []
    error: str | None = None
    diverged: bool = False


class Cost(Part):
    parameters: int
    flops: int
    """Of one forward pass on one image; a multiply-add counts as two."""
    latency_ms: float
    """Of one image alone, on the final's hardware."""
    train_flops: int
    """Of the forward and backward passes of the whole training."""


class Preprocessing(Part):
    """From a decoded picture to the network's input."""

    stored_size: int
    crop: float | None
    size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    tta: bool = False


class Final(Record):
    """The winner, trained on a fresh seed and scored on test."""

    key: str
    seed_index: int
    settings: Settings
    recipe: dict[str, Any]
    options: dict[str, Any]
    preprocessing: Preprocessing
    train_images: int
    training: Training
    train: Scores
    """On up to 1,000 training images, not augmented."""
    test: Scores
    cost: Cost
    versions: dict[str, str]
    backbone: str | None = None
    """For a probe's first seed, the key of its frozen weights, which entries may share."""


class TestSet(Record):
    """The test images, in the order of every prediction made on them."""

    __test__ = False

    fingerprint: str
    classes: list[str]
    labels: list[int]
    """Indexes into `classes`, which need not be any network's outputs."""
    groups: list[int]
    """Images with the same number are not independent."""
    names: list[str]


class TrialCounts(Part):
    complete: int = 0
    pruned: int = 0
    failed: int = 0


class Budget(Part):
    trials: int
    epochs: float
    seeds: int
    recipe_epochs: float
    """The length that the model's recipe asks for: a row with fewer `epochs` is shortened."""
    prune: bool


class Plan(Record):
    """The budgets that were fitted to a time limit, by entry. `None` is an entry that did not fit."""

    budgets: list[Budget | None]


class Data(Part):
    fingerprint: str
    test_fingerprint: str
    classes: list[str]
    """The network's outputs."""
    train_images: int
    validation_images: int
    test_images: int
    image_size: int
    """The median shorter side, in pixels."""


class Study(Record):
    """Everything that determines a trial's result. Its hash is the study's key."""

    train_fingerprint: str
    validation_fingerprint: str
    plugin: str
    plugin_version: str
    plugin_source: str
    options: dict[str, Any]
    weights: str | None
    """The hash of the pretrained weights."""
    revision: int
    stored_size: int = 0
    sources: dict[str, str] = {}
    """The hashes of a user's own optimiser and loss."""
    recipe: dict[str, Any]
    space: dict[str, Any]
    objective: Objective
    prune: bool
    seed: int


class Entry(Record):
    """One leaderboard row: a summary of a study, and the finals of its winner.

    Of the entries with one `dataset_source` and `model`, the last `updated` is the current one.
    """

    id: str
    dataset: str
    dataset_source: str
    model: str
    plugin: str
    track: Track
    status: Status
    error: str | None = None
    updated: datetime
    command: str
    objective: Objective
    budget: Budget | None = None
    data: Data | None = None
    """`None`, like `budget` and `study`, if the entry failed before it could be planned."""
    study: str | None = None
    trials: TrialCounts = TrialCounts()
    search_seconds: float = 0
    """Worker time of all trials and of feature extraction."""
    feature_seconds: float = 0
    best: Settings | None = None
    best_trial: int | None = None
    validation: Scores | None = None
    """Of the winning trial, and so optimistic."""
    default_validation: Scores | None = None
    parameters: int | None = None
    test_set: str | None = None
    finals: list[str] = []
    """Keys, by seed index. The first is the one deployed."""
    dataset_options: dict[str, Any] = {}
