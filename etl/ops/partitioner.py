"""Which reducer each row of a shuffle goes to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.hashing import buckets
from etl.ops.run import Run
from etl.values.arrays import Vector, offsets_of, to_arrow

KeysOf = Callable[[pa.Table], Sequence[pa.ChunkedArray]]
"""Picks the key columns of a run's table."""


@dataclass(frozen=True)
class Partitioner:
    """`assign` takes key columns and `count`, and gives each row a reducer's number below that.

    By default it hashes the keys, so that equal ones meet whichever types hold them.
    """

    count: int
    assign: Callable[[Sequence[pa.ChunkedArray], int], Vector] = buckets

    def split(self, run: Run, keys_of: KeysOf) -> list[Run]:
        """Return each reducer's share of a run, in row order, as slices of one table."""
        table, count = run.table, self.count
        if count == 1 or table is None:
            return [run] * count
        shares = Groups(self.assign(keys_of(table), count), count)
        table = table.take(to_arrow(shares.order()))
        bounds = offsets_of(shares.sizes).tolist()
        return [Run(run.source, table[start:end]) for start, end in pairwise(bounds)]
