"""Any other database with a JDBC driver: standard SQL, and the driver's own catalogue."""

import datetime
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.dialect import standard_sql
from etl.databases.jdbc import catalogue, dbapi
from etl.databases.jdbc.dialect import Jdbc, raw
from etl.databases.jdbc.kinds import Nanoseconds
from etl.databases.model import Column, Relation, Select

_READ_UNCOMMITTED, _READ_COMMITTED = 1, 2


@dataclass(frozen=True)
class _Manner:
    """Where a database departs from the standard."""

    limit: str = "FETCH"
    quote: str = '"'
    text_prefix: str = ""
    tie_break: str | None = None
    """Sorts texts that compare as equal, such as "a" and "a "."""


_MICROSOFT = _Manner("TOP", text_prefix="N", tie_break="CAST({0} AS VARBINARY(MAX))")
_MANNERS = {
    **dict.fromkeys(("db2", "derby", "as400", "hsqldb"), _Manner(tie_break="LENGTH({0})")),
    **dict.fromkeys(("sqlserver", "jtds"), _MICROSOFT),
    **dict.fromkeys(("redshift", "vertica", "clickhouse", "netezza", "sap"), _Manner("LIMIT")),
    **dict.fromkeys(("hive2", "impala", "spark", "databricks"), _Manner("LIMIT", "`")),
}


class Standard(Jdbc):
    """A database that has no dialect of its own here."""

    several_distincts = False

    @property
    def _manner(self) -> _Manner:
        return _MANNERS.get(self.address.scheme, _Manner())

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        link = raw(connection).java
        with suppress(dbapi.Error), raw(connection).errors():  # Not every driver can.
            link.setReadOnly(True)
        with suppress(dbapi.Error), raw(connection).errors():
            if link.getTransactionIsolation() == _READ_UNCOMMITTED:
                link.setTransactionIsolation(_READ_COMMITTED)

    def schemas(self, connection: sa.Connection) -> list[str]:
        return catalogue.schemas(raw(connection))

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return list(catalogue.tables(raw(connection), schema))

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        sql = self.qualify(schema, name)
        if "TABLE" not in catalogue.tables(raw(connection), schema)[name]:
            # JDBC has no call for a view's text.
            return Relation(sql, self._columns(connection, sql, False), definition="a view")
        columns = self._columns(connection, sql, True)
        names = {column.name for column in columns}
        indexes = catalogue.indexes(raw(connection), schema, name)
        return Relation(sql, columns, tuple(i for i in indexes if names.issuperset(i.columns)))

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        sql = self.subquery(query)
        return Relation(sql, self._columns(connection, sql, False), definition=query)

    def _columns(self, connection: sa.Connection, sql: str, stored: bool) -> tuple[Column, ...]:
        # Drivers overlook the NULLs of an outer join, so NOT NULL is believed only of a table.
        return tuple(
            Column(
                f.name,
                f.arrow,
                f.nullable or not stored,
                bound="{0}" if f.sortable else None,
                comparable=reflection.is_exact_number(f.arrow),
            )
            for f in self.fields(connection, sql)
        )

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        # Values arrive as text, so nanoseconds are kept if they are asked for.
        if pa.types.is_timestamp(column.type) and wanted == pa.timestamp("ns", column.type.tz):
            return replace(column, type=wanted)
        return super().retype(column, wanted)

    def quote(self, name: str) -> str:
        mark = self._manner.quote
        return mark + name.replace(mark, mark * 2) + mark

    def render(self, select: Select) -> str:
        if self._manner.limit == "LIMIT":
            return standard_sql(select)
        sql = standard_sql(replace(select, offset=0, limit=None))
        if self._manner.limit == "TOP" and select.limit is not None and not select.offset:
            return sql.replace("SELECT", f"SELECT TOP {select.limit}", 1)
        if select.offset:
            sql += f" OFFSET {select.offset} ROWS"
        return sql if select.limit is None else f"{sql} FETCH FIRST {select.limit} ROWS ONLY"

    def constant(self, value: Any) -> str | None:
        # The driver turns the escapes in braces into its database's own literals.
        match value:
            case str() if not {"\\", "\0", "\ufffd"}.intersection(value):
                return self._manner.text_prefix + "'" + value.replace("'", "''") + "'"
            case float() if math.isfinite(value):
                # Without an exponent it would be a decimal.
                return repr(value) if "e" in repr(value) else f"{value!r}e0"
            case Nanoseconds(text) if "T" in text:
                return f"{{ts '{text.replace('T', ' ')}'}}"
            case datetime.datetime(tzinfo=None):
                return f"{{ts '{value}'}}"
            case datetime.time(tzinfo=None, microsecond=0):
                return f"{{t '{value}'}}"
            case str() | datetime.datetime() | datetime.time():
                return None
            case datetime.date():
                return f"{{d '{value}'}}"
        return super().constant(value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name, tie_break = self.quote(column.name), self._manner.tie_break
        return (
            [name, tie_break.format(name)] if tie_break and column.type == pa.string() else [name]
        )
