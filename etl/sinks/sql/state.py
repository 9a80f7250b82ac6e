"""The table in which a database keeps the incremental state of its tables, in pieces."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.databases.writer import Writer
from etl.sinks.sql.target import Found
from etl.sinks.state import State
from etl.source import digest
from etl.values.arrays import from_offsets, to_arrow
from etl.values.casting import cast
from etl.values.strings import texts

NAME = "etl_state"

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
        return int(digest([schema, self.found.name])[:15], 16)

    @property
    def _own(self) -> str:
        return f"{self._sql} WHERE {self.writer.quote('target')} = {self._id}"

    def create(self) -> None:
        types = {name: self.writer.sql_type(type_) for name, type_ in _COLUMNS.items()}
        key = ["target", "piece"]
        self.writer.ensure(self.found.home, NAME, lambda sql: self.writer.create(sql, types, key))

    def exists(self) -> bool:
        return self.writer.exists(self.found.home, NAME)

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
        self.writer.run(f"DELETE FROM {self._own}")
        if not state.bookmarks:
            return
        content = state.encode()
        offsets = np.array([*range(0, len(content), _PIECE), len(content)])
        count = len(offsets) - 1
        values = [to_arrow(np.full(count, self._id)), to_arrow(np.arange(count))]
        values += [texts([self.found.name] * count), from_offsets(pa.binary(), offsets, content)]
        table = self.writer.describe(self.found.home, NAME)
        columns = list(map(table.column, _COLUMNS))
        self.writer.load(self._sql, columns, list(map(cast, values, (c.type for c in columns))))
