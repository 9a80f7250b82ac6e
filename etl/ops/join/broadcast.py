"""The steps that meet a small side of a join in the tasks of the other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import pyarrow as pa

from etl.ops.join.joining import Hand, Joining
from etl.ops.join.lookup import Lookup, Matcher
from etl.ops.steps.step import BroadcastStep
from etl.values.arrays import to_arrow
from etl.values.batches import BATCH_BYTES, at_least_one, refilled
from etl.values.schema import viewless


@dataclass(frozen=True, eq=False)
class _LookupStep(BroadcastStep):
    joining: Joining
    held: Hand
    lookup: Lookup | None = None

    def given(self, value: Any) -> Self:
        return replace(self, lookup=value)

    def _begin(self, tables: Iterator[pa.Table]) -> tuple[Matcher, Iterator[pa.Table]]:
        assert self.lookup
        first = next(tables)
        matcher = Matcher(self.joining, self.held, self.lookup, first.schema)
        filled = refilled(filter(len, chain([first], tables)), BATCH_BYTES // 4)
        return matcher, map(viewless, filled)


class Probe(_LookupStep):
    """Give all of the join but the held rows that come by themselves."""

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        matcher, batches = self._begin(tables)

        def joined() -> Iterator[pa.Table]:
            for batch in batches:
                numbers = matcher.find(batch)
                yield from matcher.joined(batch, numbers, numbers >= 0)

        yield from at_least_one(joined(), matcher.nothing())


class Mark(_LookupStep):
    """Give one column, which flags the held rows that match a row of this task."""

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        matcher, batches = self._begin(tables)
        found = matcher.index.no_key_flagged()
        for batch in batches:
            found[matcher.find(batch)] = True
        yield pa.Table.from_arrays([to_arrow(found.take(matcher.index.numbers))], ["matched"])
