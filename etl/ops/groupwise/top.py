"""Keep the first rows of each group. Map tasks drop those that cannot be among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from etl.counters import COMBINE_OUTPUT_RECORDS, counter
from etl.ops import rows
from etl.ops.aggregate.combiner import WINDOW_BYTES
from etl.ops.aggregate.groups import Groups
from etl.ops.groupwise.keys import find_groups, first_rows, orderable
from etl.ops.groupwise.operation import Operation, Take
from etl.ops.groupwise.starts import changes, places_after
from etl.ops.run import Run
from etl.ops.sort.order import Keys
from etl.ops.sort.packing import codes
from etl.ops.steps.step import Demand
from etl.values.arrays import Vector, is_bytes, to_arrow
from etl.values.taking import take_rows

_LAST = np.uint64(2**64 - 1)
_ODD = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Top(Operation):
    """The first `count` rows of each group."""

    name = "top"

    count: int = 1

    def describe(self) -> str:
        return f"groupby({', '.join(self.keys)}).top({self.count}, by {self._order_in_words()})"

    def _combined(self, runs: Iterator[Run]) -> Iterator[Run]:
        for run in self._carried(runs):
            counter(COMBINE_OUTPUT_RECORDS, len(run.table or ()))
            yield run

    def _carried(self, runs: Iterable[Run]) -> Iterator[Run]:
        """Carry the rows that are kept into the next run, unless they are too many."""
        held: list[Run] = []
        for run in runs:
            held = [self._pruned(rows.join_runs([*held, run]))]
            if held[0].nbytes >= WINDOW_BYTES // 2:
                yield held.pop()
        yield from held

    def _results(self, take: Take, order: Vector, starts: Vector, step: int) -> Iterator[pa.Table]:
        kept = order[places_after(starts) < self.count]
        for start in range(0, max(len(kept), 1), step):
            yield rows.restored(take(kept[start : start + step]))

    def _pruned(self, run: Run) -> Run:
        """Keep the first rows of each group in a run, and leave them in source order."""
        if (table := run.table) is None:
            return run
        keys = (orderable(table[key]) for key in self.key_names(table.schema))
        groups = find_groups(keys, len(table))
        left = int(np.minimum(groups.sizes, min(self.count, len(table))).sum())
        # A large run is handed on and copied next anyway, so a copy here must spare many rows.
        if left == len(table) or left * run.nbytes > len(table) * WINDOW_BYTES * 3 // 4:
            return run
        return replace(run, table=take_rows(table, np.flatnonzero(self._kept(table, groups))))

    def _kept(self, table: pa.Table, groups: Groups) -> Vector:
        by = self._by_of(table)
        kept: Vector = (groups.sizes <= self.count)[groups.ids]
        rivals = np.flatnonzero(~kept & _may_be_first(by, groups, self.count))
        ids, by = to_arrow(groups.ids[rivals]), by.take(rivals)
        order = Keys((ids, *by.columns), (False, *by.descending)).order()
        places = places_after(changes([ids.take(to_arrow(order))], len(order)))
        kept[rivals[order[places < self.count]]] = True
        return kept


@dataclass(frozen=True)
class Distinct(Top):
    """The first row of each group in source order. Without keys, every column is one."""

    name = "distinct"

    def describe(self) -> str:
        return f"distinct({', '.join(self.keys)})"

    def key_names(self, schema: pa.Schema) -> tuple[str, ...]:
        return self.keys or tuple(schema.names)

    def pushed_down(self, demand: Demand, source: pa.Schema) -> tuple[Self, Demand]:
        # A column that a sample of the source lacked tells whole rows apart too.
        return super().pushed_down(replace(demand, unseen=demand.unseen or not self.keys), source)

    def _kept(self, table: pa.Table, groups: Groups) -> Vector:
        kept = np.zeros(len(table), bool)
        kept[first_rows(groups)] = True
        return kept


def _may_be_first(by: Keys, groups: Groups, count: int) -> Vector:
    """Rule out most rows without a sort, by the first column of the order that varies.

    The rows of a group are dealt into `count` hands. The best of each hand make `count` rows, so
    no row that comes after all of those can be among the first.
    """
    length = len(groups.ids)
    for column, down in zip(by.columns, by.descending, strict=True):
        if is_bytes(column.type) or not count or groups.length * count > 2 * length:
            break
        values = codes(column, down)
        if not values.any():
            continue
        # In turn, they would be dealt unevenly where the keys come round in a cycle.
        hands = ((np.arange(length, dtype=np.uint64) * _ODD >> 32) * count >> 32).view(np.int64)
        best = np.full(count * groups.length, _LAST)
        np.minimum.at(best, hands * groups.length + groups.ids, values)
        return np.asarray(values <= best.reshape(count, -1).max(axis=0)[groups.ids])
    return np.ones(length, bool)
