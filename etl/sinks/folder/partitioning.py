"""Hive's partition folders, such as year=2024/month=1."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.splits import NULL_FOLDER
from etl.values.arrays import to_arrow, to_integers
from etl.values.schema import conform, require_columns, viewless
from etl.values.spelling import UnwritableError, is_binary, plain, to_text

_ESCAPES = {code: f"%{code:02X}" for code in [*range(32), *b"\"#%'*/:=?\\\x7f{[]^"]}
_LONGEST_NAME = 255  # bytes, on HDFS and on local disks


def file_schema(schema: pa.Schema, partition_by: Sequence[str]) -> pa.Schema:
    """Check the partition columns, and return the columns that stay in the files."""
    if not partition_by:
        return schema
    require_columns(partition_by, schema.names)
    if len(set(partition_by)) < len(partition_by):
        raise UsageError("partition_by names a column twice.")
    for name in partition_by:
        kind = plain(pa.nulls(0, schema.field(name).type)).type
        if pa.types.is_nested(kind) or is_binary(kind) or pa.types.is_interval(kind):
            raise UsageError(f'Cannot partition by "{name}": a folder name cannot hold {kind}.')
        if name[:1] in "_.":
            raise UsageError(
                f'Cannot partition by "{name}": readers skip folders that start with "_" or ".". '
                "Rename the column."
            )
    fields = [field for field in schema if field.name not in partition_by]
    if not fields:
        raise UsageError("partition_by names every column, which leaves none for the files.")
    return pa.schema(fields)


def partitions(table: pa.Table, partition_by: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Yield each folder with its rows, in their order and without the partition columns."""
    codes, names = zip(*(_encoded(name, table[name]) for name in partition_by), strict=True)
    order = np.lexsort(codes)
    keys = np.stack(codes)[:, order]
    starts = [0, *(np.flatnonzero(np.diff(keys).any(axis=0)) + 1).tolist()]
    rows = table.drop_columns(list(partition_by))
    rows = conform(viewless(rows).take(to_arrow(order)), rows.schema)
    for start, end in zip(starts, [*starts[1:], len(order)], strict=True):
        folder = "/".join(level[code] for level, code in zip(names, keys[:, start], strict=True))
        yield folder, rows.slice(start, end - start)


def _encoded(name: str, column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Return a number for each row, and the folder name that each number stands for."""
    try:
        text = pa.concat_arrays([to_text(chunk) for chunk in column.chunks])
    except UnwritableError as reason:
        raise EtlError(f'Cannot partition by "{name}": {reason}.') from None
    encoded = pc.dictionary_encode(text, null_encoding="encode")
    codes = to_integers(encoded.indices)
    return codes, [_folder(name, value) for value in encoded.dictionary.to_pylist()]


def _folder(name: str, value: str | None) -> str:
    if value in ("", NULL_FOLDER):
        raise EtlError(
            f'Cannot partition by "{name}": it holds "{value}", which Hive and Spark would read '
            "back as NULL. Replace that value, or partition by another column."
        )
    folder = f"{name.translate(_ESCAPES)}={(value or NULL_FOLDER).translate(_ESCAPES)}"
    if len(folder.encode()) > _LONGEST_NAME:
        raise EtlError(
            f'Cannot partition by "{name}": the folder name {folder[:60]!r}... is longer than '
            f"{_LONGEST_NAME} bytes. Partition by a column of shorter values."
        )
    return folder
