"""The node that puts its input in order."""

import math
from dataclasses import dataclass, replace
from typing import Any

from etl.engine.plan.query import Node, Query
from etl.engine.plan.shuffled import Shuffled
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.engine.shuffle.graph import shuffle
from etl.errors import UsageError
from etl.ops.sort.ranges import Ranges
from etl.ops.sort.sorting import Sorting
from etl.ops.steps.step import Demand, TypedStep

REDUCER_BYTES = 48 << 20
"""There is a reducer for each so many bytes of rows."""


@dataclass(frozen=True, eq=False)
class Sorted(Shuffled):
    """The reducers of a sort, each with a range of the order. It has one input."""

    sorting: Sorting

    @property
    def work(self) -> Sorting:
        return self.sorting

    def fingerprint(self) -> Any:
        return [self.sorting.keys, self.sorting.descending]

    def pushed_down(self, demand: Demand | None) -> Node:
        if demand is None:
            return super().pushed_down(None)
        return self.with_inputs(lambda query: query.narrowed_to(demand.plus(self.sorting.keys)))

    def check_incremental(self, mode: str) -> None:
        if mode == "merge":
            raise UsageError(
                "Cannot merge a sort of an incremental read: each run sorts only its new rows, and "
                "a merge keeps no order. Leave out the sort, and sort the output when you read it."
            )

    def partitions(self, runner: Runner) -> list[Partition]:
        sorting = self.sorting
        side = self.inputs[0].as_side_of_rows(
            runner,
            to_runs=sorting.to_runs,
            sample=sorting.sample,
            keys_of=sorting.keys_of,
            planned_bytes=self.estimated_bytes(),
        )
        count = max(1, math.ceil(sum(side.sizes) / REDUCER_BYTES))
        # Only a cluster computes a task again, and only files are sure to keep their order.
        leaves = self.inputs[0].leaves
        is_fixed = all(leaf.scans and not leaf.scans[0].source.consistency for leaf in leaves)
        by_row = is_fixed or not (runner.lazy or runner.client)
        ranges = Ranges(count, descending=sorting.descending, by_row=by_row)
        return shuffle(runner, [side], ranges, sorting.reduce, sorting.describe())


def for_first(query: Query, count: int) -> Query:
    """Tell a sort at the end of a query that only the first rows will be looked at."""
    node = query.node
    keeps_rows = all(isinstance(step, TypedStep) and not step.drops for step in query.steps)
    if not (isinstance(node, Sorted) and keeps_rows):
        return query
    return replace(query, node=replace(node, sorting=replace(node.sorting, wanted=count)))
