"""The table in which a database keeps the incremental state of its tables, in pieces."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.databases.own_tables import STATE as NAME
from etl.databases.own_tables import number_for
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.sinks.sql.target import Found
from etl.sinks.state import State
from etl.values.arrays import from_offsets, to_arrow
from etl.values.casting import cast
from etl.values.strings import texts

_PIECE = 1 << 18  # bytes, which every server takes and gives in one value
_COLUMNS = {"target": pa.int64(), "piece": pa.int64(), "name": pa.string(), "content": pa.binary()}
_REMEDY = f'Write all rows anew with mode="overwrite", which also replaces its rows in {NAME}.'


@dataclass(frozen=True)
class StateTable:
    """The state of one target. Its rows are found by a hash of its name."""

    writer: Writer
    found: Found

    @property
    def _sql(self) -> str:
        return self.writer.qualify(self.found.home, NAME)

    @property
    def _id(self) -> int:
        # A schema that is dumped and restored under another name keeps its state.
        schema = None if self.found.home == self.found.schema else self.found.schema
        return number_for([schema, self.found.name])

    @property
    def _own(self) -> str:
        return self._rows_of(self._id)

    def _rows_of(self, target: int) -> str:
        return f"{self._sql} WHERE {self.writer.quote('target')} = {target}"

    def create(self) -> None:
        types = {name: self.writer.sql_type(type_) for name, type_ in _COLUMNS.items()}
        key = ["target", "piece"]
        self.writer.ensure(self.found.home, NAME, lambda sql: self.writer.create(sql, types, key))
        with self.writer.transaction():
            if not self.exists():
                raise EtlError(
                    f"{self._sql} in {self.writer.database.address}, which keeps the state of "
                    "loads, is another user's. Be granted SELECT, INSERT and DELETE on it, or pass "
                    "a staging_schema= of your own."
                )

    def exists(self) -> bool:
        """Another user's table of states is none of this job's business."""
        place = self.found.home, NAME
        return self.writer.exists(*place) and self.writer.may_change(*place)

    def load(self, label: str) -> State:
        """A state that outlived its table counts for nothing."""
        if not (self.found.table and self.exists()):
            return State()
        content, piece = map(self.writer.quote, ("content", "piece"))
        pieces = self.writer.run(f"SELECT {content} FROM {self._own} ORDER BY {piece}").scalars()
        return State.decode(b"".join(pieces) or None, label, _REMEDY)

    def save(self, state: State) -> None:
        if not self.exists():
            return
        if self.writer.has_named_locks:  # MySQL locks the gaps between rows, and could deadlock.
            self.writer.take_turn(self.found.home, NAME)
        self.writer.run(f"DELETE FROM {self._own}")
        if not state.bookmarks:
            return
        self._insert(self._id, 0, state.encode())

    def note_run(self, run: str) -> None:
        """Note that a run of many tables has written this one. The table's hash is the piece."""
        self.writer.run(f"DELETE FROM {self._of_run(run)} AND {self._is_own_piece}")
        self._insert(number_for([run]), self._id, run.encode())

    def has_run(self, run: str) -> bool:
        noted = f"{self._of_run(run)} AND {self._is_own_piece}"
        return bool(self.found.table and self.exists() and self.writer.first("1", noted))

    def forget_run(self, run: str) -> None:
        """Take out a run's notes, those of other tables too, in transactions of its own."""
        with self.writer.transaction():
            is_noted = self.exists() and self.writer.first("1", self._of_run(run))
        if is_noted:
            with self.writer.transaction():
                self.writer.run(f"DELETE FROM {self._of_run(run)}")

    def _of_run(self, run: str) -> str:
        return self._rows_of(number_for([run]))

    @property
    def _is_own_piece(self) -> str:
        return f"{self.writer.quote('piece')} = {self._id}"

    def _insert(self, target: int, first_piece: int, content: bytes) -> None:
        offsets = np.array([*range(0, len(content), _PIECE), len(content)])
        count = len(offsets) - 1
        values = [to_arrow(np.full(count, target)), to_arrow(first_piece + np.arange(count))]
        values += [texts([self.found.name] * count), from_offsets(pa.binary(), offsets, content)]
        table = self.writer.describe(self.found.home, NAME)
        columns = list(map(table.column, _COLUMNS))
        self.writer.load(self._sql, columns, list(map(cast, values, (c.type for c in columns))))
