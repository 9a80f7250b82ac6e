"""Match the columns of the rows with those of the table, and choose the types of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.databases import new_types, reflection
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Writer
from etl.errors import EtlError, SchemaMismatchError, UsageError, unknown
from etl.ops.merge import DELETED
from etl.sinks.sql.target import SqlTarget
from etl.values.schema import is_alike, require_columns, widen_type
from etl.values.wrappers import unwrap


@dataclass(frozen=True)
class Placement:
    """Where a column of the rows goes.

    Attributes
    ----------
    given, name
        What the rows call it, and what the table does. The flag for deleted rows is not `given`.
    staged_type
        Its SQL type in the staging table.
    existing
        The table's column, unless it is new.
    widens
        Whether the table's column takes the `staged_type` if a value needs that.
    staged
        The column that values are fitted to and loaded as, once there is a staging table.
    """

    given: str | None
    name: str
    staged_type: str
    existing: TargetColumn | None = None
    widens: bool = False
    staged: TargetColumn | None = None

    def in_staging(self, table: TargetTable) -> "Placement":
        column = self.existing
        is_alike = column and not (self.widens or pa.types.is_null(column.type))
        return replace(self, staged=column if is_alike else table.column(self.name))


def place(
    writer: Writer, target: SqlTarget, table: TargetTable | None, schema: pa.Schema
) -> list[Placement]:
    """Raise for what can be seen to be wrong without any row."""
    require_columns([*target.key, *target.column_types], schema.names)
    key = [schema.field(name).type for name in target.key if not table]
    placements = [
        _in_table(writer, target, table, field) or _new(writer, target, field, key)
        for field in schema
    ]
    names = [each.name for each in placements]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(
            f'Two columns of the rows would both be "{twice}" of {target}. Rename one.'
        )
    return placements + _flag(writer, target, table, names)


def names_in_table(placements: Sequence[Placement], given: Sequence[str]) -> list[str]:
    names = {each.given: each.name for each in placements}
    return [names[each] for each in given]


def _new(
    writer: Writer, target: SqlTarget, field: pa.Field, key: Sequence[pa.DataType]
) -> Placement:
    writer.check_name(field.name)
    usual = writer.sql_type(field.type, key if field.name in target.key else ())
    return Placement(field.name, field.name, target.column_types.get(field.name, usual))


def _in_table(
    writer: Writer, target: SqlTarget, table: TargetTable | None, field: pa.Field
) -> Placement | None:
    if not table:
        return None
    evolves = target.schema_change == "evolve"
    if (name := reflection.match(field.name, table.names)) is None:
        if evolves and field.name not in target.key:
            return None
        adding = "" if evolves else ', or pass schema_change="evolve" to add it'
        raise SchemaMismatchError(
            f"Cannot write to {target}. {unknown('column', field.name, table.names)} "
            f"Rename or drop it{adding}."
        )
    column = table.column(name)
    if column.generated:
        raise UsageError(
            f'Cannot write to {target}: the database computes its column "{name}". '
            f'Leave that out with .drop("{field.name}").'
        )
    if pa.types.is_null(column.type):
        return Placement(field.name, name, writer.sql_type(field.type), column)
    if (
        evolves
        and writer.widens
        and column.may_widen
        and (wider := _wider(column, unwrap(field.type)))
    ):
        return Placement(field.name, name, writer.widened(column, wider), column, widens=True)
    return Placement(field.name, name, writer.like(column), column)


def _wider(column: TargetColumn, given: pa.DataType) -> pa.DataType | None:
    """Return a type that holds the values of a column and of the rows, if it may be needed."""
    kinds = [new_types.kind_of(each) for each in (column.type, given)]
    if kinds in (["date", "timestamp"], ["float", "double"]):
        return given
    is_exact_number = all(map(reflection.is_exact_number, (column.type, given)))
    if pa.types.is_null(given) or not (is_exact_number or is_alike(column.type, given)):
        return None
    try:
        wider = widen_type(column.name, column.type, given)
    except EtlError:
        return None
    is_roomier = is_exact_number and wider != column.type
    return wider if is_roomier or any(limit.size for limit in column.limits) else None


def _flag(
    writer: Writer, target: SqlTarget, table: TargetTable | None, names: Sequence[str]
) -> list[Placement]:
    """A row that is written is not deleted, in a table that flags those which are."""
    flags = target.deletes == "flag"
    if flags and reflection.match(DELETED, names):
        raise UsageError(
            f'deletes="flag" sets the column "{DELETED}", and the new rows have one already. '
            "Rename that, or leave it out."
        )
    if not (table and (name := reflection.match(DELETED, table.names))):
        return [Placement(None, DELETED, writer.sql_type(pa.bool_()))] * flags
    column = table.column(name)
    is_flag = flags or (name not in names and column.type in (pa.bool_(), pa.int8()))
    return [Placement(None, name, writer.like(column), column)] * is_flag
