"""The step that ends a task's stream after some rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from etl.attempt import current
from etl.ops.steps.step import Demand, TypedStep


@dataclass(frozen=True, eq=False)
class Take(TypedStep):
    """Keep a task's first rows, and ask for no batch after them."""

    drops = True

    count: int

    def describe(self) -> str:
        return f"limit({self.count})"

    def apply(self, table: pa.Table) -> pa.Table:
        return table.slice(0, min(self.count, len(table)))

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        current().stops_early = True
        lacking = self.count
        for table in tables:
            yield Take(lacking).apply(table)
            if (lacking := lacking - len(table)) <= 0:
                return

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        return self, demand.of_all_rows()
