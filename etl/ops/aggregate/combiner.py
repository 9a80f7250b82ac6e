"""Reduce streams of rows, and of states, a window at a time, in time linear in their length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from etl.values.batches import gathered

WINDOW_BYTES = 16 << 20
"""How many bytes of rows are reduced at one time."""

RUN_BYTES = 64 << 20
"""How many bytes of states are held before they are merged."""

TRIAL_ROWS = 250_000
"""So many rows show whether keys repeat."""

_TABLE_BYTES = 2048  # what a table costs besides its values
_OFFSET_LIMIT = 2**31 - 1  # bytes in one array of text
_LARGE = {pa.string().id: pa.large_string(), pa.binary().id: pa.large_binary()}


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables end to end, with types that hold them all."""
    table = pa.concat_tables(tables, promote_options="permissive")
    if table.get_total_buffer_size() < _OFFSET_LIMIT:
        return table
    fields = [field.with_type(_LARGE.get(field.type.id, field.type)) for field in table.schema]
    return table.cast(pa.schema(fields))


def _weight(table: pa.Table) -> int:
    return int(table.nbytes) + _TABLE_BYTES


def windows(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables into few."""
    return gathered(tables, WINDOW_BYTES, _weight, concat)


def keep_freed_memory() -> None:
    """Let each window use the pages of the one before it, and not wait for the system's.

    glibc keeps twice as much as the largest block that it has had back. This one is never touched.
    """
    np.empty(WINDOW_BYTES, np.uint8)


def is_large(state_bytes: int) -> bool:
    """Whether states, or the keys that are held for them, are to be handed on."""
    return state_bytes > RUN_BYTES // 2


@dataclass
class Counted:
    """A stream of tables, and the number of rows that have been taken from it."""

    tables: Iterator[pa.Table]
    count: int = 0

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self.tables:
            self.count += len(table)
            yield table

    def seldom_repeat(self, distinct: int) -> bool:
        """Whether the rows so far have so many distinct keys that combining them does not pay."""
        return self.count >= TRIAL_ROWS and distinct > 0.85 * self.count


@dataclass
class Pile:
    """Tables that wait, in order, to become one.

    States come with a `merge`, which waits until the pile has doubled, so the work is linear.
    """

    merge: Callable[[pa.Table], pa.Table] | None
    tables: list[pa.Table] = field(default_factory=list)
    size: int = 0
    merged_size: int = 0

    def add(self, table: pa.Table) -> None:
        """Take rows or states. A single table is not merged with itself."""
        self.tables.append(table)
        self.size += _weight(table)
        if self.merge and self.size > max(RUN_BYTES, 2 * self.merged_size):
            self.tables = [self.take()]
            self.size = self.merged_size = _weight(self.tables[0])

    def take(self) -> pa.Table:
        several, table = len(self.tables) > 1, concat(self.tables)
        self.tables, self.size, self.merged_size = [], 0, 0
        return self.merge(table) if self.merge and several else table
