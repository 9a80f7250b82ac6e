"""Open a Parquet file, place its row groups, and read one in batches."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError
from etl.schema import conform

_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 1 << 16


def open_parquet(
    stream: BinaryIO, int96_unit: str, metadata: pq.FileMetaData = None
) -> pq.ParquetFile:
    """Read the footer, unless `metadata` holds it."""
    return pq.ParquetFile(
        pa.PythonFile(stream, "r"),
        metadata=metadata,
        buffer_size=1 << 20,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def group_middles(metadata: pq.FileMetaData) -> list[int]:
    """Place each row group by the sizes before it, since some writers record wrong offsets."""
    middles, position = [], 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = sum(group.column(index).total_compressed_size for index in range(group.num_columns))
        middles.append(position + size // 2)
        position += size
    return middles


def read_group(
    stream: BinaryIO, parquet: pq.ParquetFile, group: int, wanted: pa.Schema
) -> Iterator[pa.Table]:
    """Yield those of the wanted columns that the file has, in the file's own types."""
    facts = parquet.metadata.row_group(group)
    rows = min(_BATCH_ROWS, 1 + _BATCH_BYTES * facts.num_rows // max(facts.total_byte_size, 1))
    # By position, because Arrow would take the name "a.b" for a field of the struct "a" too.
    owners = [field.name for field in parquet.schema_arrow for _ in _leaves(field.type)]
    names = set(wanted.names)
    leaves = [index for index, owner in enumerate(owners) if owner in names]
    counter(BYTES_READ, sum(facts.column(index).total_compressed_size for index in leaves))

    def batches(file: pq.ParquetFile, indices: list[int]) -> Iterator[pa.RecordBatch]:
        yield from file.reader.iter_batches(rows, [group], indices, use_threads=False)

    legacy = {owners[i] for i in leaves if parquet.schema.column(i).physical_type == "INT96"}
    again = [index for index in leaves if owners[index] in legacy]
    nanoseconds = batches(open_parquet(stream, "ns", parquet.metadata), again) if legacy else None
    for batch in batches(parquet, leaves):
        table = pa.Table.from_batches([batch])
        yield _exact_int96(table, next(nanoseconds), wanted) if nanoseconds else table


def _leaves(kind: pa.DataType) -> list[pa.DataType]:
    kind = getattr(kind, "storage_type", kind)
    children = [kind.field(index).type for index in range(kind.num_fields)]
    return [leaf for child in children for leaf in _leaves(child)] or [kind]


def _exact_int96(table: pa.Table, nanoseconds: pa.RecordBatch, wanted: pa.Schema) -> pa.Table:
    """Choose a reading of Hive's INT96 timestamps: microseconds may cut, nanoseconds may wrap."""
    for name, fine in zip(nanoseconds.schema.names, nanoseconds.columns, strict=True):
        coarse = table[name].combine_chunks()
        if coarse.cast(fine.type, safe=False).equals(fine):
            continue
        if not any(getattr(leaf, "unit", "") == "ns" for leaf in _leaves(wanted.field(name).type)):
            raise EtlError(
                f'column "{name}" has timestamps with nanoseconds. '
                f'Pass schema={{"{name}": pa.timestamp("ns")}}.'
            )
        conform(table.select([name]), pa.schema({name: fine.type}))  # Raises if they wrap.
        table = table.set_column(table.column_names.index(name), name, fine)
    return table
