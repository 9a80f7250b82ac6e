"""Names, types and indexes of any database, through SQLAlchemy's inspector and the DB-API."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.model import Column, Index, Relation

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`]+'

# A subclass comes before its base. Integers and floats take the widest type, since the width
# behind a name differs between databases.
_BY_CLASS: list[tuple[type[Any], pa.DataType]] = [
    (bool, pa.bool_()),
    (int, pa.int64()),
    (float, pa.float64()),
    (datetime.datetime, pa.timestamp("us")),
    (datetime.date, pa.date32()),
    (datetime.time, pa.time64("us")),
    (datetime.timedelta, pa.duration("us")),
    (bytes, pa.binary()),
    (bytearray, pa.binary()),
]

_BY_NAME = {
    r"BOOL(EAN)?": pa.bool_(),
    r"(TINY|SMALL|MEDIUM|BIG)?INT(EGER)?": pa.int64(),
    r"REAL|FLOAT|DOUBLE( PRECISION)?": pa.float64(),
    r"DATE": pa.date32(),
    r"TIME": pa.time64("us"),
    r"TIMESTAMP": pa.timestamp("us"),
    r"TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    r"BLOB|BYTEA|(VAR)?BINARY": pa.binary(),
}


def is_exact_number(type_: pa.DataType) -> bool:
    """Tell the types that every database compares with a literal as Arrow does."""
    return bool(pa.types.is_integer(type_) or pa.types.is_decimal(type_))


def decimal(precision: int | None, scale: int | None) -> pa.DataType:
    """Return the Arrow type that holds every such number, or text if there is none."""
    if not precision or scale is None:
        return pa.string()
    # Parquet takes neither a negative scale nor one beyond the precision.
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    if precision > 76:
        return pa.string()
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def readings(table: str) -> list[tuple[str | None, str]]:
    """List the (schema, name) pairs that a table argument may mean, the most literal first."""
    found: list[tuple[str | None, str]] = [(None, table)]
    if parts := re.fullmatch(rf"(?:({_PART})\.)?({_PART})", table):
        found.append((parts[1] and unquote(parts[1]), unquote(parts[2])))
    return list(dict.fromkeys(found))


def unquote(part: str, marks: str = '"`') -> str:
    """Take the quotes off a name that starts with one of the marks."""
    return part[1:-1].replace(part[0] * 2, part[0]) if part[0] in marks else part


def match(name: str, known: Iterable[str]) -> str | None:
    """Find a name as it is, or else the only one that differs from it in letter case."""
    alike = {each for each in known if each.casefold() == name.casefold()}
    return name if name in alike else alike.pop() if len(alike) == 1 else None


def table(connection: sa.Connection, schema: str | None, name: str, sql: str) -> Relation:
    """Describe a table or view."""
    inspector = sa.inspect(connection)
    columns = tuple(
        declared(each["name"], each["type"], each["nullable"])
        for each in inspector.get_columns(name, schema)
    )
    if name in inspector.get_view_names(schema):
        return Relation(sql, columns, definition=inspector.get_view_definition(name, schema))
    primary = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    indexes = [Index(tuple(primary), unique=True, primary=True)] if primary else []
    for each in inspector.get_indexes(name, schema):
        names = tuple(filter(None, each["column_names"]))
        partial = any(key.endswith("_where") for key in each.get("dialect_options", {}))
        if len(names) == len(each["column_names"]) and not partial:
            indexes.append(Index(names, bool(each["unique"])))
    return Relation(sql, columns, tuple(indexes))


def declared(name: str, type_: sa.types.TypeEngine[Any], nullable: bool) -> Column:
    """Describe a column of a SQLAlchemy type."""
    python = float if isinstance(type_, sa.Float) else type_.python_type
    arrow = _from_class(python, getattr(type_, "precision", None), getattr(type_, "scale", None))
    if getattr(type_, "timezone", False):
        arrow = pa.timestamp("us", "UTC") if pa.types.is_timestamp(arrow) else pa.string()
    # An enum may sort in one order and compare in another, and large objects do neither.
    text = isinstance(type_, sa.String) and not isinstance(type_, sa.Enum | sa.Text)
    column = _column(name, arrow, nullable, text or isinstance(type_, sa.Uuid | sa.Numeric))
    return replace(column, numeric=python is Decimal)


def described(description: Sequence[Sequence[Any]]) -> tuple[Column, ...]:
    """Describe the columns of a result. Drivers give a type as a Python class or by its name."""
    columns = []
    for name, code, _, _, precision, scale, *_ in description:
        if isinstance(code, type):
            arrow = _from_class(code, precision, scale)
        elif digits := re.fullmatch(r"(?:DECIMAL|NUMERIC)\((\d+), ?(\d+)\)", str(code)):
            arrow = decimal(int(digits[1]), int(digits[2]))
        else:
            named = (t for pattern, t in _BY_NAME.items() if re.fullmatch(pattern, str(code)))
            arrow = next(named, pa.string())
        columns.append(_column(name, arrow, True, str(code) in ("VARCHAR", "UUID")))
    return tuple(columns)


def _from_class(python: type[Any], precision: int | None, scale: int | None) -> pa.DataType:
    if python is Decimal:
        return decimal(precision, scale)
    return next((arrow for base, arrow in _BY_CLASS if issubclass(python, base)), pa.string())


def _column(name: str, arrow: pa.DataType, nullable: bool, sortable: bool) -> Column:
    sortable = sortable or arrow not in (pa.string(), pa.binary(), pa.bool_(), pa.duration("us"))
    return Column(name, arrow, nullable, bound="{0}" if sortable else None)
