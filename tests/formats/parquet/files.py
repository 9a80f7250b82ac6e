"""Write Parquet files as other tools do, and read them as a job does."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from tests.formats.reading import parquet_source, put, read_all


def save(path, columns, footer=None, **options):
    table, sink = pa.table(columns), io.BytesIO()
    with pq.ParquetWriter(sink, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer or {})
    return put(path, sink.getvalue())


def read(path, columns=None, schema=None, where=None, **options):
    table = read_all(parquet_source(path, columns, schema, **options).push_down(None, where))
    return table if where is None else table.filter(where)
