"""A groupby as a value, and what it does on either side of the shuffle."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from etl.counters import COMBINE_OUTPUT_RECORDS, MAP_OUTPUT_RECORDS, REDUCE_INPUT_GROUPS, counter
from etl.errors import ColumnTypeError, UsageError, require_known
from etl.ops.aggregate.aggregation import Aggregation
from etl.ops.aggregate.builtin import BUILT_IN
from etl.ops.aggregate.combiner import Pile, concat, windows
from etl.ops.aggregate.hashing import sketch
from etl.ops.aggregate.keys import comparable, group_starts, key_order, plain_type
from etl.ops.aggregate.states import Measure, Reducer
from etl.ops.run import Run
from etl.values.arrays import Vector
from etl.values.batches import rows_per_batch
from etl.values.schema import conform, empty_table, require_columns, require_true_order, widen
from etl.values.taking import Taker, take_rows


@dataclass(frozen=True)
class Grouping:
    """Keys, what to compute for each, and on how many reducers (None: as the data needs).

    Map tasks `combine` their rows into runs, the shuffle splits the runs by key, and each reducer
    makes its share into sorted results with `reduce`.
    """

    keys: tuple[str, ...]
    measures: tuple[Measure, ...] | None
    partitions: int | None

    def __post_init__(self) -> None:
        if not all(isinstance(key, str) for key in self.keys):
            raise UsageError(f'groupby takes column names, as in groupby("a", "b"): {self.keys}')
        names = [*self.keys, *(measure.name for measure in self.measures or ())]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f'The result would have two columns named "{twice[0]}". Rename one.')
        count = self.partitions
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise UsageError(f"partitions= takes a whole number from 1 up, not {count!r}.")
        if not self.keys:
            object.__setattr__(self, "partitions", 1)

    @classmethod
    def aggregating(
        cls,
        keys: Sequence[str],
        measures: Mapping[str, tuple[str, str | Aggregation]],
        partitions: int | None = None,
    ) -> "Grouping":
        """Reduce each group to one row. With no measures, that gives the distinct keys."""
        if not keys and not measures:
            raise UsageError('Name something to compute, as in agg(total=("qty", "sum")).')
        return cls(tuple(keys), tuple(_measure(*each) for each in measures.items()), partitions)

    @classmethod
    def gathering(cls, keys: Sequence[str], partitions: int | None = None) -> "Grouping":
        """Bring each group's rows together, in source order. No table that results cuts a group."""
        return cls(tuple(keys), None, partitions)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The input columns that are needed, or None for all."""
        if self.measures is None:
            return None
        return tuple(dict.fromkeys([*self.keys, *(each.column for each in self.measures)]))

    def describe(self) -> str:
        """Say in one line what is done."""
        by = f"groupby({', '.join(self.keys)})"
        return by if self.measures is None else f"{by}.agg({', '.join(map(str, self.measures))})"

    def output_schema(self, source: pa.Schema) -> pa.Schema:
        """Return the schema of the results, or say why rows of this schema cannot be grouped."""
        source = self._narrowed(source)
        if self.measures is None:
            return source
        return self._finish(self._reducer.chunk(self._rows(empty_table(source))), source).schema

    def combine(self, tables: Iterable[pa.Table]) -> Iterator[Run]:
        """Turn a map task's tables, all of one schema, into one or more runs of bounded size."""
        stream = iter(tables)
        for first in stream:
            if len(first):
                break
        else:
            yield Run(first.schema, None)
            return
        source = self._narrowed(first.schema)
        rows = _admitted(chain([first], stream), source)
        del first
        if self.measures is None:
            yield from (Run(source, table) for table in windows(rows))
            return
        for states in self._reducer.combine(map(self._rows, rows)):
            counter(COMBINE_OUTPUT_RECORDS, len(states))
            yield Run(source, states)

    def sketch(self, run: Run) -> tuple[int, Vector] | None:
        """Count a run's rows and sketch its keys, where that helps to choose how many reducers.

        It does not if merging runs would not shrink them, as with lists.
        """
        table = run.table
        if self.partitions or self.measures is None or table is None:
            return None
        if any(map(pa.types.is_nested, table.schema.types)):
            return None
        return len(table), sketch(self.keys_of(table))

    def keys_of(self, table: pa.Table) -> list[pa.ChunkedArray]:
        """Pick the key columns of a run's table."""
        if self.measures is None:
            return [table[key] for key in self.keys]
        return list(table.columns[: len(self.keys)])

    def join(self, runs: Iterable[Run], *, merging: bool = True) -> Run:
        """Make one run of one or more, which come in source order. A key may recur in it."""
        source = guess = pa.schema([])
        pile = Pile(self._reducer.merge if merging and self.measures is not None else None)
        for run in runs:
            if run.table is None:
                guess = guess if len(guess) else run.source
            else:
                source = source if run.source == source else widen(source, run.source)
                pile.add(run.table)
        return Run(source, pile.take()) if len(source) else Run(guess, None)

    def reduce(self, runs: Iterable[Run], *, keys_recur: bool = True) -> Iterator[pa.Table]:
        """Turn a reducer's runs, in source order, into at least one table, sorted by key.

        Sorting brings equal keys together anyway, so merging them first pays only if `keys_recur`.
        """
        run = self.join(runs, merging=keys_recur)
        source, table = run.source, run.table
        del run
        if table is None:
            # A function that gave no rows at all may not have named its columns.
            unnamed = pa.schema(dict.fromkeys(self.columns or self.keys, pa.null()))
            source = self._narrowed(source if len(source) else unnamed)
            table = empty_table(source)
            if self.measures is not None:
                table = self._reducer.of_nothing(self._rows(table))
        order = key_order(self.keys_of(table), len(table))
        if self.measures is None:
            yield from self._whole_groups(table, order, source)
            return
        for states in self._merged_in_order(table, order):
            counter(REDUCE_INPUT_GROUPS, len(states))
            yield self._finish(states, source)

    def _merged_in_order(self, states: pa.Table, order: Vector) -> Iterator[pa.Table]:
        """Yield at least one batch. The last group of each waits, as the next may have more."""
        taker, step, waiting = Taker(states), rows_per_batch(states), None
        for start in range(0, max(len(order), 1), step):
            batch = taker.take(order[start : start + step])
            batch = self._reducer.merge_sorted(concat([waiting, batch]) if waiting else batch)
            if start + step >= len(order):
                yield batch
            else:
                waiting = batch[-1:]
                if len(batch) > 1:
                    yield batch[:-1]

    @property
    def _reducer(self) -> Reducer:
        return Reducer(len(self.keys), self.measures or ())

    def _narrowed(self, source: pa.Schema) -> pa.Schema:
        """Check the columns that are needed, and return them with plain types."""
        require_columns(self.columns or self.keys, source.names)
        for each in self.measures or ():
            if each.aggregation in (BUILT_IN["min"], BUILT_IN["max"]):
                require_true_order(source.field(each.column))
        for key in self.keys:
            try:
                comparable(pa.nulls(0, source.field(key).type))
            except pa.ArrowTypeError:
                raise ColumnTypeError(
                    f'Cannot group by "{key}", which is {source.field(key).type}. '
                    "Make columns of its parts first, with with_columns."
                ) from None
        fields = map(source.field, self.columns or source.names)
        return pa.schema([field.with_type(plain_type(field.type)) for field in fields])

    def _rows(self, table: pa.Table) -> pa.Table:
        """Lay rows out as the reducer takes them."""
        names = [*self.keys, *self._reducer.columns] or table.column_names[:1]
        return table.select(names).rename_columns([str(number) for number in range(len(names))])

    def _finish(self, states: pa.Table, source: pa.Schema) -> pa.Table:
        fields = [source.field(key) for key in self.keys]
        columns = [key.cast(f.type) for key, f in zip(self.keys_of(states), fields, strict=True)]
        for name, result in self._reducer.finish(states, source).items():
            fields.append(pa.field(name, result.type))
            columns.append(result)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields))

    def _whole_groups(
        self, table: pa.Table, order: Vector, source: pa.Schema
    ) -> Iterator[pa.Table]:
        keys = take_rows(table.select(self.keys), order) if self.keys else table
        starts = group_starts(keys, self.keys)
        counter(REDUCE_INPUT_GROUPS, len(starts))
        _, firsts = np.unique(starts // rows_per_batch(table), return_index=True)
        taker = Taker(table)
        for start, end in pairwise([0, *starts[firsts[1:]].tolist(), len(table)]):
            yield conform(taker.take(order[start:end]), source)


def _admitted(tables: Iterable[pa.Table], source: pa.Schema) -> Iterator[pa.Table]:
    for table in tables:
        counter(MAP_OUTPUT_RECORDS, len(table))
        yield conform(table.select(source.names), source)


def _measure(name: str, spec: tuple[str, str | Aggregation]) -> Measure:
    match spec:
        case [str(column), Aggregation() as aggregation]:
            return Measure(name, column, aggregation)
        case [str(column), str(function)]:
            require_known("aggregation", [function], BUILT_IN)
            return Measure(name, column, BUILT_IN[function])
    raise UsageError(
        f'{name}= takes a column and an aggregation, as in {name}=("qty", "sum"), not {spec!r}. '
        "For a function of your own, use etl.Aggregation or map_groups."
    )
