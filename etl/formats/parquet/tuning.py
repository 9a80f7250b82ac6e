"""Judge from a file's first rows which columns are worth a dictionary, and which compression.

Arrow's writer tries both on every column of every row group. On keys, hashes and measurements
that is half of its time, and saves next to nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.values.arrays import is_bytes, to_arrow, to_numpy

SMALL_DICTIONARY = 64 << 10
"""How large a dictionary may grow where nothing says that it will pay."""

_LARGE_DICTIONARY = 512 << 10
_LEAST_REPEATS = 8  # How often the values of a large dictionary must occur in a row group.
_LEAST_ROWS, _LEAST_BYTES = 4096, 2 << 20  # With less, the trial costs more than it saves.
_SAMPLE_ROWS = 2048
_LEAST_SAVING = 1 / 8  # of a column
_MOST_GROWTH = 1 / 12  # of the file


def tuned_options(
    rows: pa.Table, codec: str, open_writer: Callable[..., pq.ParquetWriter]
) -> dict[str, Any]:
    """Return options for `open_writer(sink, **options)` that suit row groups like `rows`."""
    if len(rows) < _LEAST_ROWS or rows.get_total_buffer_size() < _LEAST_BYTES:
        return {}
    count = min(_SAMPLE_ROWS, len(rows) // 8)
    flat = rows.select([i for i, field in enumerate(rows.schema) if _is_flat(field.type)])
    sample = _scattered(flat, count)
    sizes = {name: _dictionary_bytes(sample[name], len(rows)) for name in flat.column_names}
    varied = {name for name, size in sizes.items() if size is None}
    # One limit serves all columns, and those that were not judged should still give up early.
    limit = max([SMALL_DICTIONARY, *(2 * size for size in sizes.values() if size)])
    # A `metadata_collector` would hide why a write failed behind an error of its own.
    with open_writer(pa.MockOutputStream(), use_dictionary=False) as trial:
        # Neighbours, since it is they that compression finds alike.
        trial.write_table(rows.slice(len(rows) // 2, count))
    group = trial.writer.metadata.row_group(0)
    chunks = list(map(group.column, range(group.num_columns)))
    paths = [chunk.path_in_schema for chunk in chunks]
    # Whoever chooses another codec than the quick default wants small files.
    bare = _incompressible(chunks, varied) if codec == "snappy" else set()
    return {
        "use_dictionary": [path for path in paths if path not in varied],
        "dictionary_pagesize_limit": limit,
        "compression": {path: "none" if path in bare else codec for path in paths},
    }


def _is_flat(kind: pa.DataType) -> bool:
    """Whether Arrow can count a column's values, and might give it a dictionary of its own."""
    types = pa.types
    if types.is_decimal(kind):
        return bool(kind.bit_width >= 128)
    numeric = types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    temporal = types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind)
    return bool(numeric or temporal or is_bytes(kind) or types.is_fixed_size_binary(kind))


def _scattered(rows: pa.Table, count: int) -> pa.Table:
    """Take about `count` rows from all over, since values may come in runs or in cycles."""
    # Even steps could fall in with a cycle, and `np.random` is slow to import.
    mixed = np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    places = np.sort(mixed.astype(np.int64) % max(len(rows), 1))
    places = places[np.diff(places, prepend=-1) > 0]
    taken, start = [], 0
    for batch in rows.to_batches():  # A table's `take` would first copy every row.
        first, stop = np.searchsorted(places, [start, start + len(batch)])
        taken.append(batch.take(to_arrow(places[first:stop] - start)))
        start += len(batch)
    return pa.Table.from_batches(taken, rows.schema)


def _dictionary_bytes(sample: pa.ChunkedArray, rows: int) -> int | None:
    """Estimate the dictionary of `rows` values from a sample. Return None if it would not pay."""
    values, counts = pc.value_counts(sample).flatten()
    once, twice = np.bincount(to_numpy(counts, np.int64), minlength=3)[1:3].tolist()
    # Chao's estimate: the more values were seen only once, the more were not seen at all.
    distinct = min(rows, len(values) + once * (once - 1) // (2 * (twice + 1)))
    size = int(distinct * values.nbytes // len(values))
    if distinct * _LEAST_REPEATS <= rows:
        return size if size <= _LARGE_DICTIONARY else None
    return size if size <= SMALL_DICTIONARY and distinct * 2 <= rows else None


def _incompressible(chunks: list[pq.ColumnChunkMetaData], varied: set[str]) -> set[str]:
    """Name the columns that compression hardly shrinks, as far as the file can afford them."""
    room = _MOST_GROWTH * sum(chunk.total_compressed_size for chunk in chunks)
    bare = set()
    for chunk in chunks:
        saved = chunk.total_uncompressed_size - chunk.total_compressed_size
        slight = saved < min(room, _LEAST_SAVING * chunk.total_uncompressed_size)
        if slight and chunk.path_in_schema in varied:
            bare.add(chunk.path_in_schema)
            room -= saved
    return bare
