"""Telling which layout a path has."""

from collections.abc import Mapping
from pathlib import Path

from benchmark.api.datasets import Column
from benchmark.data.files import walk
from benchmark.data.layout import Layout
from benchmark.data.parallel import Progress
from benchmark.data.parquet import read_parquet


def read_layout(path: Path, columns: Mapping[Column, str], progress: Progress) -> Layout:
    return read_parquet(path, [Path(file) for file in walk(path) if file.endswith(".parquet")], columns)
