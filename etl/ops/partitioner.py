"""Which reducer each row of a shuffle goes to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.hashing import buckets
from etl.ops.run import Run
from etl.values.arrays import Vector, offsets_of
from etl.values.taking import take_rows

SLICE_BYTES = 128 << 10
"""Where neighbours that go to one reducer take so much on average, they are not copied."""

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
        """Return each reducer's share of a run, in row order, as slices."""
        table, count = run.table, self.count
        if count == 1 or table is None:
            return [run] * count
        reducers = self.reducers(keys_of(table), place)
        changes = reducers[1:] != reducers[:-1]
        if (np.count_nonzero(changes) + 1) * SLICE_BYTES <= run.nbytes:
            slices: list[list[pa.Table]] = [[] for _ in range(count)]
            for start, end in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(table)]):
                slices[reducers[start]].append(table[start:end])
            tables = (pa.concat_tables(own or [table[:0]]) for own in slices)
            return [Run(run.source, each, run.is_held) for each in tables]
        shares = Groups(reducers, count)
        table = take_rows(table, shares.order())
        bounds = offsets_of(shares.sizes).tolist()
        return [Run(run.source, table[start:end]) for start, end in pairwise(bounds)]
