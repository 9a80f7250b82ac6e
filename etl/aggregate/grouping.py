"""A groupby as a value, and what it does on either side of the exchange."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.aggregate import short_keys
from etl.aggregate.aggregation import Aggregation
from etl.aggregate.arrays import empty, is_bytes, to_arrow, whole
from etl.aggregate.builtin import BUILT_IN
from etl.aggregate.combiner import Combiner, Merger, Pile, Run, concat, unify, windows
from etl.aggregate.groups import Groups
from etl.aggregate.hashing import buckets
from etl.aggregate.keys import comparable, group_starts, key_order, plain_type
from etl.aggregate.states import Measure, Reducer
from etl.counters import (
    COMBINE_OUTPUT_RECORDS,
    MAP_OUTPUT_RECORDS,
    REDUCE_INPUT_GROUPS,
    counter,
)
from etl.errors import UsageError, unknown
from etl.schema import require_columns

_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Grouping:
    """Keys, what to compute for each, and on how many reducers (None: as the data needs).

    Map tasks `combine` their rows into runs, `scatter` deals the runs out by key, and each reducer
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
        self._check(source)
        if self.measures is None:
            return source
        source = pa.schema(map(source.field, self.columns or ()))
        return self._finish(self._reducer.chunk(self._rows(empty(source))), source).schema

    def combine(self, tables: Iterable[pa.Table]) -> Iterator[Run]:
        """Turn a map task's rows into at least one run, each of bounded size."""
        counted = self._admit(tables)
        if self.measures is None:
            for table in windows(counted):
                yield Run(table.schema, table)
            return
        for run in self._combine(counted):
            counter(COMBINE_OUTPUT_RECORDS, len(run.table))
            yield run

    def scatter(self, run: Run, count: int) -> list[Run]:
        """Deal a run out to `count` reducers. The shares are slices of one table."""
        table = run.table
        if count == 1:
            return [run]
        names = self.keys if self.measures is None else table.column_names[: len(self.keys)]
        shares = Groups(buckets([table[name] for name in names], count), count)
        table = table.take(to_arrow(shares.order()))
        bounds = [0, *np.cumsum(shares.sizes).tolist()]
        return [Run(run.source, table[start:end]) for start, end in pairwise(bounds)]

    def join(self, runs: Iterable[Run]) -> Run:
        """Make one run of several, which come in source order."""
        sources = []
        pile = Pile() if self.measures is None else Merger(self._reducer.merge)
        for run in runs:
            if run.source not in sources:
                sources.append(run.source)
                unify(sources)
            pile.add(run.table)
        return Run(unify(sources), pile.take())

    def reduce(self, runs: Iterable[Run]) -> Iterator[pa.Table]:
        """Turn a reducer's runs, in source order, into at least one table, sorted by key."""
        run = self.join(runs)
        source, table = run.source, run.table.combine_chunks()
        del run
        if self.measures is None:
            yield from self._whole_groups(table, source)
            return
        if not self.keys and not len(table):
            table = self._reducer.nothing(self._rows(empty(source)))
        counter(REDUCE_INPUT_GROUPS, len(table))
        order = key_order(table.columns[: len(self.keys)], len(table))
        step = _batch_rows(table)
        for start in range(0, max(len(table), 1), step):
            yield self._finish(table.take(order[start : start + step]), source)

    @property
    def _reducer(self) -> Reducer:
        return Reducer(len(self.keys), self.measures or ())

    def _check(self, source: pa.Schema) -> None:
        require_columns(self.columns or self.keys, source.names)
        for key in self.keys:
            try:
                comparable(pa.nulls(0, source.field(key).type))
            except pa.ArrowTypeError:
                raise UsageError(
                    f'Cannot group by "{key}", which is {source.field(key).type}. '
                    "Make columns of its parts first, with with_columns."
                ) from None

    def _admit(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Check and count the rows, and drop the columns that are not needed."""
        checked = None
        for table in tables:
            if checked is None or table.schema != checked:
                self._check(checked := table.schema)
            counter(MAP_OUTPUT_RECORDS, len(table))
            yield table if self.measures is None else table.select(self.columns)

    def _rows(self, table: pa.Table) -> pa.Table:
        """Lay rows out as the reducer takes them."""
        names = [*self.keys, *self._reducer.columns] or table.column_names[:1]
        columns = [table[name].cast(plain_type(table[name].type)) for name in names]
        return pa.Table.from_arrays(columns, [str(number) for number in range(len(names))])

    def _combine(self, tables: Iterable[pa.Table]) -> Iterator[Run]:
        reducer = self._reducer
        short, other = (Combiner(reducer.chunk, Merger(reducer.merge)) for _ in range(2))
        source = pa.schema([])

        def run(packed: pa.Table | None, states: pa.Table | None) -> Iterator[Run]:
            # No key is in both, so together they still hold each key once.
            pieces = [] if states is None else [states]
            if packed is not None:
                pieces.append(short_keys.unpack(packed, plain_type(source.field(0).type)))
            if pieces:
                yield Run(source, concat(pieces))

        for table in tables:
            if table.schema != source:
                source = unify([source, table.schema])
            rows, packed = self._rows(table), None
            if len(self.keys) == 1 and is_bytes(rows.field(0).type):
                numbered, rows = short_keys.separate(rows)
                packed = short.add(numbered)
            yield from run(packed, other.add(rows))
        yield from run(short.take(), other.take())

    def _finish(self, states: pa.Table, source: pa.Schema) -> pa.Table:
        fields = [
            source.field(key).with_type(plain_type(source.field(key).type)) for key in self.keys
        ]
        keys = [whole(states.column(i)).cast(field.type) for i, field in enumerate(fields)]
        results = self._reducer.finish(states, source)
        fields += [
            pa.field(m.name, r.type) for m, r in zip(self.measures or (), results, strict=True)
        ]
        return pa.Table.from_arrays(keys + results, schema=pa.schema(fields))

    def _whole_groups(self, table: pa.Table, source: pa.Schema) -> Iterator[pa.Table]:
        order = key_order([table[key] for key in self.keys], len(table))
        keys = table.select(self.keys or [0]).take(order)
        starts = group_starts(keys, self.keys)
        counter(REDUCE_INPUT_GROUPS, len(starts))
        _, firsts = np.unique(starts // _batch_rows(table), return_index=True)
        for start, end in pairwise([0, *starts[firsts[1:]].tolist(), len(table)]):
            yield table.take(order[start:end]).cast(source)


def _batch_rows(table: pa.Table) -> int:
    return max(1, _BATCH_BYTES * len(table) // max(int(table.nbytes), 1))


def _measure(name: str, spec: tuple[str, str | Aggregation]) -> Measure:
    match spec:
        case [str(column), Aggregation() as aggregation]:
            return Measure(name, column, aggregation)
        case [str(column), str(function)]:
            if function not in BUILT_IN:
                raise UsageError(unknown("aggregation", function, BUILT_IN))
            return Measure(name, column, BUILT_IN[function])
    raise UsageError(
        f'{name}= takes a column and an aggregation, as in {name}=("qty", "sum"), not {spec!r}. '
        "For a function of your own, use etl.Aggregation or map_groups."
    )
