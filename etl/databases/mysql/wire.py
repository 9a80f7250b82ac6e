"""MySQL through its Python drivers. PyMySQL sends the statement, and kernels decode the rows.

The statement is prepared, since its values then come in binary form. Writing one DOUBLE as text
takes the server longer than all the rest of a row.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import sqlalchemy as sa

from etl.databases.fields import Spans
from etl.databases.model import Batches, Column
from etl.databases.mysql import binary, pymysql_internals
from etl.databases.mysql.rows import Packets
from etl.databases.transport import (
    CONNECT_SECONDS,
    Reading,
    Transport,
    error_code,
    raw,
    read_plainly,
)
from etl.databases.waiting import noticing_stops

_PREPARE, _EXECUTE, _CLOSE = 0x16, 0x17, 0x19
_LOCAL_FILES = 0x80
_ONCE_WITHOUT_CURSOR = struct.pack("<BI", 0, 1)
# An unknown command, a feature or a statement that is not supported, too many prepared statements,
# and one whose tables keep dropping out of the server's cache.
_CANNOT_PREPARE = (1047, 1235, 1295, 1461, 1615)


class Wire(Transport):
    """Decodes PyMySQL's packets itself, and uses the plain reader with any other driver."""

    drivers: ClassVar = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}
    packages: ClassVar = {"MySQLdb": "mysqlclient"}
    extra = "mysql"

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()
        if engine.dialect.driver != "pymysql":
            return engine
        kind = pymysql_internals.sharing_tls(engine.dialect.loaded_dbapi.connections.Connection)

        def connect(_: Any, __: Any, args: Any, options: dict[str, Any]) -> Any:
            # The writer answers a request for a file with its rows. PyMySQL still refuses one.
            flags = options.get("client_flag", 0) | _LOCAL_FILES
            connection = kind(*args, **options | {"client_flag": flags})
            if "read_timeout" not in self.address.url.query:
                pymysql_internals.lift_read_timeout(connection)
            return connection

        sa.event.listen(engine, "do_connect", connect)
        return engine

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
        if url.get_driver_name() == "pymysql" and "read_timeout" not in url.query:
            # PyMySQL's connect_timeout ends before the greeting. This one ends with the login.
            timeout["read_timeout"] = CONNECT_SECONDS
        # PyMySQL would send a password in Latin-1, where every other client uses UTF-8.
        as_bytes = url.get_driver_name() == "pymysql" and url.password
        login = {"password": str(url.password).encode()} if as_bytes else {}
        return {"charset": "utf8mb4", **timeout, **login}

    def close(self, connection: sa.Connection) -> None:
        is_open = not (connection.closed or connection.invalidated)
        if is_open and connection.dialect.driver == "pymysql":
            pymysql_internals.forget_result(raw(connection))
        super().close(connection)

    def cancel(self, connection: sa.Connection) -> None:
        # The protocol has no other way to stop a statement than from a second connection.
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(raw(connection).thread_id())}")

    def explain(self, error: BaseException) -> str:
        match error.args:
            case (int(code), str(message)):
                return f"{message} (error {code})"
        return super().explain(error)

    def read(self, reading: Reading) -> Batches:
        if reading.connection.dialect.driver != "pymysql":
            return super().read(reading)
        return read(reading)


def read(reading: Reading) -> Batches:
    """Run a statement on a PyMySQL connection, which is of no more use if rows are left unread."""
    connection, size = raw(reading.connection), reading.batch_bytes
    with ExitStack() as stack:
        try:
            header = stack.enter_context(_executed(connection, reading))
        except Exception as error:
            if error_code(error) not in _CANNOT_PREPARE:
                raise
            yield from read_plainly(reading)
            return
        pairs = zip(header, reading.columns, strict=True)
        decoders = [binary.decoder(sent.type_code, sent.flags, each.type) for sent, each in pairs]
        widths = np.array([binary.width(sent.type_code) for sent in header], np.int64)
        packets = Packets(*pymysql_internals.take_over(connection), size)
        for batch in packets.rows(widths, Spans.of(reading.columns, size)):
            yield [decode(fields) for decode, fields in zip(decoders, batch, strict=True)]


@contextmanager
def _executed(connection: Any, reading: Reading) -> Iterator[list[Any]]:
    """Start the statement, with the casts that its present types need. Yield its columns."""
    with noticing_stops() as check:
        with _prepared(connection, reading.statement) as (_, header):
            columns = list(map(_decodable, reading.columns, header))
        with _prepared(connection, replace(reading, columns=columns).statement) as (number, _):
            check()
            pymysql_internals.send(connection, _EXECUTE, number + _ONCE_WITHOUT_CURSOR)
            count = pymysql_internals.packet(connection).read_length_encoded_integer()
            yield pymysql_internals.columns(connection, count)


def _decodable(column: Column, sent: Any) -> Column:
    return replace(column, fetch=binary.fetch(sent.type_code, column.type).format(column.fetch))


@contextmanager
def _prepared(connection: Any, sql: str) -> Iterator[tuple[bytes, list[Any]]]:
    """Yield a statement's number and its columns. The server has room for only so many."""
    pymysql_internals.send(connection, _PREPARE, sql)
    number, count, parameters = pymysql_internals.packet(connection).read_struct("<x4sHH")
    try:
        pymysql_internals.columns(connection, parameters)
        yield number, pymysql_internals.columns(connection, count)
    finally:
        with suppress(Exception):  # A lost connection has no statements.
            pymysql_internals.send(connection, _CLOSE, number)
