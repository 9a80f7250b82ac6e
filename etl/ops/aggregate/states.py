"""Apply a set of aggregations to tables whose first columns are the keys."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError, UsageError
from etl.kernels import kernel
from etl.ops.aggregate.aggregation import Aggregation, States
from etl.ops.aggregate.builtin import BUILT_IN, SIZE
from etl.ops.aggregate.combiner import Counted, Pile, is_large, keep_freed_memory, windows
from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.keys import FEW_ROWS, comparable, factorize, group_starts
from etl.ops.aggregate.numbering import Numbering
from etl.values.arrays import Vector, is_bytes, to_arrow, whole
from etl.values.casting import cast
from etl.values.misfits import MisfitError
from etl.values.taking import take_rows

_WINDOWS_UNCOMBINED = 8  # Then the keys are tried again, since they may have begun to repeat.
_MOST_COUNTED = 2**31  # rows, so that one more batch cannot take a count past 32 bits


@dataclass(frozen=True)
class Measure:
    """One output column: an aggregation of an input column."""

    name: str
    column: str
    aggregation: Aggregation

    def __str__(self) -> str:
        return f"{self.name}={self.aggregation.name}({self.column})"

    @contextmanager
    def explained(self, kind: pa.DataType | None = None) -> Iterator[None]:
        """Say which aggregation failed. A user's own keeps its error and its traceback."""
        try:
            yield
        except Exception as error:
            if self.aggregation not in BUILT_IN.values():
                error.add_note(f"In the aggregation {self}.")
            elif isinstance(error, OverflowError):
                raise EtlError(
                    f"Cannot compute {self}: {error}. Cast the column first, with with_columns, "
                    "to a decimal with more digits or to float64."
                ) from None
            elif kind and isinstance(error, pa.ArrowTypeError | pa.ArrowNotImplementedError):
                raise ColumnTypeError(
                    f'Cannot compute {self}: "{self.column}" is {kind}, which '
                    f"{self.aggregation.name} does not take. Cast it first, with with_columns."
                ) from None
            raise


