"""What distinct, top and window share: whole rows go to reducers, in ranges of their keys."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from etl.counters import MAP_OUTPUT_RECORDS, REDUCE_INPUT_GROUPS, counter
from etl.errors import ColumnTypeError
from etl.ops import rows
from etl.ops.groupwise.keys import ascending, orderable
from etl.ops.groupwise.starts import changes
from etl.ops.run import Run
from etl.ops.sort import ranges
from etl.ops.sort.order import Keys, can_order
from etl.ops.steps.step import Demand
from etl.values.arrays import Vector
from etl.values.batches import rows_per_batch
from etl.values.nested import leaf_types
from etl.values.schema import empty_table, require_columns, require_true_order
from etl.values.taking import Taker, take_values
from etl.values.wrappers import unwrap

Take = Callable[[Vector], Run]
"""Picks some of a reducer's rows by their numbers."""


@dataclass(frozen=True)
class Operation(ABC):
    """Work on the groups of some `keys`, whose rows are in the order of `by`, and then of source.

    Its result is in the order of the keys, so it does not depend on how many reducers there are.
    """

    name: ClassVar[str]

    keys: tuple[str, ...]
    by: tuple[str, ...] = ()
    descending: tuple[bool, ...] = ()

    @abstractmethod
    def describe(self) -> str:
        """Say in one line what is done."""

    @abstractmethod
    def _results(self, take: Take, order: Vector, starts: Vector, step: int) -> Iterator[pa.Table]:
        """Yield tables of about `step` rows, given what `_arranged` says of a reducer's rows."""

    def fingerprint(self) -> Any:
        return self.describe()

    def key_names(self, schema: pa.Schema) -> tuple[str, ...]:
        return self.keys

    def output_schema(self, source: pa.Schema) -> pa.Schema:
        """Return the schema of the results, or say what is wrong for rows of this schema."""
        require_columns([*self.keys, *self.by], source.names)
        for key in self.by:
            require_true_order(source.field(key))
        faults = [
            *(("group", key) for key in self.key_names(source) if _has_union(source.field(key))),
            *(("order", key) for key in self.by if not can_order(source.field(key).type)),
        ]
        for verb, key in faults:
            raise ColumnTypeError(
                f'{self.name} cannot {verb} by "{key}", which is {source.field(key).type}. '
                "Make columns of its parts first, with with_columns."
            )
        return source

    def pushed_down(self, demand: Demand, source: pa.Schema) -> tuple[Self, Demand]:
        """Return an operation that meets a demand, and its own demand on rows of `source`.

        A condition passes if it keeps or drops whole groups. One on a float may tell 0.0 from -0.0.
        """
        keys = self.key_names(source)
        exact = [key for key in keys if not _has_float(source.field(key))]
        on_keys = demand.traced(lambda name: name if name in exact else None)
        return self, Demand(demand.columns.union(keys, self.by), demand.unseen, on_keys.conditions)

    def keys_of(self, table: pa.Table) -> list[pa.ChunkedArray]:
        """Pick the key columns of a run's table."""
        return [orderable(table[key]) for key in self.key_names(table.schema)]

    def to_runs(self, tables: Iterable[pa.Table]) -> Iterator[Run]:
        """Turn a map task's tables into one or more runs, each in the order of the keys."""
        runs = self._combined(rows.to_runs(self._admitted(tables)))
        return (rows.in_order(run, self._keys) for run in runs)

    def _combined(self, runs: Iterator[Run]) -> Iterator[Run]:
        """Drop rows that cannot matter."""
        return runs

    def sample(self, run: Run) -> ranges.Sample | None:
        """Pick some of a run's keys, from which the reducers' ranges are chosen."""
        if run.table is None or not len(run.table) or not (keys := self.keys_of(run.table)):
            return None
        return ranges.sample(run.table, keys, [False] * len(keys))

    def reduce(self, runs: Iterable[Run]) -> Iterator[pa.Table]:
        """Turn a reducer's runs, in source order, into at least one table."""
        run = rows.join_runs(runs)
        if run.table is None or not len(run.table):
            return iter([self._of_nothing(run.source)])
        source, taker = run.source, Taker(run.table)

        def taken(numbers: Vector) -> Run:
            return Run(source, taker.take(numbers))

        return self._results(taken, *self._arranged(taker.table), rows_per_batch(taker.table))

    def _of_nothing(self, source: pa.Schema) -> pa.Table:
        return empty_table(source)

    def _admitted(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        is_checked = False
        for table in tables:
            if len(table) and not is_checked:  # Without rows, a function may show no columns.
                self.output_schema(table.schema)
                is_checked = True
            counter(MAP_OUTPUT_RECORDS, len(table))
            yield table

    def _order_in_words(self) -> str:
        ways = zip(self.by, self.descending, strict=True)
        return ", ".join(name + " desc" * down for name, down in ways)

    def _keys(self, table: pa.Table) -> Keys:
        return ascending(self.keys_of(table))

    def _by_of(self, table: pa.Table) -> Keys:
        return Keys.of([table[name] for name in self.by], self.descending)

    def _arranged(self, table: pa.Table) -> tuple[Vector, Vector]:
        """Return a reducer's row numbers in order, and flag there the first of each group."""
        keys, by = self._keys(table), self._by_of(table)
        both = Keys(keys.columns + by.columns, keys.descending + by.descending)
        order = both.order() if both.columns else np.arange(len(table))
        starts = changes((take_values(each, order) for each in keys.columns), len(table))
        counter(REDUCE_INPUT_GROUPS, int(starts.sum()))
        return order, starts


def _has_union(field: pa.Field) -> bool:
    return any(pa.types.is_union(unwrap(each)) for each in leaf_types(unwrap(field.type)))


def _has_float(field: pa.Field) -> bool:
    kind = unwrap(field.type)
    return bool(pa.types.is_nested(kind) or pa.types.is_floating(kind))
