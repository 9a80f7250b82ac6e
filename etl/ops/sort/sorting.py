"""A sort as a value, and what it does on either side of the shuffle."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.counters import MAP_OUTPUT_RECORDS, counter
from etl.errors import ColumnTypeError
from etl.ops import rows
from etl.ops.aggregate.combiner import WINDOW_BYTES
from etl.ops.run import Run
from etl.ops.sort import ranges
from etl.ops.sort.order import Keys, can_order
from etl.values.arrays import to_arrow
from etl.values.batches import rows_per_batch
from etl.values.schema import require_columns, require_true_order
from etl.values.taking import Taker


@dataclass(frozen=True)
class Sorting:
    """Keys, each with its direction.

    Attributes
    ----------
    wanted
        How many of the first rows are looked at, if not all. More may come, but not every one.
    """

    keys: tuple[str, ...]
    descending: tuple[bool, ...]
    wanted: int | None = None

    def describe(self) -> str:
        """Say in one line what is done."""
        ways = zip(self.keys, self.descending, strict=True)
        return f"sort({', '.join(key + ' desc' * down for key, down in ways)})"

    def output_schema(self, source: pa.Schema) -> pa.Schema:
        """Return the schema of the results, or say why rows of this schema cannot be sorted."""
        require_columns(self.keys, source.names)
        for field in map(source.field, self.keys):
            require_true_order(field)
            if not can_order(field.type):
                raise ColumnTypeError(
                    f'Cannot sort by "{field.name}", which is {field.type}. '
                    "Make columns of its parts first, with with_columns."
                )
        return source

    def keys_of(self, table: pa.Table) -> list[pa.ChunkedArray]:
        """Pick the key columns of a run's table."""
        return [table[key] for key in self.keys]

    def to_runs(self, tables: Iterable[pa.Table]) -> Iterator[Run]:
        """Turn a map task's tables into one or more runs, each of them sorted."""
        runs = rows.to_runs(map(self._admitted, tables))
        best = runs if self.wanted is None else self._best(runs, self.wanted)
        return (rows.in_order(run, self._keys) for run in best)

    def sample(self, run: Run) -> ranges.Sample | None:
        """Pick some of a run's keys, from which the reducers' ranges are chosen."""
        if run.table is None or not len(run.table):
            return None
        return ranges.sample(run.table, self.keys_of(run.table), self.descending)

    def reduce(self, runs: Iterable[Run]) -> Iterator[pa.Table]:
        """Turn a reducer's runs, in source order, into at least one table of sorted rows."""
        run = rows.join_runs(runs)
        if run.table is None or not len(run.table):
            yield rows.restored(run)
            return
        source, taker = run.source, Taker(run.table)
        del run
        table = taker.table
        order = self._keys(table).first(len(table) if self.wanted is None else self.wanted)
        step = rows_per_batch(table)
        for start in range(0, max(len(order), 1), step):
            yield rows.restored(Run(source, taker.take(order[start : start + step])))

    def _admitted(self, table: pa.Table) -> pa.Table:
        if len(table):  # A function that gave no rows may not have shown its columns.
            self.output_schema(table.schema)
        counter(MAP_OUTPUT_RECORDS, len(table))
        return table

    def _keys(self, table: pa.Table) -> Keys:
        return Keys.of(self.keys_of(table), self.descending)

    def _best(self, runs: Iterable[Run], count: int) -> Iterator[Run]:
        """Keep the first rows in the order. Where those are too many to hold, hand them on."""
        held: list[Run] = []
        for run in runs:
            best = rows.join_runs([*held, run])
            if best.table is not None and len(best.table) > count:
                first = self._keys(best.table).first(count)
                best = replace(best, table=best.table.take(to_arrow(first)))
            held = [best]
            if best.nbytes >= WINDOW_BYTES // 2:
                yield held.pop()
        yield from held
