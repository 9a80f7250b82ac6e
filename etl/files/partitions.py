"""Columns that Hive keeps in folder names, such as year=2024/month=1."""

from collections.abc import Iterable
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.files.arrays import numbers, strings
from etl.files.listing import PARTITION_FOLDER
from etl.files.values import from_text

Partition = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"


def parse_partition(relative: str) -> Partition:
    """Read the names and values from the folders in a file's relative path."""
    matches = map(PARTITION_FOLDER.fullmatch, relative.split("/")[:-1])
    return tuple(
        (unquote(match[1]), None if match[2] == _NULL else unquote(match[2]))
        for match in matches
        if match
    )


def partition_schema(partitions: Iterable[Partition], known: pa.Schema) -> pa.Schema:
    """Type each partition column as `known` does, or else by all of its values."""
    values: dict[str, set[str]] = {}
    for partition in dict.fromkeys(partitions):
        for name, value in partition:
            values.setdefault(name, set()).update([] if value is None else [value])
    return pa.schema(
        known.field(name) if name in known.names else pa.field(name, _infer(list(texts)))
        for name, texts in values.items()
    )


def _infer(values: list[str]) -> pa.DataType:
    """Choose a type only if it gives every folder name back, so that month=01 stays text."""
    texts = strings(values)
    for candidate in (pa.int64(), pa.date32()) if values else ():
        try:
            if texts.cast(candidate).cast(pa.string()).equals(texts):
                return candidate
        except pa.ArrowInvalid:
            continue
    return pa.string()


def partition_column(path: str, partition: Partition, field: pa.Field, rows: int) -> pa.Array:
    """Repeat a file's value of one partition column."""
    value = dict(partition).get(field.name)
    if value is None:
        return pa.nulls(rows, field.type)
    # Arrow's `take` has no kernel for views.
    kind = pa.large_string() if pa.types.is_string_view(field.type) else field.type
    try:
        column = from_text(strings([value]), kind).take(numbers(np.zeros(rows, np.int8)))
    except ValueError:
        raise EtlError(
            f'{path}: the folder value "{value}" of column "{field.name}" is not {field.type}. '
            f'Pass schema={{"{field.name}": pa.string()}}.'
        ) from None
    return column if kind == field.type else column.cast(field.type)
