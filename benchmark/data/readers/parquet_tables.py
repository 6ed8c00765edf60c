"""Opening a parquet file, and reading all its columns but the images."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.data.readers.text_table import TextTable, from_columns
from benchmark.errors import DataError


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} is not a readable parquet file: {error}") from None


def holds_bytes(kind: Any) -> bool:
    """Tell whether a column's Arrow type is bytes, or the Hub's pair of bytes and a path."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def features_of(file: Any, path: Path) -> dict[str, Any]:
    """Return the Hub's description of each column."""
    try:
        described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
        return dict(described.get("info", {}).get("features") or {})
    except ValueError, AttributeError, TypeError, RecursionError:
        raise DataError(f"{path} has damaged `huggingface` metadata, which holds its class names.") from None


def class_names(feature: Any) -> Sequence[str]:
    """Return the names behind a column of class numbers, or of lists of them."""
    if isinstance(feature, list) and feature:
        return class_names(feature[0])
    if not isinstance(feature, Mapping):
        return ()
    return feature.get("names") or class_names(feature.get("feature"))


def read_columns(file: Any, path: Path, name: str, image_paths: bool = False) -> TextTable:
    """Read the columns that could be labels, splits or groups, and the Hub's image paths if asked."""
    import pyarrow as pa

    def is_wanted(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return image_paths and holds_bytes(kind)
        if pa.types.is_nested(kind):  # Lists of labels are wanted, but not boxes or embeddings.
            item = getattr(kind, "value_type", kind)
            return not (pa.types.is_nested(item) or pa.types.is_floating(item) or holds_bytes(item))
        return not holds_bytes(kind)

    features = features_of(file, path)
    columns = file.read([column.name for column in file.schema_arrow if is_wanted(column.type)]).to_pydict()
    for column, cells in columns.items():
        if names := class_names(features.get(column)):
            columns[column] = [_named(cell, names, name, row) for row, cell in enumerate(cells, start=1)]
    return from_columns(name, columns, file.metadata.num_rows)


def _named(cell: Any, names: Sequence[str], file: str, row: int) -> Any:
    if isinstance(cell, list):
        return [_named(item, names, file, row) for item in cell]
    if not isinstance(cell, int | float):
        return cell
    if cell == -1 or cell != cell:  # -1 is the Hub's mark of a hidden label.
        return None
    if not 0 <= cell < len(names):
        raise DataError(f"{file} row {row} has the label {cell}, but the file names {len(names)} classes.")
    return names[int(cell)]
