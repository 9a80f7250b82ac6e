"""The node that groups its input by key."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from etl.engine.plan import identity
from etl.engine.plan.combining import combining_partitions
from etl.engine.plan.query import Node
from etl.engine.plan.shuffled import Shuffled
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.engine.shuffle.graph import shuffle
from etl.engine.shuffle.side import Side, map_side
from etl.errors import UsageError
from etl.ops.aggregate import Grouping
from etl.ops.aggregate.builtin import BUILT_IN
from etl.ops.aggregate.hashing import estimate
from etl.ops.aggregate.keys import plain_type
from etl.ops.partitioner import Partitioner
from etl.ops.steps.step import Demand

REDUCER_BYTES = 48 << 20
"""By default, there is a reducer for each so many bytes of combined data."""

_SELDOM_RECUR = 0.6  # distinct keys for each combined row
_TINY_BYTES = 1 << 20  # of input, which has one reducer whatever its keys are
_REPEATED_BYTES = 1 << 30  # for a reducer whose keys recur so often that it only holds a few


@dataclass(frozen=True, eq=False)
class Grouped(Shuffled):
    """The reducers of a groupby. It has one input."""

    grouping: Grouping
    reducer_bytes: int | None = None

    @property
    def work(self) -> Grouping:
        return self.grouping

    def fingerprint(self) -> Any:
        measures = self.grouping.measures or ()
        own = [each.aggregation for each in measures if each.aggregation not in BUILT_IN.values()]
        return [self.grouping.describe(), list(map(identity.attributes, own))]

    def pushed_down(self, demand: Demand | None) -> Node:
        columns = self.grouping.columns
        own = None if columns is None else Demand(frozenset(columns))
        if demand and demand.conditions and (rows := self.inputs[0].schema()):
            keys = [key for key in self.grouping.keys if _comes_out_as_is(rows.field(key).type)]
            on_keys = demand.traced(lambda name: name if name in keys else None)
            own = replace(own or Demand.whole(rows), conditions=on_keys.conditions)
        return self.with_inputs(lambda query: query.pushed_down(own))

    def check_incremental(self, mode: str) -> None:
        if mode == "merge":
            raise UsageError(
                "Cannot merge a groupby of an incremental read: each run sees only the new rows, "
                "and their groups would replace the whole ones. Leave out incremental=, so that "
                "whole groups are merged. Or load the table into an output of its own, and group "
                "that."
            )

    def partitions(self, runner: Runner) -> list[Partition]:
        grouping, (rows,) = self.grouping, self.inputs
        with runner.confirming():
            gathers = grouping.measures is None
            maps = rows.partitions(runner) if gathers else combining_partitions(rows, runner)
            side = map_side(
                runner,
                maps,
                to_runs=grouping.combine,
                sample=grouping.sketch if rows.node.estimated_bytes() > _TINY_BYTES else None,
                join=grouping.join,
                keys_of=grouping.keys_of,
            )
        nbytes, share = sum(side.sizes), self.reducer_bytes or REDUCER_BYTES
        distinct = _distinct_share(side)
        is_small = distinct is not None and nbytes * distinct <= REDUCER_BYTES
        count = grouping.partitions or math.ceil(nbytes / (_REPEATED_BYTES if is_small else share))
        if not (grouping.partitions or is_small):
            # Each reducer gets little enough to merge by itself, so no row need be merged twice.
            side = replace(side, join=partial(grouping.join, merging=False))
        reduce = partial(grouping.reduce, keys_recur=distinct is None or distinct < _SELDOM_RECUR)
        return shuffle(runner, [side], Partitioner(max(1, count)), reduce, grouping.describe())


def _comes_out_as_is(key: pa.DataType) -> bool:
    """Whether a condition must say the same of a group and of its rows. -0.0 comes out as 0.0."""
    stored = getattr(key, "storage_type", key)
    return plain_type(stored) == stored and not pa.types.is_floating(stored)


def _distinct_share(side: Side) -> float | None:
    """Estimate what share of the combined rows would be left once they were merged."""
    if not (samples := list(filter(None, side.samples))):
        return None
    rows, sketches = zip(*samples, strict=True)
    return float(estimate(sketches) / sum(rows))
