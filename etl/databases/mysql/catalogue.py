"""Columns, indexes and sizes in MySQL and MariaDB."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.model import Column, Index, Relation, Select, Size
from etl.databases.mysql import charsets, expansion, pymysql_internals
from etl.databases.mysql.syntax import AS_DOUBLE
from etl.databases.sql_text import is_ordered
from etl.databases.transport import error_code, is_refused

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
_NULL, _YEAR, _BIT, _VECTOR, _JSON, _GEOMETRY = 6, 13, 16, 242, 245, 255
_NOT_NULL, _UNSIGNED, _ENUM, _SET = 1, 32, 256, 2048

# Each gives a literal, or NULL for a value that would not compare as it sorts.
_NUMBER = "CAST({0} + 0 AS CHAR)"
_MOMENT = "CASE WHEN YEAR({0}) AND DAY({0}) AND LAST_DAY({0}) >= DATE({0}) THEN QUOTE({0}) END"
_BYTES = "CASE WHEN LENGTH({0}) < 256 THEN CONCAT('X''', HEX({0}), '''') END"
# Text is written out only if it is ASCII without a quote, a backslash or a "?", which is also what
# the server gives for a character that it cannot convert.
_TEXT = (
    "CASE WHEN CHAR_LENGTH({0}) > 255 THEN NULL"
    " WHEN HEX(CONVERT({0} USING utf8mb4)) REGEXP '^(2[0-689A-F]|3[^F]|[46].|5[^C]|7[^F])*$'"
    " THEN QUOTE(CONVERT({0} USING utf8mb4))"
    " ELSE CONCAT('_', CHARSET({0}), ' X''', HEX({0}), '''') END"
)

_SCHEMA = "table_schema = COALESCE(%s, DATABASE())"
TABLE = f"{_SCHEMA} AND table_name = %s"
_DENIED = (1142, 1143)
MIXED_COLLATIONS = (1267, 1270, 1271)


class MySqlCatalogue(Catalogue):
    def schemas(self) -> list[str]:
        return list(self.run("SHOW SCHEMAS").scalars())

    def tables(self, schema: str | None) -> list[str]:
        sql = f"SELECT table_name FROM information_schema.tables WHERE {_SCHEMA}"
        return list(self.run(sql, (schema,)).scalars())

    def distinct_tables(self, schema: str | None) -> dict[str, str | None]:
        sql = f"SELECT table_name, table_type FROM information_schema.tables WHERE {_SCHEMA}"
        return {name: None for name, kind in self.run(sql, (schema,)) if "VIEW" not in kind}

    def describe_table(self, schema: str | None, name: str) -> Relation:
        place = schema, name
        relation = self._readable(Relation(self.sql.qualify(*place), (), name=place))
        kinds = f"SELECT table_type, engine FROM information_schema.tables WHERE {TABLE}"
        kind, engine = self.run(kinds, place).all()[0]
        if "VIEW" in kind:
            views = f"SELECT view_definition FROM information_schema.views WHERE {TABLE}"
            text = self.run(views, place).scalar()
            relation = replace(relation, definition=text or "a view")
            return relation if text else expansion.hidden(relation)
        indexes = self.indexes(schema, name)
        return replace(relation, indexes=indexes, outside_snapshot=engine != "InnoDB")

    def indexes(self, schema: str | None, name: str) -> tuple[Index, ...]:
        """List a table's indexes, with no name for a column that one covers only in part."""
        parts = self.run(
            "SELECT index_name, non_unique, column_name, sub_part IS NULL AND index_type = 'BTREE' "
            f"FROM information_schema.statistics WHERE {TABLE} "
            "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
            (schema, name),
        )
        indexes: list[Index] = []
        for (index, repeats), group in itertools.groupby(parts, key=lambda part: part[:2]):
            names = [column if usable else "" for _, _, column, usable in group]
            indexes.append(Index(tuple(names), not int(repeats), index == "PRIMARY"))
        return tuple(indexes)

    def _readable(self, relation: Relation) -> Relation:
        """Add the columns that this user may read, including those that `SELECT *` leaves out."""
        listed = self.run(
            "SELECT column_name, LOCATE('select', privileges), LOCATE('INVISIBLE', extra) "
            f"FROM information_schema.columns WHERE {TABLE} ORDER BY ordinal_position",
            relation.name,
        ).all()
        granted = {name: bool(int(invisible)) for name, may, invisible in listed if int(may)}
        try:
            found = self.header(relation.sql)
        except Exception as error:
            if error_code(error) not in _DENIED or not granted:
                raise
            note = "This user may read only some of the table's columns."
            found, relation = (), replace(relation, notes=(note,))
        if others := [name for name, invisible in granted.items() if invisible or not found]:
            more = self.header(relation.sql, ", ".join(map(self.sql.quote, others)))
            pairs = zip(more, others, strict=True)
            found += tuple(replace(column, hidden=granted[name]) for column, name in pairs)
        return replace(relation, columns=found)

    def describe_query(self, query: str) -> Relation:
        # The server drops a subquery's ORDER BY unless a LIMIT follows it.
        unlimited = is_ordered(query) and not re.search(r"(?i)\b(limit|fetch)\s[^()]*$", query)
        sql = self.sql.subquery(f"{query}\nLIMIT {2**64 - 1}" if unlimited else query)
        return Relation(sql, self.header(sql), definition=query)

    def header(self, source: str, selected: str = "*") -> tuple[Column, ...]:
        cursor: Any = self.connection.connection.cursor()
        cursor.execute(f"SELECT {selected} FROM {source} LIMIT 0")
        description, flags = cursor.description, _flags(cursor)
        cursor.fetchall()
        # Not every driver tells text from bytes, but the server does, even for NULL.
        asked = ", ".join(f"CHARSET(t.{self.sql.quote(each[0])})" for each in description)
        nothing = f"(SELECT 1) one LEFT JOIN (SELECT {selected} FROM {source} LIMIT 0) t ON TRUE"
        found = self.run(f"SELECT {asked} FROM {nothing}").one()
        described = tuple(map(_column, description, flags, found))
        texts = [column.name for column in described if column.bound == _TEXT]
        unordered = self._without_collation(source, texts)
        return tuple(
            replace(column, bound=None, comparable=False) if column.name in unordered else column
            for column in described
        )

    def _without_collation(self, source: str, names: Sequence[str]) -> list[str]:
        """Find the columns that mix two collations, which the server refuses to compare."""
        if not names:
            return []
        tests = " OR ".join(f"{self.sql.quote(name)} < 'a'" for name in names)
        comparing = f"SELECT 1 FROM {source} WHERE {tests} LIMIT 0"
        if not is_refused(self.connection, comparing, *MIXED_COLLATIONS):
            return []
        if len(names) == 1:
            return list(names)
        return [name for name in names if self._without_collation(source, [name])]

    def examine(self, relation: Relation, where: Sequence[str]) -> Relation:
        return expansion.examine(self.connection, relation, where)

    def refine(self, rows: Select, columns: Sequence[Column]) -> Sequence[Column]:
        rule = dict(self.sql.address.followed).get("zero_dates")
        return [_without_zero_dates(column, rule) for column in columns] if rule else columns

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        if column.charset and pa.types.is_binary(wanted):
            stored = "CAST({0} AS BINARY)"
            return replace(column, type=wanted, fetch=stored, charset="", comparable=False)
        return super().retype(column, wanted)

    def size(self, relation: Relation) -> Size:
        sql = f"SELECT table_rows, data_length FROM information_schema.tables WHERE {TABLE}"
        found = self.run(sql, relation.name).first() or ()
        return Size(*(int(number or 0) for number in found))


