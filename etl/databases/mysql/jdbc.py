"""The JDBC drivers of MySQL and of MariaDB."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa

from etl.databases.jdbc import dbapi
from etl.databases.jdbc.kinds import SERVER_TEXT, Field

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


class MySqlCursor(dbapi.Cursor):
    getters = SERVER_TEXT
    rewrites_text = True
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
        is_connector_j = str(self.connection.java.getClass().getName()).startswith("com.mysql.")
        return _STREAM if is_connector_j else super().opening_fetch()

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
