"""Steps made of SQL or Arrow expressions. Their schemas are known without reading a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import ColumnTypeError, EtlError, MissingColumnError, UsageError
from etl.ops.sql.clock import Timed
from etl.ops.sql.conditions import condition
from etl.ops.sql.evaluation import compute, holds
from etl.ops.sql.expression import Expression, parse
from etl.ops.steps.step import Demand, TypedStep
from etl.values.batches import BATCH_BYTES, refilled
from etl.values.casting import cast
from etl.values.expression_tree import columns_in
from etl.values.expressions import decimal_casts, project, with_exact_constants
from etl.values.misfits import MisfitError
from etl.values.schema import conform, empty_table, require_columns, viewless
from etl.values.spelling import is_text, without_views
from etl.values.wrappers import unwrap

Computed: TypeAlias = pc.Expression | Expression


@dataclass(frozen=True, eq=False)
class Filter(TypedStep, Timed):
    """Keep the rows for which the predicate is true, without the columns that go `unused`."""

    drops = True
    computes = True

    predicate: Computed
    unused: frozenset[str] = frozenset()

    def describe(self) -> str:
        return f"filter({self.predicate})"

    @property
    def reads_clock(self) -> bool:
        return is_timed(self.predicate)

    def apply(self, table: pa.Table) -> pa.Table:
        mask = self.mask(table)
        if self.unused and (kept := [n for n in table.column_names if n not in self.unused]):
            table = table.select(kept)
        if all(without_views(each) == each for each in table.schema.types):
            return table.filter(mask)
        # Arrow cannot filter views, which Polars returns.
        return conform(viewless(table).filter(mask), table.schema)

    def mask(self, table: pa.Table) -> pa.ChunkedArray:
        """Flag the rows to keep. Another row's flag is false or NULL."""
        if isinstance(self.predicate, Expression):
            simple = condition(self.predicate, table.schema)
            if simple and simple.exact:
                return project(table, simple.arrow)
            return holds(table, self.predicate)
        mask = _evaluate(table, self.predicate)
        if mask.type not in (pa.bool_(), pa.null()):
            raise ColumnTypeError(
                f"{self.describe()} gives {mask.type}, and must give true or false."
            )
        return mask.cast(pa.bool_())

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        own = [self.predicate]
        if isinstance(self.predicate, Expression):
            own = [simple.arrow] if (simple := condition(self.predicate, schema)) else []
        tested = _columns_in(self.predicate, schema)
        step = replace(self, unused=frozenset(tested - demand.columns))
        return step, replace(demand, conditions=(*own, *demand.conditions)).plus(tested)

    def at(self, moment: datetime) -> Self:
        return replace(self, predicate=_at(self.predicate, moment))

    def fingerprint(self) -> Any:
        return _fingerprint(self.predicate)


