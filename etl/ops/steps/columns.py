"""Steps that choose columns, rename them, or give them other types.

Once a query is pushed down, a source may leave out a column that nothing after these steps needs.
They have been checked against the whole schema by then, and are made `lenient`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError, MissingColumnError, UsageError
from etl.ops.steps.step import Demand, TypedStep
from etl.values.schema import conform, require_columns


@dataclass(frozen=True, eq=False)
class Select(TypedStep):
    """Keep these columns, in this order."""

    names: tuple[str, ...]
    lenient: bool = False

    def describe(self) -> str:
        return f"select({', '.join(self.names)})"

    def apply(self, table: pa.Table) -> pa.Table:
        if self.lenient:
            present = set(table.column_names)
            return table.select([name for name in self.names if name in present])
        try:
            require_columns(self.names, table.column_names)
        except MissingColumnError as error:
            name = next(name for name in self.names if name not in table.column_names)
            if not re.search(r"(?i)[-+*/%(<>=|:'\[]| as |^case ", name):
                raise
            raise MissingColumnError(
                f'{error} To compute a column, give it a name: select(name="expression").'
            ) from None
        return table.select(self.names)

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        wanted = demand.columns or frozenset([n for n in self.names if n in schema.names][:1])
        return replace(self, lenient=True), Demand(wanted, conditions=demand.conditions)


@dataclass(frozen=True, eq=False)
class Drop(TypedStep):
    """Keep all columns but these."""

    names: tuple[str, ...]
    lenient: bool = False

    def describe(self) -> str:
        return f"drop({', '.join(self.names)})"

    def apply(self, table: pa.Table) -> pa.Table:
        kept = [name for name in table.column_names if name not in self.names]
        if not self.lenient:
            require_columns(self.names, table.column_names)
            if not kept:
                raise UsageError(f"{self.describe()} would leave no column.")
        return table.select(kept)

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        kept = [name for name in schema.names if name not in self.names]
        return replace(self, lenient=True), demand if demand.columns else demand.plus(kept[:1])

    def origin(self, name: str) -> str | None:
        return None if name in self.names else name


@dataclass(frozen=True, eq=False)
class Rename(TypedStep):
    """Give columns new names, all at once, so that two may swap."""

    names: Mapping[str, str]
    lenient: bool = False

    def describe(self) -> str:
        return f"rename({', '.join(f'{old} to {new}' for old, new in self.names.items())})"

    def apply(self, table: pa.Table) -> pa.Table:
        if not self.lenient:
            require_columns(self.names, table.column_names)
        names = [self.names.get(name, name) for name in table.column_names]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise UsageError(
                f'After {self.describe()} there would be two columns named "{twice}". '
                "Drop or rename the other one."
            )
        fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
        return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        return replace(self, lenient=True), demand.traced(self.origin)

    def origin(self, name: str) -> str | None:
        old = next((old for old, new in self.names.items() if new == name), None)
        return name if old is None and name not in self.names else old


@dataclass(frozen=True, eq=False)
class Cast(TypedStep):
    """Give columns other types, in which each value is unchanged."""

    types: pa.Schema

    def describe(self) -> str:
        return f"cast({', '.join(f'{field.name} to {field.type}' for field in self.types)})"

    def apply(self, table: pa.Table) -> pa.Table:
        require_columns(self.types.names, table.column_names)
        fields = {field.name: field for field in [*table.schema, *self.types]}
        try:
            return conform(table, pa.schema(fields.values()))
        except EtlError as error:
            raise ColumnTypeError(
                f"Cannot {self.describe()}. {error} To round or cut values, compute the column "
                'with with_columns, as in "round(price, 2)" or "placed::date".'
            ) from None

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        return self, demand.traced(self.origin).plus(self.types.names)

    def origin(self, name: str) -> str | None:
        return None if name in self.types.names else name

    def inputs_of(self, name: str, schema: pa.Schema) -> set[str] | None:
        return {name}
