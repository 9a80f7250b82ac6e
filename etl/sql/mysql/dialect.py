"""How to talk to MySQL and MariaDB."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.sql.dialect import CONNECT_SECONDS, Dialect, standard_sql
from etl.sql.model import Batches, Column, Relation, Select, Size
from etl.sql.mysql import catalogue, wire
from etl.sql.scan import is_ordered

_SETTINGS = (
    "SET NAMES utf8mb4",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    # The server must wait for a slow map function, and must not cut a result short.
    "SET time_zone = '+00:00', net_write_timeout = 86400, max_sort_length = 4096,"
    " sql_select_limit = 18446744073709551615",
)

# No free connection, shutdown, network faults, lock time-out, deadlock, killed, connection lost.
_TRANSIENT = {1040, 1053, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226, 1927, 2006, 2013, 4031}


class MySql(Dialect):
    """MySQL 5.7 or later, or MariaDB."""

    drivers: ClassVar = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}
    extra = "mysql"

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()
        if engine.dialect.driver == "pymysql":
            connect = _sharing_tls(engine.dialect.loaded_dbapi.connections.Connection)
            sa.event.listen(engine, "do_connect", lambda _, __, args, kw: connect(*args, **kw))
        return engine

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
        if url.get_driver_name() == "pymysql" and "read_timeout" not in url.query:
            # PyMySQL's connect_timeout ends before the greeting. `begin` lifts this one again.
            timeout["read_timeout"] = CONNECT_SECONDS
        return {"charset": "utf8mb4", **timeout}

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        for statement in _SETTINGS:
            connection.exec_driver_sql(statement)
        if connection.dialect.driver == "pymysql" and "read_timeout" not in self.address.url.query:
            _raw(connection)._read_timeout = None

    def close(self, connection: sa.Connection) -> None:
        if not connection.invalidated and (result := getattr(_raw(connection), "_result", None)):
            # Otherwise PyMySQL tries to read the rest of the result from the closed socket.
            result.unbuffered_active = False
        super().close(connection)

    def cancel(self, connection: sa.Connection) -> None:
        # The protocol has no other way to stop a statement than from a second connection.
        with self.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(_raw(connection).thread_id())}")

    def explain(self, error: BaseException) -> str:
        match error.args:
            case (int(code), str(message)):
                return f"{message} (error {code})"
        return super().explain(error)

    def is_transient(self, error: BaseException) -> bool:
        return isinstance(error, ConnectionError) or next(iter(error.args), None) in _TRANSIENT

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return catalogue.tables(connection, schema)

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        sql = self.qualify(schema, name)
        columns = catalogue.columns(connection, sql, self.quote)
        return catalogue.table(connection, Relation(sql, columns, name=(schema, name)))

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        # The server drops a subquery's ORDER BY unless a LIMIT follows it.
        unlimited = is_ordered(query) and not re.search(r"(?i)\b(limit|fetch)\s[^()]*$", query)
        sql = self.subquery(f"{query}\nLIMIT {2**64 - 1}" if unlimited else query)
        return Relation(sql, catalogue.columns(connection, sql, self.quote), definition=query)

    def size(self, connection: sa.Connection, relation: Relation) -> Size:
        return catalogue.size(connection, relation)

    def quote(self, name: str) -> str:
        # Each version reserves more words, and a name such as 1e5 reads as a number.
        return "`" + name.replace("`", "``") + "`"

    def render(self, select: Select) -> str:
        return standard_sql(select)

    def literal(self, value: Any) -> str | None:
        return value.decode() if isinstance(value, bytes) else value

    def is_null(self, expression: str) -> str:
        # IS NULL can also be true of the date 0000-00-00.
        return f"{expression} <=> NULL"

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        # Collations tie "a" with "A", and a sort looks at only the start of a long value.
        long = pa.types.is_string(column.type) or pa.types.is_binary(column.type)
        return [name, f"SHA2({name}, 256)"] if long else [name]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        return replace(rows, where=(*rows.where, f"RAND(0) < {fraction:.12f}"))

    def fetch(self, column: Column) -> str:
        # Drivers turn a zero date into None, and misread negative times.
        sql = super().fetch(column)
        exact = pa.types.is_integer(column.type) or pa.types.is_binary(column.type)
        return sql if exact else f"CAST({sql} AS CHAR)"

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        if connection.dialect.driver != "pymysql":
            return super().read(connection, rows, columns, fetch_size)
        return wire.read(_raw(connection), self.statement(rows, columns), columns)


def _sharing_tls(base: Any) -> Any:
    """Make PyMySQL load the trusted certificates once. It takes longer than a small page."""
    contexts: dict[str, Any] = {}

    def context(connection: Any, options: Any) -> Any:
        if (key := repr(options)) not in contexts:
            contexts[key] = base._create_ssl_ctx(connection, options)
        return contexts[key]

    return type("Connection", (base,), {"_create_ssl_ctx": context})


def _raw(connection: sa.Connection) -> Any:
    return connection.connection.dbapi_connection