@dataclass(frozen=True, eq=False)
class WithColumns(TypedStep, Timed):
    """Add or replace columns. Every expression sees the step's input."""

    computes = True

    columns: Mapping[str, Computed]

    def describe(self) -> str:
        return f"with_columns({', '.join(f'{k}={v}' for k, v in self.columns.items())})"

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        if any(isinstance(each, Expression) for each in self.columns.values()):
            tables = refilled(tables, BATCH_BYTES)  # Each call of DuckDB costs about 2 ms.
        return super().run(tables)

    def apply(self, table: pa.Table) -> pa.Table:
        try:
            computed = self._computed(table)
        except MissingColumnError as error:
            raise self._explained(error, table.schema) from None
        for name in self.columns:
            field, column = computed[name]
            if name in table.column_names:
                table = table.set_column(table.column_names.index(name), field, column)
            else:
                table = table.append_column(field, column)
        return table

    def _computed(self, table: pa.Table) -> dict[str, tuple[pa.Field | str, pa.ChunkedArray]]:
        computed, sql = {}, {}
        for name, each in self.columns.items():
            if not isinstance(each, Expression):
                computed[name] = name, _evaluate(table, each)
            elif each.copied is not None:
                origin = each.columns(table.column_names)[each.copied]
                computed[name] = table.field(origin).with_name(name), table[origin]
            else:
                sql[name] = each
        results = compute(table, list(sql.values())) if sql else []
        return computed | {name: (name, each) for name, each in zip(sql, results, strict=True)}

    def _explained(self, error: MissingColumnError, schema: pa.Schema) -> MissingColumnError:
        """Give other advice if all that the expressions lack is each other's results."""
        try:
            for name, each in self.columns.items():
                if isinstance(each, Expression):
                    each.columns([*schema.names, *self.columns.keys() - {name}])
                else:
                    require_columns(
                        columns_in(each) or (), [*schema.names, *self.columns.keys() - {name}]
                    )
        except MissingColumnError:
            return error
        return MissingColumnError(
            f"In {self.describe()}, one new column uses another. Each sees the columns as they "
            "were before the step, so compute it in a second with_columns."
        )

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        def origin(name: str) -> str | None:
            each = self.columns.get(name)
            if isinstance(each, Expression) and each.copied is not None:
                return each.columns(schema.names)[each.copied]
            return self.origin(name)

        used = (name for each in self.columns.values() for name in _columns_in(each, schema))
        # A column that is replaced must still come, to hold its place, unless a select follows.
        replaced = demand.columns.intersection(self.columns, schema.names) if demand.unseen else ()
        return self, demand.traced(origin).plus(used).plus(replaced)

    @property
    def reads_clock(self) -> bool:
        return any(map(is_timed, self.columns.values()))

    def at(self, moment: datetime) -> Self:
        return replace(self, columns={k: _at(v, moment) for k, v in self.columns.items()})

    def fingerprint(self) -> Any:
        return [(name, _fingerprint(each)) for name, each in self.columns.items()]

    def origin(self, name: str) -> str | None:
        if name not in self.columns:
            return name
        expression = self.columns[name]
        if isinstance(expression, Expression):
            return expression.copied
        return str(expression) if expression.equals(pc.field(str(expression))) else None

    def inputs_of(self, name: str, schema: pa.Schema) -> set[str] | None:
        if name not in self.columns:
            return {name}
        expression = self.columns[name]
        if not isinstance(expression, Expression):
            return _columns_in(expression, schema)
        if expression.timed:
            return None
        try:
            return _columns_in(expression, schema)
        except MissingColumnError:  # It may be asked about any schema, to see if it is a constant.
            return None


def as_expression(value: Any) -> Computed:
    """Take a string as SQL, an Arrow expression as it is, and any other value as a constant."""
    if isinstance(value, str):
        return parse(value)
    if isinstance(value, pc.Expression):
        return value
    try:
        return pc.scalar(value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(
            f'Expected SQL such as "qty * 2", an Arrow expression or a constant, not '
            f"{type(value).__name__}. For a Python function use map_batches or map_pandas."
        ) from None


def is_timed(expression: Computed) -> bool:
    return isinstance(expression, Expression) and expression.timed


def _at(expression: Computed, moment: datetime) -> Computed:
    return expression.at(moment) if isinstance(expression, Expression) else expression


def _fingerprint(expression: Computed) -> Any:
    """The text of an Arrow expression shortens long lists of values, so its bytes count."""
    return expression.sql if isinstance(expression, Expression) else expression


def _evaluate(table: pa.Table, expression: pc.Expression) -> pa.ChunkedArray:
    exact = with_exact_constants(expression, table.schema)
    try:
        result = project(table, exact)
        _require_no_wrap(table, exact)
        return result
    except (pa.ArrowException, MisfitError) as error:
        reason = str(error).partition("\n")[0]
    require_columns(sorted(columns_in(expression) or ()), table.column_names)
    if reason.startswith("Decimal precision out of range"):
        reason += ". Cast a column to a decimal of fewer digits, or to pa.decimal256."
    kind = EtlError if _binds(exact, table.schema) else ColumnTypeError
    raise kind(f"Cannot compute {expression}: {reason}")


def _require_no_wrap(table: pa.Table, expression: pc.Expression) -> None:
    """Arrow's cast of text or a decimal to a decimal wraps around in silence, so check it."""
    for argument, type_ in decimal_casts(expression):
        for values in project(table, argument).chunks:
            own = unwrap(values.type)
            if (is_text(own) or pa.types.is_decimal(own)) and (
                not cast(values, type_).equals(values.cast(type_))
            ):
                raise MisfitError(f"Arrow cannot cast {own} to {type_} exactly. Use schema=.")


def _binds(expression: pc.Expression, schema: pa.Schema) -> bool:
    try:
        project(empty_table(schema), expression)
    except pa.ArrowException:
        return False
    return True


def _columns_in(expression: Computed, schema: pa.Schema) -> set[str]:
    """A column that is named by position needs all the others, since pruning would shift it."""
    if isinstance(expression, Expression):
        return set(expression.columns(schema.names).values())
    names = columns_in(expression)
    return set(schema.names) if names is None else names
