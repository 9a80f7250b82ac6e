"""What a task does: fit its rows to the table, and load them into the staging."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Writer
from etl.databases.writing import open_writer
from etl.errors import EtlError
from etl.sinks.sql import layout
from etl.sinks.sql.fitting import fit
from etl.sinks.sql.layout import Placement
from etl.sinks.sql.staging import ROW_BITS, Loaded, Rows, Staging
from etl.sinks.sql.target import SqlTarget
from etl.values.arrays import to_arrow, whole
from etl.values.batches import gathered, rows_per_batch

_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Loader:
    """It is sent to each task. The staging table is `known` unless a function decides the types."""

    target: SqlTarget
    table: TargetTable | None
    staging: Staging
    known: Rows | None = None

    def rows_for(self, writer: Writer, schema: pa.Schema) -> Rows:
        placements = layout.place(writer, self.target, self.table, schema)
        lasting = not self.table and writer.renames
        keyed = bool(self.target.key) or not lasting
        return self.staging.table_for(writer, placements, lasting=lasting, keyed=keyed, use="rows")

    def __call__(self, batches: Iterator[pa.Table]) -> Loaded:
        """Read and fit each batch while the server takes the one before it."""
        database, tables = self.target.database, _resized(batches)
        if (batch := next(tables, None)) is None:
            return Loaded()
        outgrown: set[str] = set()
        with ExitStack() as stack:
            writer = stack.enter_context(closing(open_writer(database)))
            stack.enter_context(database.interruptible(writer.connection))
            sender = stack.enter_context(ThreadPoolExecutor(1, "etl-load"))
            with database.errors():
                self.staging.join(writer)
                rows = self.known or self.rows_for(writer, batch.schema)
                receipt = Loaded(self.staging.begin_attempt(writer), table=rows.name)

            def send(arrays: list[pa.Array], marker: int) -> None:
                with database.errors():
                    self.staging.load(writer, rows, arrays, marker)

            sending: Future[None] | None = None
            while batch is not None:
                arrays = [self._fitted(batch, each, outgrown) for each in rows.placements]
                if sending:
                    sending.result()
                sending = sender.submit(send, arrays, receipt.first_marker + receipt.rows)
                receipt = replace(receipt, rows=receipt.rows + len(batch))
                batch = next(tables, None)
            assert sending
            sending.result()
        assert receipt.rows < 1 << ROW_BITS
        return replace(receipt, outgrown=frozenset(outgrown))

    def _fitted(self, batch: pa.Table, placement: Placement, outgrown: set[str]) -> pa.Array:
        given, staged, existing = placement.given, placement.staged, placement.existing
        assert staged
        values = to_arrow(np.zeros(len(batch), bool)) if given is None else whole(batch[given])
        values = self._in_column(values, staged)
        if existing and existing != staged:
            if not placement.widens:
                self._in_column(values, existing)
            elif fit(values, existing, self.target.database.flavour).fault:
                outgrown.add(existing.name)
        if values.null_count:
            self._check_nullable(placement, existing or staged)
        return values

    def _in_column(self, values: pa.Array, column: TargetColumn) -> pa.Array:
        fitted = fit(values, column, self.target.database.flavour)
        if not fitted.fault:
            return fitted.values
        remedy = "name another type in column_types="
        if self.table and column.name in self.table.names:
            remedy = "give the column another type"
            if self.target.schema_change != "evolve":
                remedy += ' (schema_change="evolve" widens one that is too small)'
        raise EtlError(
            f'Cannot write to {self.target}: its column "{column.name}" is {column.sql_type}, and '
            f"{fitted.fault}. Nothing was changed. Convert the values first, or {remedy}."
        )

    def _check_nullable(self, placement: Placement, column: TargetColumn) -> None:
        if placement.given in self.target.key and (self.target.matches_rows or not self.table):
            raise EtlError(
                f'Cannot write to {self.target}: the key column "{placement.given}" is NULL in '
                "some of the new rows. Nothing was changed. Filter them out, or choose another key."
            )
        if not column.nullable:
            raise EtlError(
                f'Cannot write to {self.target}: its column "{column.name}" takes no NULL, and '
                "some of the new rows have one. Nothing was changed. Fill those in, or drop the "
                "column from the rows, which then take its default."
            )


def _resized(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yield batches that are worth a transaction, and small enough to be spelt in memory."""
    for table in gathered((each for each in batches if each.num_rows), _BATCH_BYTES):
        pieces = -(-len(table) // rows_per_batch(table))
        step = -(-len(table) // pieces)
        yield from (table.slice(start, step) for start in range(0, len(table), step))
