"""Hold one side of a join in memory, and match the batches of the other against it."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from etl.ops import rows
from etl.ops.join.index import KeyIndex
from etl.ops.join.joining import Hand, Joining, pair
from etl.ops.join.keys import key_arrays
from etl.ops.run import Run
from etl.values.arrays import Vector, to_arrow
from etl.values.batches import BATCH_BYTES
from etl.values.schema import conform, empty_table
from etl.values.taking import Taker

_INDEX_BYTES = 32  # for each row


def held_bytes(nbytes: float, count: float) -> float:
    """Say how much memory a lookup takes for so many bytes in so many rows."""
    return nbytes + _INDEX_BYTES * count


class Lookup:
    """The rows of the side that is held. The tasks of one process share it, and its index."""

    def __init__(self, run: Run) -> None:
        self.schema = run.source
        self.table = rows.table_of(run)
        self._indexes: dict[tuple[Any, ...], KeyIndex] = {}
        self._takers: dict[tuple[str, ...], Taker] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (Run(self.schema, self.table),)

    def __sizeof__(self) -> int:
        return int(self.table.nbytes)

    def index(self, names: tuple[str, ...], types: list[pa.DataType]) -> KeyIndex:
        with self._lock:
            if (key := (names, *types)) not in self._indexes:
                self._indexes[key] = KeyIndex(key_arrays([self.table[n] for n in names], types))
            return self._indexes[key]

    def taker(self, names: list[str]) -> Taker:
        with self._lock:
            if (key := tuple(names)) not in self._takers:
                self._takers[key] = Taker(self.table.select(names))
            return self._takers[key]


class Matcher:
    """Joins a lookup, which is the `held` side, with batches of the given schema.

    Batches come in types that Arrow can filter and take, as those of runs do.
    """

    def __init__(self, joining: Joining, held: Hand, lookup: Lookup, schema: pa.Schema) -> None:
        if not len(lookup.schema):
            lookup = Lookup(Run(pa.schema(joining.key_fields(held, lookup.schema)), None))
        self._joining, self._held, self._lookup = joining, held, lookup
        schemas = pair(held, lookup.schema, schema)
        self._types = joining.key_types(schemas)
        self._columns = joining.columns(schemas)
        self.schema = pa.schema([column.field for column in self._columns])

    @property
    def index(self) -> KeyIndex:
        return self._lookup.index(self._joining.keys[self._held], self._types)

    @cached_property
    def _taker(self) -> Taker:
        return self._lookup.taker(self._used(self._held, self._lookup.table).column_names)

    @cached_property
    def _held_row_bytes(self) -> float:
        return _row_bytes(self._taker.table)

    def find(self, batch: pa.Table) -> Vector:
        """Return the number that each row's key has in the index, or a negative one."""
        columns = [batch[name] for name in self._joining.keys[self._held.other]]
        return self.index.find(key_arrays(columns, self._types))

    def joined(
        self, batch: pa.Table, numbers: Vector, matched: Vector | None
    ) -> Iterator[pa.Table]:
        """Yield what a batch gives, in its order.

        `matched` flags its rows that match any of the held side. It is None while more of that side
        is to come, so that there is no telling yet which rows come by themselves.
        """
        streamed = self._held.other
        lone = self._joining.lone_rows(streamed)
        alone = None if lone is None or matched is None else matched == lone
        if not self._joining.has_pairs:
            if alone is not None:
                yield from self._alone(streamed, batch, alone)
            return
        batch = self._used(streamed, batch)
        most = _batch_rows(_row_bytes(batch) + self._held_row_bytes)
        own_rows = Taker(batch)
        for own, others in self.index.pairs(numbers, alone, most):
            is_slice = own[-1] - own[0] == len(own) - 1 and (own[1:] != own[:-1]).all()
            taken = batch.slice(own[0], len(own)) if is_slice else own_rows.take(own)
            sides = {streamed: taken, self._held: self._taker.take(others)}
            yield self._assembled(sides, len(own))

    def rest(self, matched: Vector) -> Iterator[pa.Table]:
        """Yield the held rows that come by themselves, given which of them have found a match."""
        if (lone := self._joining.lone_rows(self._held)) is not None:
            yield from self._alone(self._held, self._lookup.table, matched == lone)

    def nothing(self) -> pa.Table:
        return empty_table(self.schema)

    def _alone(self, hand: Hand, table: pa.Table, chosen: Vector) -> Iterator[pa.Table]:
        table = self._used(hand, table)
        step = _batch_rows(_row_bytes(table))
        for start in range(0, len(chosen), step):
            some = chosen[start : start + step]
            if count := int(np.count_nonzero(some)):
                taken = table.slice(start, step).filter(to_arrow(some))
                yield self._assembled({hand: taken}, count)

    def _used(self, hand: Hand, table: pa.Table) -> pa.Table:
        names = [name for c in self._columns if (name := c.origins[hand]) is not None]
        return table.select(names or table.column_names[:1])  # Or Arrow loses count of the rows.

    def _assembled(self, sides: dict[Hand, pa.Table], count: int) -> pa.Table:
        """Lay out the result. A key of both sides is the streamed one's, which is never padded."""
        arrays = []
        for column in self._columns:
            own = (
                side[n] for hand, side in sides.items() if (n := column.origins[hand]) is not None
            )
            arrays.append(next(own, None) or pa.nulls(count, column.field.type))
        return conform(pa.Table.from_arrays(arrays, self.schema.names), self.schema)


def _row_bytes(table: pa.Table) -> float:
    return float(table.nbytes / max(len(table), 1))


def _batch_rows(row_bytes: float) -> int:
    return max(1, int(2 * BATCH_BYTES / max(row_bytes, 8)))
