"""Read a task's splits, and hold the source to its schema."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from etl.attempt import current
from etl.counters import MAP_INPUT_RECORDS, counter
from etl.engine.run.cores import lend_idle_cores, take_core
from etl.errors import EtlError
from etl.source import Source
from etl.spreading import ahead
from etl.values.batches import BATCH_BYTES, gathered
from etl.values.schema import conform, empty_table

_LEAST_TABLE_BYTES = 4096
_BATCHES_AHEAD = 6  # Enough to go on while a writer encodes what it has gathered.


def read_splits(source: Source[Any], splits: Sequence[Any]) -> Iterator[pa.Table]:
    """Yield the rows of a task. Those of many small files are gathered into real batches."""
    tables = _tables(source, splits)
    take_core(current())
    if len(splits) == 1:
        if source.spreads(splits[0]):
            lend_idle_cores(current())
            tables = ahead(tables, _BATCHES_AHEAD)
        yield from tables
        return
    with closing(tables):
        for table in gathered(tables, BATCH_BYTES, _held_bytes):
            yield table.combine_chunks()


def _held_bytes(table: pa.Table) -> int:
    return max(int(table.get_total_buffer_size()), _LEAST_TABLE_BYTES)


def _tables(source: Source[Any], splits: Sequence[Any]) -> Generator[pa.Table, None, None]:
    schema, rows = source.schema, 0
    for split in splits:
        batches = source.read(split)
        try:
            for batch in batches:
                table = _checked(source, batch, schema)
                counter(MAP_INPUT_RECORDS, table.num_rows)
                rows += table.num_rows
                yield table
        finally:
            getattr(batches, "close", lambda: None)()
    if not rows:
        yield empty_table(schema)


def _checked(source: Source[Any], batch: Any, schema: pa.Schema) -> pa.Table:
    table = pa.Table.from_batches([batch]) if isinstance(batch, pa.RecordBatch) else batch
    try:
        if not isinstance(table, pa.Table):
            raise EtlError(f"It is a {type(table).__name__}, not an Arrow table.")
        if table.num_columns < len(schema):
            raise EtlError(f"It has only the columns {', '.join(table.column_names)}.")
        return conform(table, schema)
    except EtlError as error:
        raise EtlError(f"A batch of {source.describe()} does not fit its schema. {error}") from None
