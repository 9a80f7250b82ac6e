"""Run the sides of a join, and bring them together by a broadcast if one is small, else a shuffle.

Plans tell sizes only roughly, and nothing of what filters leave. So they choose which side runs
first, and its real size decides the rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from etl.engine.plan.grouped import Grouped
from etl.engine.plan.query import Query
from etl.engine.run.partition import Partition, Receipt
from etl.engine.run.runner import Runner
from etl.engine.shuffle import memory
from etl.engine.shuffle.graph import shuffle
from etl.engine.shuffle.side import MapOutput, Side, kept_rows, kept_runs
from etl.ops import rows
from etl.ops.aggregate.combiner import concat
from etl.ops.groupwise.keys import ascending, orderable
from etl.ops.join import keys, reducer
from etl.ops.join.broadcast import Mark, Probe
from etl.ops.join.joining import Hand, Joining
from etl.ops.join.lookup import Lookup, Matcher, held_bytes
from etl.ops.run import Run
from etl.ops.steps.step import BroadcastStep
from etl.values.arrays import Vector, to_flags, whole
from etl.values.batches import at_least_one
from etl.values.taking import take_rows

BROADCAST_BYTES = 128 << 20
"""The most memory that a side takes, with its index, if every worker is to hold it."""

HELD_BYTES = 32 << 20
"""There is a reducer for each so many bytes of the smaller side, with its index."""

_STREAMED_BYTES = 128 << 20  # and one for each so many of the larger
_SURELY_SMALL = 16 << 20


@dataclass(frozen=True)
class _Kept:
    """A side whose rows are kept as runs."""

    side: Side
    schema: pa.Schema
    size: float


@dataclass(frozen=True)
class JoinStages:
    """The stages of one run of a join."""

    runner: Runner
    joining: Joining
    queries: tuple[Query, Query]

    def partitions(self) -> list[Partition]:
        # Where either will do, the side whose rows all come out streams, and keeps its order.
        first = Hand.LEFT if self.joining.how == "right" else Hand.RIGHT
        sizes = list(map(_likely_bytes, self.queries))
        if sizes[first] > max(sizes[first.other], _SURELY_SMALL):
            first = first.other
        kept = {first: self._keep(first)}
        if self._can_broadcast(first, kept[first]):
            return self._broadcast(first, kept[first], None)
        kept[first.other] = self._keep(first.other)
        for held in sorted(kept, key=lambda hand: kept[hand].size):
            if self._can_broadcast(held, kept[held]):
                return self._broadcast(held, kept[held], kept[held.other])
        return self._shuffle(kept[Hand.LEFT], kept[Hand.RIGHT])

    def _keep(self, hand: Hand, matching: Any = None) -> _Kept:
        """Run a side, and keep its rows: all, or those `matching` the other side's lookup."""
        query, own, given = self.queries[hand], self.joining.keys[hand], None
        if matching is not None:
            semi = Joining((own, self.joining.keys[hand.other]), "semi", "")
            given = Probe(semi, Hand.RIGHT), matching
        side = query.as_side_of_rows(
            self.runner,
            given=given,
            keys_of=partial(_columns, own),
            sample=_measured,
            planned_bytes=query.node.estimated_bytes(),
        )
        if self.runner.lazy:  # The index may take as much as the rows.
            return _Kept(side, query.schema(), 2 * sum(side.sizes))
        # The schema of a task without rows may be a mere guess.
        _, schema = max(side.samples, key=lambda each: (each[0], len(each[1])))
        count = sum(count for count, _ in side.samples)
        return _Kept(side, schema, held_bytes(sum(side.sizes), count))

    def _can_broadcast(self, hand: Hand, kept: _Kept) -> bool:
        """Held rows that come by themselves need a stage's receipts, which a lazy graph lacks."""
        waits = self.joining.lone_rows(hand) is not None
        if kept.size <= BROADCAST_BYTES:
            return not (waits and self.runner.lazy)
        # Threads share one copy, which is the very rows that the side has kept in memory.
        is_local = not (self.runner.lazy or self.runner.client)
        return is_local and not waits and kept.size > _SURELY_SMALL and memory.fits(kept.size)

    def _broadcast(self, held: Hand, small: _Kept, large: _Kept | None) -> list[Partition]:
        joining, runner = self.joining, self.runner
        label = f"the {held.name.lower()} side of {joining.describe()}"
        whole_side = Partition("broadcast", label, _stored_rows, tuple(small.side.handles))
        # Flags name held rows by their places, which a lookup that is made again has to keep.
        order = () if joining.lone_rows(held) is None else joining.keys[held]
        (lookup,), _ = runner.keep("broadcast", [whole_side], partial(_hold, small.schema, order))

        def streamed(step: BroadcastStep) -> list[Partition]:
            own = self._again(large) if large else self.queries[held.other].partitions(runner)
            return [each.then_given(step, lookup) for each in own]

        if joining.lone_rows(held) is None:
            return streamed(Probe(joining, held))
        # Which held rows have no match is known only once every task has looked.
        if joining.has_pairs and not large:
            large = self._keep(held.other, None if joining.how == "full" else lookup)
        with runner.confirming():
            receipts = runner.run("match", streamed(Mark(joining, held)), _packed_flags)
        matched = np.bitwise_or.reduce([receipt.value for receipt in receipts])
        other = large.schema if large else pa.schema([])
        rest = Partition("join", label, partial(_rest, joining, held, other, matched), (lookup,))
        return [*(streamed(Probe(joining, held)) if joining.has_pairs else ()), rest]

    def _again(self, kept: _Kept) -> list[Partition]:
        count, join = len(kept.side.handles), self.joining.describe()
        return [
            Partition("join", f"part {i} of {count} in {join}", kept_rows, (handle,), weight=size)
            for i, (handle, size) in enumerate(
                zip(kept.side.handles, kept.side.sizes, strict=True), 1
            )
        ]

    def _shuffle(self, left: _Kept, right: _Kept) -> list[Partition]:
        schemas = left.schema, right.schema
        smaller, larger = sorted([left.size, right.size])
        count = max(1, math.ceil(max(smaller / HELD_BYTES, larger / _STREAMED_BYTES)))
        partitioner = keys.KeyHashes(count, types=self.joining.key_types(schemas))
        reduce = partial(reducer.reduce, self.joining, schemas)
        sides = [left.side, right.side]
        return shuffle(self.runner, sides, partitioner, reduce, self.joining.describe())


