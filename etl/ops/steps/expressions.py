"""Steps made of Arrow expressions. Their schemas are known without reading a row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import ColumnTypeError, EtlError, UsageError
from etl.ops.steps.step import Demand, TypedStep
from etl.values.casting import cast
from etl.values.expression_tree import columns_in
from etl.values.expressions import decimal_casts, project, with_exact_constants
from etl.values.misfits import MisfitError
from etl.values.schema import conform, empty_table, require_columns, viewless
from etl.values.spelling import is_text
from etl.values.wrappers import unwrap


@dataclass(frozen=True, eq=False)
class Filter(TypedStep):
    """Keep the rows for which the predicate is true."""

    drops = True

    predicate: pc.Expression

    def describe(self) -> str:
        return f"filter({self.predicate})"

    def apply(self, table: pa.Table) -> pa.Table:
        mask = _evaluate(table, self.predicate)
        if mask.type not in (pa.bool_(), pa.null()):
            raise ColumnTypeError(
                f"{self.describe()} gives {mask.type}, and must give true or false."
            )
        mask = mask.cast(pa.bool_())
        try:
            return table.filter(mask)
        except pa.ArrowNotImplementedError:  # Arrow cannot filter views, which Polars returns.
            return conform(viewless(table).filter(mask), table.schema)

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        demand = replace(demand, conditions=(self.predicate, *demand.conditions))
        return self, demand.plus(_columns_in(self.predicate, schema))

    def fingerprint(self) -> Any:
        return self.predicate  # Its text shortens long lists of values, so its bytes count.


@dataclass(frozen=True, eq=False)
class WithColumns(TypedStep):
    """Add or replace columns. Every expression sees the step's input."""

    columns: Mapping[str, pc.Expression]

    def describe(self) -> str:
        return f"with_columns({', '.join(f'{k}={v}' for k, v in self.columns.items())})"

    def apply(self, table: pa.Table) -> pa.Table:
        computed = {name: _evaluate(table, each) for name, each in self.columns.items()}
        for name, column in computed.items():
            if name in table.column_names:
                table = table.set_column(table.column_names.index(name), name, column)
            else:
                table = table.append_column(name, column)
        return table

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        used = (name for each in self.columns.values() for name in _columns_in(each, schema))
        return self, demand.traced(self.origin).plus(used)

    def fingerprint(self) -> Any:
        return self.columns

    def origin(self, name: str) -> str | None:
        if name not in self.columns:
            return name
        expression = self.columns[name]
        return str(expression) if expression.equals(pc.field(str(expression))) else None

    def inputs_of(self, name: str, schema: pa.Schema) -> set[str] | None:
        return _columns_in(self.columns[name], schema) if name in self.columns else {name}


def as_expression(value: Any) -> pc.Expression:
    """Take an expression as it is, and any other value as a constant."""
    if isinstance(value, pc.Expression):
        return value
    try:
        return pc.scalar(value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(
            f'Expected an Arrow expression such as pc.field("qty") * 2, or a constant, not '
            f"{type(value).__name__}. For a Python function use map_batches or map_pandas."
        ) from None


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


def _columns_in(expression: pc.Expression, schema: pa.Schema) -> set[str]:
    """A column that is named by position needs all the others, since pruning would shift it."""
    names = columns_in(expression)
    return set(schema.names) if names is None else names