def _without_zero_dates(column: Column, rule: str) -> Column:
    """Read 0000-00-00 as NULL, or if the rule is "round", as the first day of the year 1."""
    timed = pa.types.is_timestamp(column.type)
    if not (timed or pa.types.is_date(column.type)):
        return column
    earliest = "'0001-01-01 00:00:00'" if timed else "'0001-01-01'"
    instead = earliest if rule == "round" else "NULL"
    text = f"CAST({column.fetch} AS CHAR)"
    # The server would compare the stored value, so no filter is pushed down.
    fetch = f"IF(LEFT({text}, 10) = '0000-00-00', {instead}, {text})"
    return replace(column, fetch=fetch, comparable=False)


def _flags(cursor: Any) -> Sequence[int]:
    if hasattr(cursor, "description_flags"):
        return list(cursor.description_flags)
    if len(cursor.description[0]) > 7:
        return [each[7] for each in cursor.description]
    return pymysql_internals.field_flags(cursor)


def _column(description: Sequence[Any], flags: int, charset: str) -> Column:
    name, kind, _, _, length, scale, *_ = description
    column = Column(name, pa.string(), nullable=not flags & _NOT_NULL)
    if kind in _INTEGER_BITS:
        type_ = pa.type_for_alias(f"{'u' if flags & _UNSIGNED else ''}int{_INTEGER_BITS[kind]}")
        return replace(column, type=type_, bound=_NUMBER, comparable=True)
    if kind in _FLOATS:
        bound = "CONCAT({0} + 0e0, IF(LOCATE('e', {0} + 0e0), '', 'e0'))"
        return replace(column, type=_FLOATS[kind], fetch=AS_DOUBLE, bound=bound)
    if kind in _DECIMALS:
        # The length counts a point and a sign.
        digits = length and length - bool(scale) - (not flags & _UNSIGNED)
        type_ = reflection.decimal(digits, scale)
        return replace(column, type=type_, bound=_NUMBER, comparable=pa.types.is_decimal(type_))
    if kind in _TEMPORAL:
        bound = "QUOTE({0})" if pa.types.is_duration(_TEMPORAL[kind]) else _MOMENT
        return replace(column, type=_TEMPORAL[kind], bound=bound, comparable=True)
    if kind == _YEAR:
        return replace(column, type=pa.int16(), bound=_NUMBER)
    if kind == _BIT:
        type_ = pa.bool_() if length == 1 else pa.uint64()
        return replace(column, type=type_, fetch="CAST({0} AS UNSIGNED)")
    if kind == _VECTOR:  # Most functions refuse a vector, and a row's token is made with some.
        return replace(column, type=pa.binary(), fetch="CAST({0} AS BINARY)")
    if kind == _GEOMETRY:
        return replace(column, type=pa.binary())
    if kind in (_JSON, _NULL):
        return column
    column = replace(column, charset=charset if charsets.is_lossy(charset) else "")
    if flags & _ENUM:
        # An enum sorts by its number, and compares by it only with another number.
        return replace(column, bound="CAST(CAST({0} AS UNSIGNED) AS CHAR)")
    if flags & _SET:
        return column
    if charset == "binary":
        return replace(column, type=pa.binary(), bound=_BYTES)
    return replace(column, bound=_TEXT, comparable=True)
