"""The former home of `benchmark.data.history`."""

from benchmark.data.history import load_splits, save_splits, seen_images

__all__ = ["load_splits", "save_splits", "seen_images"]
