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

Folders = dict[str, pa.Table]
"""The rows of each partition folder, in their order."""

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


def partitions(table: pa.Table, partition_by: Sequence[str]) -> Iterator[Folders]:
    """Sort rows into their folders, without the partition columns. See `by_folder`."""
    codes, names = zip(*(_encoded(name, table[name]) for name in partition_by), strict=True)
    return by_folder(table.drop_columns(list(partition_by)), codes, names)


def by_folder(
    rows: pa.Table, codes: Sequence[np.ndarray], names: Sequence[Sequence[str]]
) -> Iterator[Folders]:
    """Sort rows by their `codes`, which for each level of folders are places among its `names`.

    They come all at once, unless a column's dictionaries are too many for its type of index.
    """
    # NumPy sorts numbers of up to 16 bits by radix, which is several times faster.
    small = [each.astype(np.min_scalar_type(len(n))) for each, n in zip(codes, names, strict=True)]
    order = np.lexsort(small)
    try:
        rows = conform(viewless(rows).take(to_arrow(order)), rows.schema)
    except pa.ArrowInvalid:
        if len(rows) < 2:
            raise
        for half in slice(len(rows) // 2), slice(len(rows) // 2, None):
            # A slice would keep an empty chunk, and with it one more dictionary.
            some = pa.Table.from_batches(filter(len, rows[half].to_batches()))
            yield from by_folder(some, [each[half] for each in codes], names)
        return
    keys = np.stack(small)[:, order]
    starts = [0, *(np.flatnonzero(np.diff(keys).any(axis=0)) + 1).tolist()]
    levels = [map(n.__getitem__, k) for n, k in zip(names, keys[:, starts].tolist(), strict=True)]
    folders = zip(
        map("/".join, zip(*levels, strict=True)), starts, [*starts[1:], len(order)], strict=True
    )
    yield {folder: rows.slice(start, end - start) for folder, start, end in folders}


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
