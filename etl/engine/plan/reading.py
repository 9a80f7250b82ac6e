"""One source within one job: its plan, and the parts that read it."""

import functools
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from etl.counters import MAP_INPUT_RECORDS, counter
from etl.engine.run.part import Cap, Part, label_of
from etl.errors import EtlError
from etl.source import Source
from etl.values.batches import BATCH_BYTES, gathered
from etl.values.schema import conform, empty_table

_LEAST_TABLE_BYTES = 4096


@dataclass(eq=False)
class Reading:
    """A source, planned when its splits are first asked for."""

    source: Source[Any]

    @functools.cached_property
    def splits(self) -> Sequence[Any]:
        splits = self.source.plan()
        return splits if isinstance(splits, Sequence) else list(splits)

    def parts(self, number: int) -> list[Part]:
        """Return a part for each task. There is always one, to carry the schema."""
        source = self.source
        cap = Cap(f"etl-{uuid.uuid4().hex}", source.max_tasks) if source.max_tasks else None
        parts = []
        for i, splits in enumerate(source.pack(self.splits) or [[]]):
            label = label_of(splits[0]) if splits else source.describe()
            more = f", and {len(splits) - 1:,} more splits" if len(splits) > 1 else ""
            parts.append(
                Part(
                    f"read-{source.name}",
                    label + more,
                    functools.partial(_read, source, tuple(splits)),
                    hosts=tuple(getattr(splits[0], "hosts", ())) if splits else (),
                    weight=sum(map(size_of, splits)),
                    cap=cap,
                    origin=(number, i),
                )
            )
        return parts


def size_of(split: Any) -> float:
    """Return a split's bytes or rows, where it tells them."""
    return getattr(split, "length", None) or getattr(split, "estimated_rows", None) or 0


def _read(source: Source[Any], splits: Sequence[Any]) -> Iterator[pa.Table]:
    """Yield the rows of a task. Those of many small files are gathered into real batches."""
    tables = _tables(source, splits)
    if len(splits) == 1:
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
