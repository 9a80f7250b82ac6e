"""The node of distinct, top and window, which bring each group's whole rows to one reducer."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from etl.engine.plan import grouped
from etl.engine.plan.query import Node
from etl.engine.plan.shuffled import Shuffled
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.engine.shuffle.graph import shuffle
from etl.errors import UsageError
from etl.ops.groupwise.keys import KeyRanges
from etl.ops.groupwise.operation import Operation
from etl.ops.sql.clock import Timed
from etl.ops.steps.step import Demand


@dataclass(frozen=True, eq=False)
class Groupwise(Shuffled, Timed):
    """It has one input, and so many `reducers`, or with None as many as the data needs."""

    operation: Operation
    reducers: int | None

    @property
    def work(self) -> Operation:
        return self.operation

    def fingerprint(self) -> Any:
        return self.operation.fingerprint()

    @property
    def reads_clock(self) -> bool:
        return isinstance(self.operation, Timed) and self.operation.reads_clock

    def at(self, moment: datetime) -> Self:
        own = self.operation
        return replace(self, operation=own.at(moment)) if isinstance(own, Timed) else self

    def pushed_down(self, demand: Demand | None) -> Node:
        if demand is None or not (rows := self.inputs[0].schema()):
            return super().pushed_down(None)
        self.schema()  # What is left out below is still to be checked.
        operation, own = self.operation.pushed_down(demand, rows)
        return replace(self, operation=operation, inputs=(self.inputs[0].narrowed_to(own),))

    def check_incremental(self, mode: str) -> None:
        if mode in ("append", "merge"):
            name = self.operation.name
            raise UsageError(
                f"Cannot {mode} a {name} of an incremental read: each run sees only the new rows, "
                "and not the earlier ones of their groups. Load the rows into an output of their "
                f'own, apply {name} to that, and write the result with mode="overwrite".'
            )

    def partitions(self, runner: Runner) -> list[Partition]:
        operation = self.operation
        side = self.inputs[0].as_side_of_rows(
            runner,
            to_runs=operation.to_runs,
            sample=None if self.reducers == 1 else operation.sample,
            keys_of=operation.keys_of,
            planned_bytes=self.estimated_bytes(),
        )
        count = self.reducers or max(1, math.ceil(sum(side.sizes) / grouped.REDUCER_BYTES))
        return shuffle(runner, [side], KeyRanges(count), operation.reduce, operation.describe())
