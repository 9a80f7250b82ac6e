"""Columns, indexes and sizes in MySQL and MariaDB."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.sql import reflection
from etl.sql.model import Column, Index, Relation, Size

# The protocol's type codes and flags. Result headers describe tables, views and queries alike.
_INTEGER_BITS = {1: 8, 2: 16, 9: 32, 3: 32, 8: 64}
_FLOATS = {4: pa.float32(), 5: pa.float64()}
_DECIMALS = (0, 246)
_TEMPORAL = {
    7: pa.timestamp("us", "UTC"),
    10: pa.date32(),
    11: pa.duration("us"),
    12: pa.timestamp("us"),
}
_NULL, _YEAR, _BIT, _JSON = 6, 13, 16, 245
_NOT_NULL, _UNSIGNED, _ENUM, _SET = 1, 32, 256, 2048

# Each gives a literal, or NULL for a value that would not compare as it sorts.
_NUMBER = "CAST({0} + 0 AS CHAR)"
_MOMENT = "CASE WHEN YEAR({0}) AND DAY({0}) AND LAST_DAY({0}) >= DATE({0}) THEN QUOTE({0}) END"
_BYTES = "CASE WHEN LENGTH({0}) < 256 THEN CONCAT('X''', HEX({0}), '''') END"
_TEXT = (
    "CASE WHEN CHAR_LENGTH({0}) > 255 THEN NULL"
    " WHEN HEX(CONVERT({0} USING utf8mb4)) REGEXP '^(2[0-689A-F]|[346].|5[^C]|7[^F])*$'"
    " THEN QUOTE(CONVERT({0} USING utf8mb4))"
    " ELSE CONCAT('_', CHARSET({0}), ' X''', HEX({0}), '''') END"
)

_SCHEMA = "table_schema = COALESCE(%s, DATABASE())"
_TABLE = f"{_SCHEMA} AND table_name = %s"


def tables(connection: sa.Connection, schema: str | None) -> list[str]:
    """List the tables and views of a database, or of the URL's."""
    sql = f"SELECT table_name FROM information_schema.tables WHERE {_SCHEMA}"
    return list(connection.exec_driver_sql(sql, (schema,)).scalars())


def columns(
    connection: sa.Connection, source: str, quote: Callable[[str], str]
) -> tuple[Column, ...]:
    """Describe the columns of a table, view or subquery."""
    cursor: Any = connection.connection.cursor()
    cursor.execute(f"SELECT * FROM {source} LIMIT 0")
    description, flags = cursor.description, _flags(cursor)
    cursor.fetchall()
    # Not every driver tells text from bytes, but the server does, even for NULL.
    charsets = ", ".join(f"CHARSET(t.{quote(each[0])})" for each in description)
    nothing = f"(SELECT 1) one LEFT JOIN (SELECT * FROM {source} LIMIT 0) t ON TRUE"
    found = connection.exec_driver_sql(f"SELECT {charsets} FROM {nothing}").one()
    return tuple(map(_column, description, flags, found))


def _flags(cursor: Any) -> Sequence[int]:
    if hasattr(cursor, "description_flags"):
        return list(cursor.description_flags)
    if len(cursor.description[0]) > 7:
        return [each[7] for each in cursor.description]
    return [field.flags for field in cursor._result.fields]


def _column(description: Sequence[Any], flags: int, charset: str) -> Column:
    name, code, _, _, length, scale, *_ = description
    column = Column(name, pa.string(), nullable=not flags & _NOT_NULL)
    if code in _INTEGER_BITS:
        type_ = pa.type_for_alias(f"{'u' if flags & _UNSIGNED else ''}int{_INTEGER_BITS[code]}")
        return replace(column, type=type_, bound=_NUMBER, comparable=True)
    if code in _FLOATS:
        # A FLOAT is written with six digits unless it is first made a DOUBLE.
        bound = "CONCAT({0} + 0e0, IF(LOCATE('e', {0} + 0e0), '', 'e0'))"
        return replace(column, type=_FLOATS[code], fetch="{0} * 1e0", bound=bound)
    if code in _DECIMALS:
        # The length counts a point and a sign.
        digits = length and length - bool(scale) - (not flags & _UNSIGNED)
        type_ = reflection.decimal(digits, scale)
        return replace(column, type=type_, bound=_NUMBER, comparable=pa.types.is_decimal(type_))
    if code in _TEMPORAL:
        bound = "QUOTE({0})" if pa.types.is_duration(_TEMPORAL[code]) else _MOMENT
        return replace(column, type=_TEMPORAL[code], bound=bound, comparable=True)
    if code == _YEAR:
        return replace(column, type=pa.int16(), bound=_NUMBER)
    if code == _BIT:
        type_ = pa.bool_() if length == 1 else pa.uint64()
        return replace(column, type=type_, fetch="CAST({0} AS UNSIGNED)")
    if flags & _ENUM:
        # An enum sorts by its number, and compares by it only with another number.
        return replace(column, bound="CAST(CAST({0} AS UNSIGNED) AS CHAR)")
    if flags & _SET or code in (_JSON, _NULL):
        return column
    if charset == "binary":
        return replace(column, type=pa.binary(), bound=None if code == 255 else _BYTES)
    return replace(column, bound=_TEXT, comparable=True)


def table(connection: sa.Connection, described: Relation) -> Relation:
    """Add the indexes of a table, or the text of a view."""
    run = connection.exec_driver_sql
    view = run(
        f"SELECT view_definition FROM information_schema.views WHERE {_TABLE}", described.name
    )
    if definitions := view.scalars().all():
        # The text is blank to a user without SHOW VIEW.
        return replace(described, definition=definitions[0] or "a view")
    parts = run(
        "SELECT index_name, non_unique, column_name, sub_part IS NULL AND index_type = 'BTREE' "
        f"FROM information_schema.statistics WHERE {_TABLE} "
        "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
        described.name,
    )
    visible = {column.name for column in described.columns}
    indexes: list[Index] = []
    for (index, repeats), group in itertools.groupby(parts, key=lambda part: part[:2]):
        names = [name if usable else "" for _, _, name, usable in group]
        if visible.issuperset(names):
            indexes.append(reflection.index(names, not int(repeats), index == "PRIMARY"))
    return replace(described, indexes=tuple(indexes))


def size(connection: sa.Connection, relation: Relation) -> Size:
    """Read the storage engine's estimates."""
    if relation.definition:
        return Size()
    sql = f"SELECT table_rows, data_length FROM information_schema.tables WHERE {_TABLE}"
    found = connection.exec_driver_sql(sql, relation.name).first() or ()
    return Size(*(int(number or 0) for number in found))
