"""Steps that call a user's function. What they give is known only once they run."""

import itertools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.schema import conform, widen
from etl.steps.frames import from_frame, to_frame
from etl.steps.strays import refuse_strays

_ROWS_AT_ONCE = 16_384  # Python objects take far more room than Arrow's


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionStep(ABC):
    """A step whose output has the given `schema`, or else the one that all its batches fit.

    `types` fixes some columns and leaves the rest to be inferred.
    """

    method: ClassVar[str]
    advice: ClassVar[str] = "Return one type for each column, or pass schema= to {step}."

    schema: pa.Schema | None = None
    types: pa.Schema = field(default_factory=lambda: pa.schema([]))
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def describe(self) -> str:
        return self.method

    @abstractmethod
    def outputs(self, table: pa.Table) -> Iterable[pa.Table]:
        """Yield what one batch becomes."""

    def explain(self, error: Exception) -> EtlError:
        """Say which step's output did not fit, and what to do."""
        return UsageError(f"{error} {self.advice.format(step=self.describe())}")


@dataclass(frozen=True, eq=False)
class Unify(FunctionStep):
    """Bring batches from several origins to one schema."""

    method = "concat"
    advice = "Cast it to one type first, with with_columns."

    def outputs(self, table: pa.Table) -> Iterable[pa.Table]:
        return [table]


@dataclass(frozen=True, eq=False)
class UserStep(FunctionStep):
    """A step made of a user's function."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise UsageError(f"{self.method} takes a function, not {type(self.function).__name__}.")

    def describe(self) -> str:
        return f"{self.method}({getattr(self.function, '__name__', type(self.function).__name__)})"

    def _as_table(self, result: Any) -> pa.Table:
        if isinstance(result, pa.Table):
            return result
        try:
            if hasattr(result, "iloc") and hasattr(result, "columns"):
                return from_frame(result)
            if isinstance(result, Mapping):
                return pa.table({name: self._array(name, result[name]) for name in result})
            if hasattr(result, "__arrow_c_stream__") and not hasattr(result, "to_frame"):
                return pa.table(result)
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise self.explain(error) from None
        raise UsageError(
            f"{self.describe()} returned {type(result).__name__}. Return an Arrow table, "
            "a pandas DataFrame or a dict of columns."
        )

    def _array(self, name: str, values: Any) -> pa.Array | pa.ChunkedArray:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values
        if isinstance(values, Iterator):
            values = list(values)
        given = self.schema or self.types
        type_ = given.field(name).type if name in given.names else None
        try:
            try:
                array = pa.array(values)
            except (pa.ArrowException, OverflowError):
                # Told of an integer type, Arrow would cut the fraction off a float.
                if type_ is None or (pa.types.is_integer(type_) and float in map(type, values)):
                    raise
                return pa.array(values, type_)  # such as a uint64 or a map, which is not inferred
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(f'Column "{name}": {error}.') from None
        if array.type != type_:
            refuse_strays(name, values, array.type)
        if pa.types.is_temporal(array.type) and isinstance(values, list | tuple):
            return _exact_times(name, values, array)
        if pa.types.is_decimal128(array.type):  # leave room, or each longer number widens it again
            digits = max(array.type.precision, min(38, array.type.scale + 20))
            return array.cast(pa.decimal128(digits, array.type.scale))
        return array

    def _gathered(self, tables: list[pa.Table]) -> pa.Table:
        """Join small tables into one batch."""
        try:
            schema = tables[0].schema
            for table in tables:
                if not table.schema.equals(schema):
                    schema = widen(schema, table.schema)
            return pa.concat_tables(conform(table, schema) for table in tables).combine_chunks()
        except EtlError as error:
            raise self.explain(error) from None


class MapBatches(UserStep):
    method = "map_batches"

    def outputs(self, table: pa.Table) -> Iterator[pa.Table]:
        result = self.function(table)
        for each in result if isinstance(result, Iterator) else [result]:
            yield self._as_table(each)


class MapPandas(UserStep):
    method = "map_pandas"

    def outputs(self, table: pa.Table) -> Iterator[pa.Table]:
        yield self._as_table(self.function(to_frame(table)))


class FlatMap(UserStep):
    method = "flat_map"

    def outputs(self, table: pa.Table) -> Iterator[pa.Table]:
        batches = table.to_batches(_ROWS_AT_ONCE)
        rows = itertools.chain.from_iterable(
            self._rows(self.function(row)) for batch in batches for row in batch.to_pylist()
        )
        # Copied at once, since a mapper may change a dict and yield it again.
        copies = (row.copy() if type(row) is dict else self._as_dict(row) for row in rows)
        while some := list(itertools.islice(copies, _ROWS_AT_ONCE)):
            names = dict.fromkeys(itertools.chain.from_iterable(some))
            yield self._as_table({name: [row.get(name) for row in some] for name in names})

    def _as_dict(self, row: Any) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise UsageError(
                f"{self.describe()} gave a {type(row).__name__}. "
                'Yield a dict for each row, such as {"word": word}.'
            )
        return dict(row)

    @staticmethod
    def _rows(result: Any) -> Iterable[Any]:
        if result is None:
            return ()
        return result if isinstance(result, Iterable) and not hasattr(result, "keys") else [result]


@dataclass(frozen=True, eq=False)
class MapGroups(UserStep):
    """Call the function on each group of a batch that holds whole groups, sorted by key."""

    method = "map_groups"

    find_groups: Callable[[pa.Table], Any]

    def outputs(self, table: pa.Table) -> Iterator[pa.Table]:
        starts = self.find_groups(table).tolist()
        results: list[pa.Table] = []
        rows = 0
        for start, stop in itertools.pairwise([*starts, table.num_rows]):
            result = self.function(table.slice(start, stop - start))
            if result is None:
                continue
            results.append(self._as_table(_as_columns(result)))
            rows += results[-1].num_rows + 16  # each small table has a cost of its own
            if rows >= _ROWS_AT_ONCE:
                yield self._gathered(results)
                results, rows = [], 0
        if results:
            yield self._gathered(results)


def _exact_times(name: str, values: Sequence[Any], array: pa.Array) -> pa.Array:
    """Arrow types Python's times by the first of them, and cuts the others to fit."""
    if pa.types.is_date(array.type):
        if any(issubclass(kind, datetime) for kind in set(map(type, values))):
            raise ValueError(f'Column "{name}" is a date in some rows and a datetime in others.')
    elif pa.types.is_timestamp(array.type):
        if len({each.tzinfo is None for each in values if isinstance(each, datetime)}) > 1:
            raise ValueError(f'Column "{name}" has a time zone in some rows and none in others.')
        if _has_nanoseconds(values, "nanosecond"):
            return pa.array(values, pa.timestamp("ns", array.type.tz))
    elif pa.types.is_duration(array.type) and _has_nanoseconds(values, "nanoseconds"):
        return pa.array(values, pa.duration("ns"))
    return array


def _has_nanoseconds(values: Sequence[Any], attribute: str) -> bool:
    """Only pandas' subclasses can, and rows hold those where a column is in nanoseconds."""
    possible = any(hasattr(kind, attribute) for kind in set(map(type, values)))
    return possible and any(getattr(each, attribute, 0) for each in values)


def _as_columns(result: Any) -> Any:
    """Read a dict of single values as one row."""
    if isinstance(result, Mapping) and not any(map(_is_column, result.values())):
        return {name: [value] for name, value in result.items()}
    return result


def _is_column(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | pa.Scalar)
