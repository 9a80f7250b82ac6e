"""Any other database with a JDBC driver: standard SQL, and the driver's own catalogue."""

import datetime
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.database import Database
from etl.databases.flavour import Flavour
from etl.databases.jdbc import dbapi
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.catalogue import JdbcCatalogue
from etl.databases.jdbc.kinds import Nanoseconds
from etl.databases.jdbc.transport import Jdbc
from etl.databases.model import Column, Select
from etl.databases.syntax import Syntax, enclose, float_literal
from etl.databases.transport import raw

_READ_UNCOMMITTED, _READ_COMMITTED = 1, 2


@dataclass(frozen=True)
class _Quirks:
    """Where a database departs from the standard."""

    limit: str = "FETCH"
    quote: str = '"'
    text_prefix: str = ""
    tie_break: str | None = None
    """Sorts texts that compare as equal, such as "a" and "a "."""


_MICROSOFT = _Quirks("TOP", text_prefix="N", tie_break="CAST({0} AS VARBINARY(MAX))")
_QUIRKS = {
    **dict.fromkeys(("db2", "derby", "as400", "hsqldb"), _Quirks(tie_break="LENGTH({0})")),
    **dict.fromkeys(("sqlserver", "jtds"), _MICROSOFT),
    **dict.fromkeys(("redshift", "vertica", "clickhouse", "netezza", "sap"), _Quirks("LIMIT")),
    **dict.fromkeys(("hive2", "impala", "spark", "databricks"), _Quirks("LIMIT", "`")),
}
# The Maven coordinates of the usual driver for each scheme.
_MAVEN = {
    "db2": "com.ibm.db2:jcc",
    "derby": "org.apache.derby:derby, derbyclient, derbyshared and derbytools",
    "h2": "com.h2database:h2",
    "hive2": "org.apache.hive:hive-jdbc",
    "hsqldb": "org.hsqldb:hsqldb",
    "oracle": "com.oracle.database.jdbc:ojdbc11",
    "sqlserver": "com.microsoft.sqlserver:mssql-jdbc",
}


class StandardSyntax(Syntax):
    several_distincts = False

    @property
    def _quirks(self) -> _Quirks:
        return _QUIRKS.get(self.address.scheme, _Quirks())

    def quote(self, name: str) -> str:
        return enclose(name, self._quirks.quote)

    def render(self, select: Select) -> str:
        if self._quirks.limit == "LIMIT":
            return select.standard_sql()
        sql = replace(select, offset=0, limit=None).standard_sql()
        if self._quirks.limit == "TOP" and select.limit is not None and not select.offset:
            return sql.replace("SELECT", f"SELECT TOP {select.limit}", 1)
        if select.offset:
            sql += f" OFFSET {select.offset} ROWS"
        return sql if select.limit is None else f"{sql} FETCH FIRST {select.limit} ROWS ONLY"

    def constant(self, value: Any) -> str | None:
        # The driver turns the escapes in braces into its database's own literals.
        match value:
            case str() if not {"\\", "\0", "\ufffd"}.intersection(value):
                return self._quirks.text_prefix + enclose(value)
            case float() if math.isfinite(value):
                return float_literal(value)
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
        name, tie_break = self.quote(column.name), self._quirks.tie_break
        is_text = column.type == pa.string()
        return [name, tie_break.format(name)] if tie_break and is_text else [name]


class Standard(Flavour):
    """A database that has no folder of its own here."""

    syntax = StandardSyntax
    catalogue = JdbcCatalogue

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        link = raw(connection).java
        with suppress(dbapi.Error), raw(connection).errors():  # Not every driver can.
            link.setReadOnly(True)
        with suppress(dbapi.Error), raw(connection).errors():
            if link.getTransactionIsolation() == _READ_UNCOMMITTED:
                link.setTransactionIsolation(_READ_COMMITTED)


def database(address: JdbcAddress) -> Database:
    """Pair the standard flavour with the URL's driver."""
    address = replace(address, maven=_MAVEN.get(address.scheme, ""))
    return Database(Standard(address), Jdbc(address))