def _likely_bytes(query: Query) -> float:
    """Groups are mostly far fewer than their rows, and cost little to keep once they are made."""
    size = query.node.estimated_bytes()
    return min(size, 2 * _SURELY_SMALL) if isinstance(query.node, Grouped) else size


def _columns(names: Sequence[str], table: pa.Table) -> list[pa.ChunkedArray]:
    return [table[name] for name in names]


def _measured(run: Run) -> tuple[int, pa.Schema]:
    return 0 if run.table is None else len(run.table), run.source


def _stored_rows(*results: tuple[MapOutput, Receipt]) -> Iterator[pa.Table]:
    """Read kept rows in the types of their runs, which are those of a lookup too."""
    return (rows.table_of(run.load()) for run in kept_runs(results))


def _hold(
    schema: pa.Schema, order: Sequence[str], tables: Iterator[pa.Table]
) -> tuple[Lookup, None]:
    filled = [table for table in tables if len(table)]
    table = concat(filled) if filled else None
    if order and table is not None:
        table = take_rows(table, ascending([orderable(table[key]) for key in order]).order())
    return Lookup(Run(schema, table)), None


def _packed_flags(tables: Iterator[pa.Table]) -> Vector:
    (flags,) = tables
    return np.packbits(to_flags(whole(flags.column(0))))


def _rest(
    joining: Joining, held: Hand, other: pa.Schema, matched: Vector, given: tuple[Lookup, Receipt]
) -> Iterator[pa.Table]:
    lookup, _ = given
    matcher = Matcher(joining, held, lookup, other)
    flags = np.unpackbits(matched, count=len(lookup.table)).view(bool)
    return at_least_one(matcher.rest(flags), matcher.nothing())
