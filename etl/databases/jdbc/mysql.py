"""MySQL and MariaDB through either maker's JDBC driver: the native dialect, on another wire."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa
from sqlalchemy.dialects.mysql.base import MySQLDialect

from etl.databases.jdbc import dbapi
from etl.databases.jdbc.alchemy import OverJdbc
from etl.databases.jdbc.dialect import Jdbc
from etl.databases.jdbc.kinds import SERVER_TEXT, Field
from etl.databases.model import Column, Select
from etl.databases.mysql.dialect import MySql
from etl.databases.mysql.text import as_bytes
from etl.databases.mysql.url_settings import ZeroDates

# The protocol's code for each of the drivers' type names. Any other type is text or bytes.
_CODES = {
    "TINYINT": 1,
    "SMALLINT": 2,
    "INT": 3,
    "INTEGER": 3,
    "FLOAT": 4,
    "DOUBLE": 5,
    "NULL": 6,
    "TIMESTAMP": 7,
    "BIGINT": 8,
    "MEDIUMINT": 9,
    "DATE": 10,
    "TIME": 11,
    "DATETIME": 12,
    "YEAR": 13,
    "BIT": 16,
    "VECTOR": 242,
    "JSON": 245,
    "DECIMAL": 246,
    "GEOMETRY": 255,
}
_VARCHAR, _NOT_NULL, _UNSIGNED, _SET = 253, 1, 32, 2048
_TEXT = 12  # java.sql.Types.VARCHAR
_STREAM = -(2**31)


class _Cursor(dbapi.Cursor):
    getters = SERVER_TEXT
    first_fetch = 16
    # As the native driver does, so that MySQL's default login works without TLS.
    settings: ClassVar = {"allowPublicKeyRetrieval": "true"}
    fixed: ClassVar = {
        # The drivers would read every TINYINT(1) but 0 as true, and a YEAR as a date.
        "tinyInt1isBit": "false",
        "yearIsDateType": "false",
        # The session is in utf8mb4, so the driver must neither send nor expect anything else.
        "characterEncoding": "UTF-8",
        "characterSetResults": None,
        "connectionCollation": None,
        "useOldUTF8Behavior": None,
    }

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        super().execute(sql.replace("%s", "?") if parameters else sql, parameters)

    def opening_fetch(self) -> int:
        # With any other size, MySQL's own driver holds the whole result in memory.
        oracles = str(self.connection.java.getClass().getName()).startswith("com.mysql.")
        return _STREAM if oracles else super().opening_fetch()

    def python(self, field: Field, values: pa.Array) -> list[Any]:
        try:
            return super().python(field, values)
        except ValueError:  # A zero date comes as text, as it does from the native driver.
            return super().python(replace(field, code=_TEXT), values)

    def describe(self, place: int, field: Field) -> tuple[Any, ...]:
        """Give the type code, length and flags that the server sent to the driver."""
        name, *words = field.type_name.upper().split()
        unsigned = "UNSIGNED" in words
        length = field.precision + (bool(field.scale) + (not unsigned) if name == "DECIMAL" else 0)
        # The drivers call an enum CHAR. It does not sort as it compares, so neither can be a key.
        unordered = name in ("CHAR", "ENUM", "SET")
        flags = _NOT_NULL * (not field.nullable) | _UNSIGNED * unsigned | _SET * unordered
        code = _CODES.get(name, _VARCHAR)
        return field.name, code, None, None, length, field.scale, field.nullable, flags


class MySqlOverJdbc(OverJdbc, MySQLDialect):
    """Writes SQLAlchemy's statements for MySQL and MariaDB."""

    supports_statement_cache = True
    _backslash_escapes = True


class JdbcMySql(Jdbc, ZeroDates):
    """MySQL 5.7 or later, or MariaDB."""

    cursors = _Cursor
    alchemy = MySqlOverJdbc

    def is_transient(self, error: BaseException) -> bool:
        # The native dialect looks for the server's code in the first argument.
        return super().is_transient(error) or MySql.is_transient(
            self, Exception(getattr(error, "code", None))
        )

    def statement(self, rows: Select, columns: Sequence[Column]) -> str:
        # The drivers would rewrite times and zero dates, so the server sends them as text.
        return self.render(replace(rows, columns=tuple(map(self.fetch, as_bytes(columns)))))