@dataclass(frozen=True)
class Reducer:
    """The three phases of all of a grouping's aggregations.

    A table of rows holds the keys, then the input `columns`. A table of states holds the keys,
    then a column "i.j" for state j of measure i.
    """

    key_count: int
    measures: tuple[Measure, ...]

    @property
    def columns(self) -> list[str]:
        """The columns whose values are needed."""
        return list(dict.fromkeys(m.column for m in self.measures if m.aggregation != SIZE))

    def chunk(self, rows: pa.Table) -> pa.Table:
        """Reduce rows to states."""
        groups, keys = self._group(rows)
        return self._chunk(groups, keys, rows)

    def combine(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Reduce a stream of rows to tables of states, as few as memory allows."""
        keep_freed_memory()
        stream = iter(tables)
        for first in stream:
            rows, kind = Counted(chain([first], stream)), first.field(0).type
            if self.key_count != 1 or not is_bytes(kind) or len(first) <= FEW_ROWS:
                states = self._fill(rows)
            elif self.columns:
                states = self._fill_by_number(rows, Numbering(kind))
            else:
                states = self._count(rows, Numbering(kind))
            is_in_vain = rows.seldom_repeat(len(states))
            yield states
            del states
            if is_in_vain:
                yield from map(self._uncombined, islice(windows(stream), _WINDOWS_UNCOMBINED))

    def _fill(self, rows: Counted) -> pa.Table:
        """Reduce rows until they end, their states grow large, or their keys seldom repeat."""
        states = Pile(self.merge)
        for chunk in map(self.chunk, windows(rows)):
            states.add(chunk)
            if is_large(states.merged_size) or rows.seldom_repeat(_entries(chunk)):
                break
        return states.take()

    def _fill_by_number(self, rows: Counted, numbering: Numbering) -> pa.Table:
        """Like `_fill`, with numbers in the place of texts, so that each is hashed only once."""
        numbered = (_with_key(table, to_arrow(ids)) for table, ids in _numbered(rows, numbering))
        states, texts = self._fill(Counted(numbered)), numbering.values
        numbers = whole(states.column(0))
        in_order = numbers.equals(to_arrow(np.arange(len(texts))))
        return _with_key(states, texts if in_order else texts.take(numbers))

    def _count(self, rows: Counted, numbering: Numbering) -> pa.Table:
        """Like `_fill`, to count texts. Counts can be added to in place, so nothing is merged."""
        counts = np.zeros(0, np.uint32)  # Narrow counts leave more room in the cache.
        for _, numbers in _numbered(rows, numbering):
            if len(counts) < len(numbering):
                counts = np.append(counts, np.zeros(len(numbering), np.uint32))
            _add_ones(counts, numbers)
            if rows.count >= _MOST_COUNTED:
                break
        sizes = to_arrow(counts[: len(numbering)].astype(np.int64))
        return self._table([numbering.values], [sizes] * len(self.measures), len(sizes))

    def _uncombined(self, rows: pa.Table) -> pa.Table:
        """Give each row a state of its own, which takes no look at the keys."""
        keys = [comparable(key) for key in rows.columns[: self.key_count]]
        return self._chunk(Groups.starting_at(np.arange(len(rows)), len(rows)), keys, rows)

    def of_nothing(self, rows: pa.Table) -> pa.Table:
        """Reduce an empty table. Without keys there is still one group, as in SQL."""
        if self.key_count:
            return self.chunk(rows)
        return self._chunk(Groups(np.empty(0, np.int64), 1), [], rows)

    def _chunk(self, groups: Groups, keys: Sequence[pa.Array], rows: pa.Table) -> pa.Table:
        values = dict(
            zip(self.columns, map(whole, rows.columns[-len(self.columns) :]), strict=False)
        )
        states = []
        for measure in self.measures:
            column = values.get(measure.column, pa.nulls(0))
            with measure.explained(column.type):
                states.append(measure.aggregation.chunk(groups, column))
        return self._table(keys, states, groups.length)

    def merge(self, states: pa.Table) -> pa.Table:
        """Reduce states to one row for each key."""
        return self._merge(*self._group(states), states)

    def merge_sorted(self, states: pa.Table) -> pa.Table:
        """Like `merge`, for states in the order of their keys, which stay in that order."""
        names = states.column_names[: self.key_count]
        if len(starts := group_starts(states, names)) == len(states):
            return states
        keys = [whole(key) for key in take_rows(states.select(names), starts).columns]
        return self._merge(Groups.starting_at(starts, len(states)), keys, states)

    def _merge(self, groups: Groups, keys: Sequence[pa.Array], states: pa.Table) -> pa.Table:
        merged = []
        for number, measure in enumerate(self.measures):
            with measure.explained():
                merged.append(measure.aggregation.combine(groups, *_states_of(number, states)))
        return self._table(keys, merged, groups.length)

    def finish(self, states: pa.Table, source: pa.Schema) -> dict[str, pa.Array]:
        """Turn states into results."""
        results = {}
        for number, measure in enumerate(self.measures):
            how, own = measure.aggregation, _states_of(number, states)
            if not how.finish and len(own) > 1:
                raise UsageError(f"{measure} has {len(own)} states, so it needs a finish function.")
            with measure.explained():
                result = how.finish(*own) if how.finish else own[0]
                if how.result_type:
                    kind = how.result_type(source.field(measure.column).type)
                    result = _cast(_checked(measure, result, len(states)), kind)
            results[measure.name] = result = _checked(measure, result, len(states))
            if pa.types.is_null(result.type) and source.field(measure.column).type != result.type:
                raise UsageError(
                    f"The results of {measure} have no type. Give the Aggregation one, "
                    "as in result_type=lambda column_type: pa.float64()."
                )
        return results

    def _group(self, table: pa.Table) -> tuple[Groups, list[pa.Array]]:
        if not self.key_count:
            return Groups(np.zeros(len(table), np.int64), min(len(table), 1)), []
        first = table.column(0)
        if (
            self.key_count == 1
            and is_bytes(first.type)
            and len(first) > FEW_ROWS * first.num_chunks
        ):
            return _group_texts(first)
        return factorize([comparable(key) for key in table.columns[: self.key_count]])

    def _table(self, keys: Sequence[pa.Array], states: Sequence[States], length: int) -> pa.Table:
        columns = {f"key {number}": key for number, key in enumerate(keys)}
        for i, (measure, own) in enumerate(zip(self.measures, states, strict=True)):
            for j, state in enumerate(own if isinstance(own, tuple) else [own]):
                columns[f"{i}.{j}"] = _checked(measure, state, length)
        return pa.Table.from_arrays(list(columns.values()), list(columns))


def _numbered(rows: Counted, numbering: Numbering) -> Iterator[tuple[pa.Table, Vector]]:
    """Yield tables with the numbers of their keys, until those grow large or seldom repeat."""
    for table in rows:
        yield table, numbering.numbers(whole(table.column(0)))
        if is_large(numbering.nbytes // 2) or rows.seldom_repeat(len(numbering)):
            return


def _group_texts(key: pa.ChunkedArray) -> tuple[Groups, list[pa.Array]]:
    """Do as `factorize`, without first copying large chunks into one."""
    numbering, ids, row = Numbering(key.type), np.empty(len(key), np.int64), 0
    for chunk in key.chunks:
        ids[row : row + len(chunk)] = numbering.numbers(chunk)
        row += len(chunk)
    return Groups(ids, len(numbering)), [numbering.values]


def _entries(states: pa.Table) -> int:
    """Count the rows or, if they are more, the items of a state that is a list."""
    lists = (whole(each) for each in states.columns if pa.types.is_large_list(each.type))
    return max([len(states), *(len(each.values) for each in lists)])


def _with_key(table: pa.Table, key: pa.Array) -> pa.Table:
    return table.set_column(0, table.field(0).name, key)


@kernel
def _add_ones(counts: Vector, numbers: Vector) -> None:
    for number in numbers:
        counts[np.uint64(number)] += 1


def _states_of(number: int, table: pa.Table) -> list[pa.Array]:
    return [whole(table[name]) for name in table.column_names if name.startswith(f"{number}.")]


def _checked(measure: Measure, array: object, length: int) -> pa.Array:
    if not isinstance(array, pa.Array | pa.ChunkedArray) or len(array) != length:
        raise UsageError(
            f"Each function of {measure} must return Arrow arrays with one value for each group."
        )
    return whole(array)


def _cast(result: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        if pa.types.is_duration(kind) and not pa.types.is_temporal(result.type):
            return cast(result, pa.int64()).view(kind)  # Durations are added up as numbers.
        return cast(result, kind)
    except MisfitError:
        raise OverflowError(f"a result does not fit {kind}") from None
