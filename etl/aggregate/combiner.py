"""Reduce streams of rows, and of states, a window at a time, in time linear in their length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from etl.errors import EtlError

WINDOW_BYTES = 24 << 20
"""How many bytes of rows are reduced at one time."""

RUN_BYTES = 48 << 20
"""How many bytes of states are held before they are merged."""

_TABLE_BYTES = 2048  # what a table costs besides its values


@dataclass(frozen=True)
class Run:
    """What crosses the exchange: keys with states, and the schema of the rows that they came from.

    Without aggregations, `table` is those rows themselves.
    """

    source: pa.Schema
    table: pa.Table


def unify(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return the schema that holds them all. A user's function may vary its types by batch."""
    try:
        return pa.unify_schemas(list(schemas), promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise EtlError(
            f"The rows to group do not agree on their types: {error}. "
            "Pass schema= to the step that makes them."
        ) from None


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables end to end, under the schema that holds them all."""
    unify(table.schema for table in tables)
    return pa.concat_tables(tables, promote_options="permissive")


@dataclass
class Pile:
    """Tables that wait, in order, until there are enough of them."""

    tables: list[pa.Table] = field(default_factory=list)
    size: int = 0

    def add(self, table: pa.Table) -> None:
        self.tables.append(table)
        self.size += table.nbytes + _TABLE_BYTES

    def take(self) -> pa.Table:
        tables, self.tables, self.size = self.tables, [], 0
        return concat(tables)


def windows(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables into few."""
    pile = Pile()
    for table in tables:
        pile.add(table)
        if pile.size >= WINDOW_BYTES:
            yield pile.take()
    if pile.tables:
        yield pile.take()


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
    """Turns rows into states. Where keys seldom repeat it hands them on, so memory is bounded."""

    chunk: Callable[[pa.Table], pa.Table]
    merger: Merger
    window: Pile = field(default_factory=Pile)

    def add(self, rows: pa.Table) -> pa.Table | None:
        self.window.add(rows)
        if self.window.size >= WINDOW_BYTES:
            self.merger.add(self.chunk(self.window.take()))
        return self.merger.take() if self.merger.merged_size > RUN_BYTES // 2 else None

    def take(self) -> pa.Table | None:
        if self.window.tables:
            self.merger.add(self.chunk(self.window.take()))
        return self.merger.take() if self.merger.pile.tables else None
