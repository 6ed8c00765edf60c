"""The records of a results folder, as `docs/results.md` describes them.

Released records must open in every later release: a new field needs a default, and any other change
needs a new `FORMAT` and a migration.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 2

Objective = Literal["accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision"]
Track = Literal["scratch", "pretrained"]
Status = Literal["done", "searched", "unfinished", "failed", "skipped"]
Settings = dict[str, Any]


class Part(BaseModel):
    """The base of everything that is stored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Part):
    """The base of everything that is stored as a file of its own."""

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
    auc: float | None = None
    average_precision: float | None = None
    """Like `auc`, it is for the positive classes if there are any, and otherwise the mean over classes."""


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
    """Where a training ran."""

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
    """Pairs of an epoch and the learning rate then, sampled through the training."""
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
    traceback: str | None = None
    transient: bool = False
    """The trial's worker stalled or died, so the next run tries it again."""


class Cost(Part):
    """What a model costs to train and to run."""

    parameters: int
    flops: int
    """The arithmetic of one forward pass on one image. A multiply-add counts as two."""
    latency_ms: float
    """The time to classify one image, with nothing else running on the device."""
    train_flops: int
    """The arithmetic of the whole training."""
    latency_threads: int | None = None
    latency_runtime: Literal["onnxruntime", "torch"] = "torch"
    size_bytes: int | None = None
    """The size of all the weights that a prediction needs."""
    train_seconds: float | None = None
    """The time of one core or one GPU to get this model from the images, including cached features."""


class Preprocessing(Part):
    """How a decoded picture becomes the network's input."""

    stored_size: int
    crop: float | None
    size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    tta: bool = False
    pixel_format: dict[str, Any] = {}
    """The dataset's choice of bands and its scale for deep pixels, which `decode` takes."""


class Member(Part):
    """One of the models whose logits an ensemble averages."""

    entry: str
    """The id of the member's own entry."""
    model: str
    plugin: str
    study: str
    final: str
    weight: float


class TrainedModel(Record):
    """The winning settings, trained on a fresh seed."""

    key: str
    seed_index: int
    settings: Settings
    recipe: dict[str, Any]
    options: dict[str, Any]
    preprocessing: Preprocessing
    train_images: int
    training: Training
    train: Scores
    """The scores on up to 1,000 training images, with no augmentation."""
    cost: Cost
    versions: dict[str, str]
    backbone: str | None = None
    """For a probe's first seed, the key of its frozen weights, which entries may share."""
    joined_backbones: list[str] = []
    """The keys of the further backbones whose features the probe joins to the first's."""
    temperature: float = 1
    """The network's logits are divided by this, which was fitted on held-out images."""
    members: list[Member] = []
    """Set for an ensemble, which has no weights of its own."""


class Final(TrainedModel):
    """A trained model with its scores on the test images."""

    test: Scores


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
    label_sets: list[list[int]] | None = None
    """For multi-label data, each image's labels. `labels` is then empty."""
    twins: list[int] = []
    """The positions of the images that have a twin among the training images. Ranks leave them out."""
    folds: list[int] = []
    """Under cross-validation, the fold that each image was tested in."""


class Decision(Part):
    """How probabilities become yes-or-no answers. Thresholds come from held-out images, never from test."""

    positive: list[str] = []
    """The classes that count as yes. Their probabilities are added up."""
    recall: float | None = None
    false_alarms: float | None = None
    thresholds: list[float] = []
    """One threshold for `positive`; or, for multi-label data with no `positive`, one for each class."""
    fold_thresholds: list[list[float]] = []
    """Under cross-validation, the thresholds that each fold chose for its own test images."""


class Bounds(Part):
    """The most that a recommended model may cost."""

    latency_ms: float | None = None
    size_bytes: int | None = None


class Screened(Part):
    """How far one candidate got in the screening."""

    name: str
    outcome: Literal["finalist", "dropped", "unavailable", "not tried"]
    images: int = 0
    """How many training images it was last scored with."""
    score: float | None = None
    """The objective on those images' held-out predictions."""
    seconds: float = 0
    reason: str = ""


class Screening(Record):
    """The candidates that bench raced on a dataset when no model was named."""

    objective: Objective
    candidates: list[Screened]
    finalists: list[dict[str, Any]] = []
    """The models to tune, the most promising first, as a suite would list them."""


class TrialCounts(Part):
    complete: int = 0
    pruned: int = 0
    failed: int = 0


class Budget(Part):
    """How much work an entry gets."""

    trials: int
    epochs: float
    seeds: int
    recipe_epochs: float
    """The length that the model's recipe asks for: a row with fewer `epochs` is shortened."""
    prune: bool
    refit: bool = True
    """Whether finals may also train on the validation images. Held-out scores then need a trial."""


class Plan(Record):
    """The budgets that were fitted to a time limit, which the same command resumes."""

    budgets: list[Budget | None]


class Data(Part):
    """The dataset that an entry was trained on."""

    fingerprint: str
    test_fingerprint: str
    classes: list[str]
    """The classes in the order of the network's outputs."""
    train_images: int
    validation_images: int
    test_images: int
    image_size: int
    """The median shorter side, in pixels."""
    multi_label: bool = False
    splits: str | None = None
    """The key of the record of each image's split."""
    folds: int | None = None
    """The number of folds, if every image was tested by cross-validation."""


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
    """In format 1, the hashes of a user's own optimiser and loss."""
    recipe: dict[str, Any]
    space: dict[str, Any]
    objective: Objective
    prune: bool
    seed: int
    positive: list[str] = []
    """The classes that count as yes, if the objective depends on them."""
    rate_factors: dict[str, float] = {}
    """Where `optimiser` is searched with `lr`: for each optimiser, the factor on the range of `lr`."""


class Entry(Record):
    """One leaderboard row: a summary of a study, and the finals of its winner.

    `Results.current_entries` says which of several entries with one name is the current one.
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
    """The workers' time for all the trials and for extracting features."""
    feature_seconds: float = 0
    best: Settings | None = None
    best_trial: int | None = None
    validation: Scores | None = None
    """The held-out scores of the winning trial. After a search they are optimistic."""
    default_validation: Scores | None = None
    parameters: int | None = None
    test_set: str | None = None
    finals: list[str] = []
    """The keys of the finals, in the order of their seeds. The first is the one deployed."""
    dataset_options: dict[str, Any] = {}
    variant: dict[str, Any] = {}
    """What the user changed in the model's recipe and options, by dotted name."""
    repeat: str | None = None
    """A command that gives this row."""
    decision: Decision | None = None
    bounds: Bounds | None = None
    screening: str | None = None
    """The key of the screening that chose this entry."""
    traceback: str | None = None
