"""The steps by which a task tells a check what it has seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from etl.attempt import current
from etl.engine.shuffle.side import MapOutput
from etl.engine.shuffle.spool import Kept, Spool
from etl.ops import rows, unique
from etl.ops.steps.step import Demand, TypedStep
from etl.values.batches import BATCH_BYTES


@dataclass(frozen=True, eq=False)
class Tally(TypedStep):
    """Leaves a number in the task's receipt under its `name`, once all the rows have passed."""

    name: str

    def describe(self) -> str:
        return "check"

    def apply(self, table: pa.Table) -> pa.Table:
        return table

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        return self, demand


class Count(Tally):
    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        count = 0
        for table in tables:
            count += len(table)
            yield table
        current().tallies[self.name] = count


@dataclass(frozen=True, eq=False)
class KeepKeys(Tally):
    """Its tally is the size of the keys."""

    key: tuple[str, ...]
    spool: Spool

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        kept: list[Kept] = []
        waiting: list[pa.Table] = []
        size = 0
        for table in tables:
            if len(table):
                waiting.append(unique.keys_in(table, self.key))
                size += waiting[-1].nbytes
            if size >= BATCH_BYTES:
                kept += map(self.spool.keep, rows.to_runs(waiting))
                waiting, size = [], 0
            yield table
        kept += map(self.spool.keep, rows.to_runs(waiting))
        current().asides[self.name] = MapOutput(tuple(kept))
        current().tallies[self.name] = sum(run.nbytes for run in kept)
