"""Which values a table keeps, and which types a new one can have, as far as a dialect tells."""

from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import own_tables, reflection
from etl.databases.generic import read_back
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.vendors import Vendor
from etl.databases.generic.writer import usual_limits
from etl.databases.syntax import Syntax
from etl.databases.target_table import VIEW, Reference, TargetColumn, TargetTable

_FIRST, _SECOND = 987, 654  # They stand for the numbers of a type while a dialect writes it.
TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "bool": sa.Boolean(),
    "int16": sa.SmallInteger(),
    "int32": sa.Integer(),
    "int64": sa.BigInteger(),
    "double": sa.Double(),
    "decimal": sa.Numeric(_FIRST, _SECOND),
    "text": sa.UnicodeText(),
    "binary": sa.LargeBinary(),
    "short text": sa.Unicode(_FIRST),
    "short binary": sa.VARBINARY(_FIRST),
    "date": sa.Date(),
    "time": sa.Time(),
    "timestamp": sa.DateTime(),
    "instant": sa.DateTime(timezone=True),
}
"""By the kinds of `TypeChoice`."""


def type_choice(dialect: sa.Dialect, vendor: Vendor) -> TypeChoice:
    names = {
        kind: type_.compile(dialect).replace(str(_FIRST), "{}").replace(str(_SECOND), "{}")
        for kind, type_ in TYPES.items()
    }
    return TypeChoice({**names, **vendor.types}, vendor.most_digits, vendor.key_length)


def describe(connection: sa.Connection, sql: Syntax, schema: str | None, name: str) -> TargetTable:
    inspector = sa.inspect(connection)
    if name in inspector.get_view_names(schema):
        return TargetTable(schema, name, (), refusal=VIEW)
    columns = (_column(each, connection.dialect) for each in inspector.get_columns(name, schema))
    indexes = reflection.table(connection, schema, name, "").indexes
    return TargetTable(
        schema,
        name,
        tuple(columns),
        tuple(each.columns for each in indexes if each.unique),
        () if own_tables.is_own(name) else tuple(_references(inspector, sql, schema, name)),
    )


def _references(
    inspector: sa.Inspector, sql: Syntax, schema: str | None, name: str
) -> list[Reference]:
    """Look in every schema, since a DELETE could take the rows of any table with it."""
    default, found = inspector.default_schema_name, []
    for owner in inspector.get_schema_names():
        # Other jobs may be dropping their staging meanwhile.
        tables = [each for each in inspector.get_table_names(owner) if not own_tables.is_own(each)]
        by_table = inspector.get_multi_foreign_keys(owner, tables) if tables else {}
        for (_, table), keys in sorted(by_table.items()):
            found += [
                Reference(
                    sql.qualify(owner, table),
                    tuple(key["constrained_columns"]),
                    tuple(key["referred_columns"]),
                    is_own=(owner, table) == (schema or default, name),
                )
                for key in keys
                if (key["referred_schema"] or default, key["referred_table"])
                == (schema or default, name)
            ]
    return found


def _column(facts: Any, dialect: sa.Dialect) -> TargetColumn:
    name, type_, nullable = facts["name"], facts["type"], facts["nullable"]
    if isinstance(type_, sa.types.NullType):
        return TargetColumn(name, "of an unknown type", pa.string(), base=read_back.UNKNOWN)
    read = reflection.declared(name, type_, nullable)
    arrow = read.type
    is_fixed = isinstance(type_, sa.CHAR | sa.NCHAR | sa.BINARY)
    digits = getattr(type_, "precision", None)
    length = getattr(type_, "length", None) or 0
    base = read_back.SINGLE * isinstance(type_, sa.REAL)
    if arrow == pa.string():
        base = read_back.FLOATING if read.numeric else read_back.PADDED * is_fixed
    return TargetColumn(
        name,
        type_.compile(dialect),
        arrow,
        tuple(usual_limits(arrow, length, is_fixed, 6 if digits is None else digits)),
        nullable,
        generated="computed" in facts,
        loose=isinstance(type_, sa.String) and not isinstance(type_, sa.Enum) and not is_fixed,
        base=base,
    )
