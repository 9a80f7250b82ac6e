"""Steps that call a user's function. What they give is known only once they run."""

import itertools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError, UsageError
from etl.ops.steps.frames import from_frame, to_frame
from etl.ops.steps.from_python import to_column
from etl.ops.steps.to_python import to_python
from etl.values.batches import gathered
from etl.values.schema import conform, widen

_ROWS_AT_ONCE = 16_384  # Python objects take far more room than Arrow's
_USUAL_TYPES = (pa.int64(), pa.float64(), pa.string(), pa.bool_(), pa.date32(), pa.timestamp("us"))


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionStep(ABC):
    """A step whose output has the given `schema`, or else the one that all its batches fit.

    `types` holds the columns whose types the user gave. Only those are converted to another kind of
    value: the rest of `schema` is inferred, or comes from a sample.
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
        return ColumnTypeError(f"{error} {self.advice.format(step=self.describe())}")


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
                return from_frame(result, self.types)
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

    def _array(
        self, name: str, values: Any, before: pa.DataType | None = None
    ) -> pa.Array | pa.ChunkedArray:
        """Convert a column. Unless its type is given, it takes the type `before` if that suits."""
        given = name in self.types.names
        return to_column(name, values, self.types.field(name).type if given else before, given)

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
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
        for batch in table.to_batches(_ROWS_AT_ONCE):
            inputs = dict(zip(batch.schema.names, map(to_python, batch.columns), strict=True))
            rows = zip(*inputs.values(), strict=True) if inputs else [()] * batch.num_rows
            dicts = map(dict, map(zip, itertools.repeat(list(inputs)), rows))
            results = itertools.chain.from_iterable(map(self._rows, map(self.function, dicts)))
            # Copied at once, since a mapper may change a dict and yield it again.
            copies = (row.copy() if type(row) is dict else self._as_dict(row) for row in results)
            while some := list(itertools.islice(copies, _ROWS_AT_ONCE)):
                yield self._gather_rows(some, inputs, batch.schema)

    def _gather_rows(
        self, rows: list[dict[str, Any]], inputs: dict[str, list[Any]], schema: pa.Schema
    ) -> pa.Table:
        """Make a table, in which a column that was only passed on keeps its type."""
        columns = {}
        try:
            for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
                values = [row.get(name) for row in rows]
                before = schema.field(name).type if name in inputs else None
                if before is not None and not _passed_on(values, inputs[name], before):
                    before = None
                columns[name] = self._array(name, values, before)
        except (ValueError, TypeError) as error:
            raise self.explain(error) from None
        return self._as_table(columns)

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
        bounds = itertools.pairwise([*starts, table.num_rows])
        results = (self.function(table.slice(start, stop - start)) for start, stop in bounds)
        tables = (self._as_table(_as_columns(each)) for each in results if each is not None)
        # Each small table has a cost of its own.
        yield from gathered(tables, _ROWS_AT_ONCE, lambda each: len(each) + 16, self._joined)


def _passed_on(values: list[Any], inputs: list[Any], type_: pa.DataType) -> bool:
    """Whether a column's values are the very objects that the function was given.

    A map counts in any case, since nothing else tells it from a list of pairs.
    """
    if type_ in _USUAL_TYPES:
        return False  # These come back by themselves, so the search is spared.
    return "map<" in str(type_) or {id(None), *map(id, inputs)}.issuperset(map(id, values))


def _as_columns(result: Any) -> Any:
    """Read a dict of single values as one row."""
    if isinstance(result, Mapping) and not any(map(_is_column, result.values())):
        return {name: [value] for name, value in result.items()}
    return result


def _is_column(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | pa.Scalar)
