"""SQL_ASCII databases, whose text is in whatever encoding their writers used.

The server converts nothing for such a database, and refuses statements in GBK, Big5 or Shift JIS.
So the connection claims LATIN1, in which every byte is valid, and the text is converted here.
"""

import codecs
import importlib
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.model import Batches, Column
from etl.databases.postgres import copy, libpq
from etl.databases.postgres.syntax import text
from etl.databases.transport import Reading, raw
from etl.errors import UsageError

# name, text, bpchar and varchar
_TEXT_TYPES = (19, 25, 1042, 1043)
_TEXT_ARRAY = 1009
# Where Python's name for an encoding differs from PostgreSQL's.
_CODECS = {r"^win(?:dows)?(\d+)$": r"cp\1", "^koi8([ru])$": r"koi8_\1", "^sjis$": "cp932"}


class EncodedCopy(copy.Copy):
    """For a URL that sets `client_encoding`.

    Any database but a SQL_ASCII one knows its own encoding, and is read in UTF-8, which holds all.
    """

    @property
    def _encoding(self) -> str:
        return self.address.setting("client_encoding") or ""

    @property
    def _codec(self) -> str:
        name = self._encoding.lower()
        for pattern, python in _CODECS.items():
            name = re.sub(pattern, python, name)
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise UsageError(
                f'{self.address}: client_encoding is "{self._encoding}", which cannot be read. '
                "Give one of PostgreSQL's names, such as GBK, BIG5, LATIN1 or WIN1252."
            ) from None

    def _to_wire(self, sql: str) -> str:
        try:
            return sql.encode(self._codec, "surrogateescape").decode("latin-1")
        except UnicodeEncodeError as error:
            raise UsageError(
                f'{self.address} holds {self._encoding}, which has no "{sql[error.start]}". '
                "Leave that character out of the statement."
            ) from None

    def _from_wire(self, value: str) -> str:
        return value.encode("latin-1").decode(self._codec, "surrogateescape")

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()

        def connect(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> Any:
            connection = dialect.connect(*args, **options)
            if _is_sql_ascii(connection):
                connection.close()
                connection = dialect.connect(*args, **options | {"client_encoding": "latin1"})
                self._decode_results(dialect.driver, connection)
                record.info["decode_name"] = self._from_wire
            return connection

        def encode(connection: sa.Connection, _: Any, sql: str, values: Any, *__: Any) -> Any:
            return self._to_wire(sql) if _is_sql_ascii(raw(connection)) else sql, values

        sa.event.listen(engine, "do_connect", connect)
        sa.event.listen(engine, "before_cursor_execute", encode, retval=True)
        return engine

    def _decode_results(self, driver: str, connection: Any) -> None:
        decode = self._from_wire
        if driver == "psycopg2":
            extensions = importlib.import_module("psycopg2.extensions")
            one = extensions.new_type(_TEXT_TYPES, "text", lambda value, _: value and decode(value))
            extensions.register_type(one, connection)
            many = extensions.new_array_type((_TEXT_ARRAY,), "text[]", one)
            extensions.register_type(many, connection)
            return
        from psycopg.adapt import Loader

        class Text(Loader):
            def load(self, data: Any) -> str:
                return decode(str(data, "latin-1"))

        for oid in _TEXT_TYPES:
            connection.adapters.register_loader(oid, Text)

    def read(self, reading: Reading) -> Batches:
        connection = raw(reading.connection)
        if not (_is_sql_ascii(connection) and (library := libpq.library_of(connection))):
            return super().read(reading)
        converted = [replace(each, fetch=self._as_utf8(each)) for each in reading.columns]
        sql = self._to_wire(replace(reading, columns=converted).statement)
        return copy.read(reading, library, sql, "latin-1")

    def _as_utf8(self, column: Column) -> str:
        """Have the server convert a column's text, so that COPY carries UTF-8 as usual."""

        def converted(sql: str) -> str:
            stored = f"convert_to(concat({sql}), 'SQL_ASCII')"
            utf8 = f"convert_from(convert({stored}, {text(self._encoding)}, 'UTF8'), 'SQL_ASCII')"
            return f"CASE WHEN num_nulls({sql}) = 0 THEN {utf8} END"

        sql = column.fetch
        if column.type == pa.list_(pa.string()):
            # In an array's text, a backslash is doubled even if it is half of a character.
            each = f"ARRAY(SELECT {converted('etl_item')} FROM unnest({sql}) etl_item)::text"
            flat = f"array_ndims({sql}) = 1 AND array_lower({sql}, 1) = 1"
            return f"CASE WHEN {flat} THEN {each} ELSE {converted(sql)} END AS etl_text"
        return f"{converted(sql)} AS etl_text" if column.type == pa.string() else sql


def _is_sql_ascii(connection: Any) -> bool:
    return bool(connection.info.parameter_status("server_encoding") == "SQL_ASCII")
