"""A dataset described as plain data, for `bench inspect`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from benchmark.data.dataset import Dataset


def summarise(dataset: Dataset) -> dict[str, Any]:
    splits = dataset.splits.items()
    counts = {name: np.bincount(split.labels, minlength=len(dataset.all_classes)) for name, split in splits}
    sizes = np.concatenate([split.sizes for _, split in splits])
    by_area = sizes[np.argsort(sizes.prod(axis=1), kind="stable")].tolist()
    return {
        "dataset": dataset.name,
        "fingerprint": dataset.fingerprint,
        "classes": dataset.all_classes,
        "training_classes": dataset.classes,
        "splits": {name: len(split) for name, split in splits},
        "split_fingerprints": {name: split.fingerprint for name, split in splits},
        "carved": dataset.carved,
        "class_counts": {
            label: {name: int(numbers[at]) for name, numbers in counts.items()}
            for at, label in enumerate(dataset.all_classes)
        },
        "imbalance": dataset.imbalance,
        "image_sizes": {"smallest": by_area[0], "median": by_area[len(by_area) // 2], "largest": by_area[-1]},
        **asdict(dataset.audit),
        "notes": dataset.notes,
    }
