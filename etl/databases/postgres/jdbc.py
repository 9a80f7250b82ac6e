"""PostgreSQL's JDBC driver."""

from typing import Any, ClassVar

import pyarrow as pa

from etl.databases.jdbc import dbapi
from etl.databases.jdbc.kinds import SERVER_TEXT, Field
from etl.databases.postgres import arrays
from etl.values.misfits import require_all

_ARRAY = 2003


class PostgresCursor(dbapi.Cursor):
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

    def describe(self, place: int, field: Field) -> tuple[Any, ...]:
        """Give a type by its number, as PostgreSQL's other drivers do."""
        name, _, *rest = super().describe(place, field)
        oid = int(self._statement.getResultSet().getColumnOID(place)) & 0xFFFFFFFF
        return name, oid, *rest

    def python(self, field: Field, text: pa.Array) -> list[Any]:
        if field.code == _ARRAY:
            return list(require_all(text, arrays.parse(text, pa.list_(pa.string()))).to_pylist())
        return super().python(field, text)
