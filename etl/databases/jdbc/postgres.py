"""PostgreSQL through its JDBC driver: the native dialect, snapshots included, on another wire."""

from typing import Any, ClassVar

import pyarrow as pa
from sqlalchemy.dialects.postgresql.base import PGDialect

from etl.databases import values
from etl.databases.jdbc import dbapi
from etl.databases.jdbc.alchemy import OverJdbc
from etl.databases.jdbc.dialect import Jdbc
from etl.databases.jdbc.kinds import SERVER_TEXT, Field
from etl.databases.postgres.dialect import Postgres

_ARRAY = 2003


class _Cursor(dbapi.Cursor):
    getters = SERVER_TEXT
    # The driver holds a whole round trip in memory, and follows later changes of its size.
    first_fetch = 16
    settings: ClassVar = {
        "ApplicationName": "dask-etl",
        "tcpKeepAlive": "true",
        # The driver then makes its own settings at login, and none lingers behind a pooler.
        "assumeMinServerVersion": "11",
    }
    fixed: ClassVar = {
        # Only text is handed over as the server wrote it.
        "binaryTransfer": "false",
        "binaryTransferEnable": None,
        # A prepared statement would outlast the transaction on a pooler's connection.
        "prepareThreshold": "0",
    }

    def execute(self, sql: str, parameters: Any = ()) -> None:
        super().execute(sql, parameters)
        self._oids = [
            int(self._statement.getResultSet().getColumnOID(place + 1)) & 0xFFFFFFFF
            for place in range(len(self.fields))
        ]

    def describe(self, place: int, field: Field) -> tuple[Any, ...]:
        """Give a type by its number, as PostgreSQL's other drivers do."""
        name, _, *rest = super().describe(place, field)
        return name, self._oids[place - 1], *rest

    def python(self, field: Field, text: pa.Array) -> list[Any]:
        if field.code == _ARRAY:
            return list(values.parse(text, pa.list_(pa.string())).to_pylist())
        return super().python(field, text)


class PostgresOverJdbc(OverJdbc, PGDialect):
    """Writes SQLAlchemy's statements for PostgreSQL."""

    supports_statement_cache = True
    _backslash_escapes = False


class JdbcPostgres(Jdbc, Postgres):
    """PostgreSQL 11 or later."""

    cursors = _Cursor
    alchemy = PostgresOverJdbc
