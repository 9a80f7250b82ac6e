"""Reduce streams of rows, and of states, a window at a time, in time linear in their length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from etl.values.batches import gathered

WINDOW_BYTES = 16 << 20
"""How many bytes of rows are reduced at one time."""

RUN_BYTES = 64 << 20
"""How many bytes of states are held before they are merged."""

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


@dataclass
class Pile:
    """Tables that wait, in order, until there are enough of them."""

    tables: list[pa.Table] = field(default_factory=list)
    size: int = 0

    def add(self, table: pa.Table) -> None:
        self.tables.append(table)
        self.size += _weight(table)

    def take(self) -> pa.Table:
        tables, self.tables, self.size = self.tables, [], 0
        return concat(tables)


def windows(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables into few."""
    return gathered(tables, WINDOW_BYTES, _weight, concat)


@dataclass
class Merger:
    """Merges tables of states. A merge waits until the pile has doubled, so the work is linear."""

    merge: Callable[[pa.Table], pa.Table]
    pile: Pile = field(default_factory=Pile)
    merged_size: int = 0

    def add(self, states: pa.Table) -> None:
        """Take a table in which no key occurs twice."""
        self.pile.add(states)
        if self.pile.size > max(RUN_BYTES, 2 * self.merged_size):
            self.pile.add(self.take())
            self.merged_size = self.pile.size

    def take(self) -> pa.Table:
        self.merged_size = 0
        several = len(self.pile.tables) > 1
        return self.merge(self.pile.take()) if several else self.pile.take()


@dataclass
class Combiner:
    """Turns rows into states, a window at a time."""

    chunk: Callable[[pa.Table], pa.Table]
    merger: Merger
    window: Pile = field(default_factory=Pile)

    def add(self, rows: pa.Table) -> None:
        self.window.add(rows)
        if self.window.size >= WINDOW_BYTES:
            self.merger.add(self.chunk(self.window.take()))

    def is_full(self, key_bytes: int) -> bool:
        """Whether to hand the states on, given the bytes of keys that are held elsewhere."""
        return max(self.merger.merged_size, key_bytes) > RUN_BYTES // 2

    def take(self) -> pa.Table:
        if self.window.tables:
            self.merger.add(self.chunk(self.window.take()))
        return self.merger.take()
