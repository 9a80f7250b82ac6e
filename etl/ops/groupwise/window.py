"""Add columns that are computed over the rows of each group, in an order."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from etl.ops import rows
from etl.ops.groupwise import over
from etl.ops.groupwise.operation import Operation, Take
from etl.ops.groupwise.starts import changes, places_after
from etl.ops.run import Run
from etl.ops.sql import session
from etl.ops.sql.clock import Timed
from etl.ops.sql.evaluation import compute
from etl.ops.sql.expression import Expression
from etl.ops.steps.step import Demand
from etl.values.arrays import Vector, to_arrow, to_integers, whole
from etl.values.schema import empty_table

_ROW = Expression("the row's number", session.quoted(over.ROW))


@dataclass(frozen=True)
class Window(Operation, Timed):
    """Add or replace `columns`, each a name and an expression. Every one sees the input."""

    name = "window"

    columns: tuple[tuple[str, Expression], ...] = ()

    def describe(self) -> str:
        order = [f"order by {self._order_in_words()}"] if self.by else []
        columns = [f"{name}={expression}" for name, expression in self.columns]
        return f"groupby({', '.join(self.keys)}).window({', '.join(order + columns)})"

    def fingerprint(self) -> Any:
        return [self.describe(), [expression.sql for _, expression in self.columns]]

    @property
    def reads_clock(self) -> bool:
        return any(each.timed for _, each in self.columns)

    def at(self, moment: datetime) -> Self:
        return replace(self, columns=tuple((name, each.at(moment)) for name, each in self.columns))

    def output_schema(self, source: pa.Schema) -> pa.Schema:
        return self._computed(Run(super().output_schema(source), None), np.empty(0, bool)).schema

    def pushed_down(self, demand: Demand, source: pa.Schema) -> tuple[Self, Demand]:
        given = dict(self.columns)
        wanted = tuple((name, each) for name, each in self.columns if name in demand.columns)
        used = (name for _, each in wanted for name in each.columns(source.names).values())
        # A column that is replaced is read all the same, as it holds the place of the new one.
        own = demand.traced(lambda name: None if name in given else name).plus(used)
        own = own.plus(name for name, _ in wanted if name in source.names)
        return replace(self, columns=wanted), super().pushed_down(own, source)[1]

    def _results(self, take: Take, order: Vector, starts: Vector, step: int) -> Iterator[pa.Table]:
        firsts = np.flatnonzero(starts)
        cuts = firsts[np.flatnonzero(np.diff(firsts // step)) + 1]
        for start, end in pairwise([0, *cuts.tolist(), len(order)]):
            result = self._computed(take(order[start:end]), starts[start:end])
            yield from (result[at : at + 2 * step] for at in range(0, len(result), 2 * step))

    def _of_nothing(self, source: pa.Schema) -> pa.Table:
        if len(source):
            return empty_table(self.output_schema(source))
        # A function that gave no rows at all may not have named its columns.
        names = [*self.keys, *self.by, *dict(self.columns)]
        return empty_table(pa.schema(dict.fromkeys(names, pa.null())))

    def _computed(self, run: Run, starts: Vector) -> pa.Table:
        """Compute on whole groups, whose rows are in order. `starts` flags the first of each."""
        table = rows.restored(run)
        if not self.columns:
            return table
        ties = self._by_of(rows.table_of(run)).columns if self.by else ()
        rows_and_helpers = table
        for name, values in _helpers(starts, starts | changes(ties, len(table))).items():
            rows_and_helpers = rows_and_helpers.append_column(name, to_arrow(values))
        calls = _windowed(self, table.schema)
        *results, numbers = compute(rows_and_helpers, [*(each.expression for each in calls), _ROW])
        # DuckDB gives the groups back in an order of its own.
        places = np.empty(len(table), np.int64)
        places[to_integers(whole(numbers))] = np.arange(len(table))
        for (name, _), call, result in zip(self.columns, calls, results, strict=True):
            column = result.take(to_arrow(places))
            if call.picks:
                column = _values_at(run, call.picks, column)
            if name in table.column_names:
                table = table.set_column(table.column_names.index(name), name, column)
            else:
                table = table.append_column(name, column)
        return table


@functools.lru_cache(maxsize=256)
def _windowed(window: Window, schema: pa.Schema) -> list[over.Windowed]:
    clause = over.Over(window.keys, window.by, window.descending, schema)
    return [clause.applied(expression) for _, expression in window.columns]


def _values_at(run: Run, name: str, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    values = pa.table({name: rows.table_of(run)[name].take(numbers)})
    return rows.restored(Run(pa.schema({name: run.source.field(name).type}), values))[name]


def _helpers(group_starts: Vector, peer_starts: Vector) -> dict[str, Vector]:
    return {
        over.GROUP: np.cumsum(group_starts),
        over.ROW: np.arange(len(group_starts)),
        over.PEERS: np.cumsum(peer_starts),
        over.PEERS_BEFORE: places_after(peer_starts),
        over.PEERS_AFTER: places_after(np.roll(peer_starts, -1)[::-1])[::-1],
    }
