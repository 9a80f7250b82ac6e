"""A job's staging tables, and the tally that makes a repeated task harmless.

Each attempt of a task draws a number, and marks its rows with that and their own. It commits a
batch together with a new total in the tally, and only while the tally is open. Once it is sealed,
the total shows whether any attempt that has no receipt left rows, which then go by their marks.
"""

import enum
import itertools
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.databases.target_table import TargetColumn
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.log import logger
from etl.sinks.sql import presence
from etl.sinks.sql.layout import Placement
from etl.source import digest
from etl.values.arrays import to_arrow

ROW_BITS = 36

_one_at_a_time = threading.Lock()


class _Phase(enum.IntEnum):
    OPEN = 0
    SEALED = 1
    PUBLISHED = 2


@dataclass(frozen=True)
class Rows:
    """A staging table. Its last column is the `marker`."""

    schema: str | None
    name: str
    placements: tuple[Placement, ...]
    marker: TargetColumn

    def sql(self, writer: Writer) -> str:
        return writer.qualify(self.schema, self.name)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.placements]

    @property
    def columns(self) -> list[TargetColumn]:
        return [each.staged for each in self.placements if each.staged]

    def column(self, name: str) -> TargetColumn:
        return self.columns[self.names.index(name)]


@dataclass(frozen=True)
class Loaded:
    """A task's receipt. `outgrown` are the columns of the table that a value does not fit."""

    attempt: int = 0
    rows: int = 0
    table: str = ""
    outgrown: frozenset[str] = frozenset()

    @property
    def first_marker(self) -> int:
        return self.attempt << ROW_BITS


@dataclass(frozen=True)
class Staging:
    """The tables in a `schema` whose names start with that of a `job`."""

    schema: str | None
    job: str

    def join(self, writer: Writer) -> str | None:
        """Get a new connection ready for the other methods. Return where the tables really are."""
        return writer.staging_schema(self.schema, self.job)

    def _tally(self, writer: Writer) -> str:
        return writer.qualify(self.join(writer), f"{self.job}_0")  # It is the first to be dropped.

    def open(self, writer: Writer) -> None:
        tally, number = self._tally(writer), writer.sql_type(pa.int64())
        names = ("id", "attempts", "total", "phase")
        with writer.transaction():
            writer.create_staging(tally, dict.fromkeys(names, number), "id", lasting=False)
        with writer.transaction():
            writer.run(f"INSERT INTO {tally} ({writer.listed(names)}) VALUES (1, 0, 0, 0)")

    def table_for(
        self,
        writer: Writer,
        placements: Sequence[Placement],
        *,
        lasting: bool,
        keyed: bool,
        use: str,
    ) -> Rows:
        """Find or make the table for some columns. Several tasks may do so at once."""
        types = {each.name: each.staged_type for each in placements}
        schema, name = self.join(writer), f"{self.job}_{digest([use, list(types.items())])[:5]}"
        marker = f"etl_row_{self.job[-8:]}"
        types[marker] = writer.sql_type(pa.int64())
        with _turn(writer):
            writer.ensure(
                schema, name, lambda sql: writer.create_staging(sql, types, marker * keyed, lasting)
            )
            with writer.transaction():
                table = writer.describe(schema, name)
        staged = tuple(each.in_staging(table) for each in placements)
        return Rows(schema, name, staged, table.column(marker))

    def begin_attempt(self, writer: Writer) -> int:
        with _turn(writer), writer.transaction():
            writer.defer_flush()
            self._add(writer, "attempts", 1)
            return self._read(writer, "attempts")

    def load(self, writer: Writer, rows: Rows, arrays: Sequence[pa.Array], marker: int) -> None:
        """Commit a batch, whose first row gets the `marker`."""
        with _turn(writer), writer.transaction():
            writer.defer_flush()
            load_marked(writer, rows, arrays, marker)
            self._add(writer, "total", len(arrays[0]))

    def seal(self, writer: Writer, rows: Rows, receipts: Sequence[Loaded]) -> None:
        """Shut out the attempts that still run, and leave just the rows that have a receipt."""
        table, wanted = rows.sql(writer), sum(each.rows for each in receipts)
        assert all(each.table == rows.name for each in receipts if each.rows)
        with _turn(writer), writer.transaction():
            self._add(writer, "phase", _Phase.SEALED - _Phase.OPEN)
            if self._read(writer, "total") == wanted:
                return
            counted = {each.attempt for each in receipts}
            attempts = range(1, self._read(writer, "attempts") + 1)
            marker = writer.quote(rows.marker.name)
            spans = [
                f"{marker} BETWEEN {each << ROW_BITS} AND {(each + 1 << ROW_BITS) - 1}"
                for each in attempts
                if each not in counted
            ]
            for start in range(0, len(spans), 100):
                writer.run(f"DELETE FROM {table} WHERE {' OR '.join(spans[start : start + 100])}")
            require_count(writer, rows, wanted)

    def mark_published(self, writer: Writer) -> None:
        self._add(writer, "phase", _Phase.PUBLISHED - _Phase.SEALED, _Phase.SEALED)

    def is_published(self, writer: Writer) -> bool:
        """Wait for a commit that may be under way, and tell whether there has been one."""
        with writer.transaction():
            phase = writer.quote("phase")
            writer.run(f"UPDATE {self._tally(writer)} SET {phase} = {phase}")
            return self._read(writer, "phase") == _Phase.PUBLISHED

    def drop(self, writer: Writer) -> None:
        with writer.transaction():
            names = [each for each in writer.staged(self.schema) if each.startswith(self.job)]
        for error in presence.drop(writer, self.schema, names)[:1]:
            logger.warning("The staging tables %s* could not be dropped. %s", self.job, error)

    def _add(self, writer: Writer, name: str, amount: int, phase: int = _Phase.OPEN) -> None:
        column, is_due = writer.quote(name), f"{writer.quote('phase')} = {int(phase)}"
        adding = f"UPDATE {self._tally(writer)} SET {column} = {column} + {amount} WHERE {is_due}"
        if writer.change(adding) != 1:
            raise EtlError(f"The staging tables in {writer.database.address} take no more rows.")

    def _read(self, writer: Writer, name: str) -> int:
        return int(
            writer.run(f"SELECT {writer.quote(name)} FROM {self._tally(writer)}").scalar_one()
        )


def load_marked(writer: Writer, rows: Rows, arrays: Sequence[pa.Array], marker: int) -> None:
    markers = to_arrow(np.arange(marker, marker + len(arrays[0]))).cast(rows.marker.type)
    writer.load(rows.sql(writer), [*rows.columns, rows.marker], [*arrays, markers])


def in_source_order(marker: str, receipts: Sequence[Loaded]) -> str:
    """Write the number of a staged row in source order, given the SQL for its marker."""
    starts = itertools.accumulate((each.rows for each in receipts), initial=0)
    cases = (
        f"WHEN {marker} BETWEEN {each.first_marker} AND {each.first_marker + each.rows} "
        f"THEN {marker} - {each.first_marker} + {start}"
        for each, start in zip(receipts, starts, strict=False)
        if each.rows
    )
    return f"CASE {' '.join(cases)} END"


def require_count(writer: Writer, rows: Rows, wanted: int) -> None:
    if (found := writer.count(rows.sql(writer))) != wanted:
        raise EtlError(
            f"The staging table in {writer.database.address} has {found:,} rows, and the tasks "
            f"gave it {wanted:,}. The server may have restarted. Nothing was published: run the "
            "job again."
        )


def _turn(writer: Writer) -> AbstractContextManager[object]:
    return nullcontext() if writer.loads_in_parallel else _one_at_a_time
