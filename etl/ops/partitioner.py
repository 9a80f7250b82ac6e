"""Which reducer each row of a shuffle goes to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import pyarrow as pa

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.hashing import buckets
from etl.ops.run import Run
from etl.values.arrays import Vector, offsets_of, to_arrow

KeysOf = Callable[[pa.Table], Sequence[pa.ChunkedArray]]
"""Picks the key columns of a run's table."""


@dataclass(frozen=True)
class Place:
    """Where a run begins in its input: so many rows after the first of a map task."""

    task: int = 0
    row: int = 0


@dataclass(frozen=True)
class Partitioner:
    """`assign` takes key columns and `count`, and gives each row a reducer's number below that.

    By default it hashes the keys, so that equal ones meet whichever types hold them.
    """

    count: int
    assign: Callable[[Sequence[pa.ChunkedArray], int], Vector] = buckets

    needs_samples: ClassVar[bool] = False
    """Whether it works only once it is `fitted`."""

    def fitted(self, samples: Sequence[Sequence[Any]]) -> "Partitioner":
        """Return the partitioner for an input, given the samples of each of its map tasks."""
        return self

    def reducers(self, keys: Sequence[pa.ChunkedArray], place: Place) -> Vector:
        """Give each row of a run its reducer's number."""
        return self.assign(keys, self.count)

    def split(self, run: Run, keys_of: KeysOf, place: Place = Place()) -> list[Run]:
        """Return each reducer's share of a run, in row order, as slices of one table."""
        table, count = run.table, self.count
        if count == 1 or table is None:
            return [run] * count
        shares = Groups(self.reducers(keys_of(table), place), count)
        table = table.take(to_arrow(shares.order()))
        bounds = offsets_of(shares.sizes).tolist()
        return [Run(run.source, table[start:end]) for start, end in pairwise(bounds)]
