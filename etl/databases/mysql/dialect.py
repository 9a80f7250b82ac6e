"""How to talk to MySQL and MariaDB."""

import itertools
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.dialect import CONNECT_SECONDS, Dialect, standard_sql
from etl.databases.model import Batches, Column, Relation, Select, Size
from etl.databases.mysql import catalogue, charsets, expansion, text, wire
from etl.errors import TransientError
from etl.sources.sql.scan import is_ordered

_SETTINGS = (
    "SET NAMES utf8mb4",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    # The server must wait for a slow map function or job, and must not cut a result short.
    "SET time_zone = '+00:00', net_write_timeout = 86400, max_sort_length = 4096,"
    " sql_select_limit = 18446744073709551615, wait_timeout = 2147483"
    " /*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */",
)

# How long the holder of a table waits for its lock, and how long a page does.
HOLD_SECONDS, JOIN_SECONDS = 30, 1
_LOCK_TIMEOUT, _OUT_OF_SORT_MEMORY = 1205, 1038
# MySQL 8 sorts whole rows, and fails if one does not fit. The largest is 1 GiB.
_SORT_BUFFERS = (16 << 20, 256 << 20, 2**32 - 1)

# No free connection, shutdown, network faults, lock time-out, deadlock, killed, connection lost.
_TRANSIENT = {1040, 1053, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226, 1927, 2006, 2013, 4031}


class MySql(Dialect):
    """MySQL 5.7 or later, or MariaDB."""

    drivers: ClassVar = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}
    extra = "mysql"
    locks = True
    statement_snapshots = True
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
    comment = r"(?:#|--(?=\s|$))[^\n]*|/\*.*?\*/"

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
        # PyMySQL would send a password in Latin-1, where every other client uses UTF-8.
        as_bytes = url.get_driver_name() == "pymysql" and url.password
        login = {"password": str(url.password).encode()} if as_bytes else {}
        return {"charset": "utf8mb4", **timeout, **login}

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        for statement in _SETTINGS:
            connection.exec_driver_sql(statement)
        if connection.dialect.driver == "pymysql" and "read_timeout" not in self.address.url.query:
            _raw(connection)._read_timeout = None

    def close(self, connection: sa.Connection) -> None:
        is_open = not (connection.closed or connection.invalidated)
        if is_open and (result := getattr(_raw(connection), "_result", None)):
            # Otherwise PyMySQL tries to read the rest of the result from the closed socket.
            result.unbuffered_active = False
        super().close(connection)

    def cancel(self, connection: sa.Connection) -> None:
        # The protocol has no other way to stop a statement than from a second connection.
        with self.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(_raw(connection).thread_id())}")

    def hold(self, connection: sa.Connection, relation: Relation) -> None:
        self._lock(connection, Select(relation.sql), HOLD_SECONDS)

    def join(self, connection: sa.Connection, rows: Select) -> None:
        self._lock(connection, rows, JOIN_SECONDS)

    def _lock(self, connection: sa.Connection, rows: Select, seconds: int) -> None:
        """Take the metadata locks of a statement, which last as long as the transaction."""
        run = connection.exec_driver_sql
        # At this level a long transaction keeps no old rows from being purged.
        _start(connection, "READ COMMITTED")
        run(f"SET lock_wait_timeout = {seconds}")
        try:
            run(self.render(replace(rows, columns=("1",), limit=0))).all()
        except sa.exc.DBAPIError as error:
            if catalogue.code(error) != _LOCK_TIMEOUT:
                raise
            raise TransientError(
                f"Cannot read from {self.address}: another session has locked the table, or is "
                "waiting to rename, truncate or alter it. Run the job again once that is done."
            ) from None
        run("SET lock_wait_timeout = DEFAULT")

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        _start(connection, "REPEATABLE READ")
        return not relation.outside_snapshot

    def explain(self, error: BaseException) -> str:
        match error.args:
            case (int(code), str(message)):
                return f"{message} (error {code})"
        return super().explain(error)

    def is_transient(self, error: BaseException) -> bool:
        return isinstance(error, ConnectionError) or next(iter(error.args), None) in _TRANSIENT

    def is_incomparable(self, error: BaseException) -> bool:
        # A bound in a union's character set is pushed into a branch that has another.
        return catalogue.code(error) in catalogue.MIXED_COLLATIONS

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return catalogue.tables(connection, schema)

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        return catalogue.table(connection, self.qualify(schema, name), (schema, name), self.quote)

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        # The server drops a subquery's ORDER BY unless a LIMIT follows it.
        unlimited = is_ordered(query) and not re.search(r"(?i)\b(limit|fetch)\s[^()]*$", query)
        sql = self.subquery(f"{query}\nLIMIT {2**64 - 1}" if unlimited else query)
        return Relation(sql, catalogue.columns(connection, sql, self.quote), definition=query)

    def examine(
        self, connection: sa.Connection, relation: Relation, where: Sequence[str]
    ) -> Relation:
        return expansion.examine(connection, relation, where)

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        if column.charset and pa.types.is_binary(wanted):
            stored = "CAST({0} AS BINARY)"
            return replace(column, type=wanted, fetch=stored, charset="", comparable=False)
        return super().retype(column, wanted)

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
        if not long:
            return [name]
        # A vector has no order at all.
        return [*([name] if column.bound else []), f"SHA2({name}, 256)"]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        return replace(rows, where=(*rows.where, f"RAND(0) < {fraction:.12f}"))

    def fetch(self, column: Column) -> str:
        # Drivers turn a zero date into None, and misread negative times.
        sql = super().fetch(column)
        exact = pa.types.is_integer(column.type) or pa.types.is_binary(column.type)
        return sql if exact else f"CAST({sql} AS CHAR)"

    def batches(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        columns = [charsets.guarded(column) if column.charset else column for column in columns]
        for larger in (*_SORT_BUFFERS, None):
            with closing(self.read(connection, rows, columns, fetch_size)) as batches:
                try:
                    first = list(itertools.islice(batches, 1))
                except Exception as error:
                    if catalogue.code(error) != _OUT_OF_SORT_MEMORY or larger is None:
                        raise
                else:
                    while first:
                        yield first.pop()
                    yield from batches
                    return
            connection.exec_driver_sql(f"SET sort_buffer_size = {larger}")

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        if connection.dialect.driver != "pymysql":
            return super().read(connection, rows, text.as_bytes(columns), fetch_size)
        return wire.read(_raw(connection), self.statement(rows, columns), columns)


def _start(connection: sa.Connection, isolation: str) -> None:
    connection.exec_driver_sql(f"SET SESSION TRANSACTION ISOLATION LEVEL {isolation}")
    # Without these very words, MariaDB lets go of a MyISAM table after each statement.
    connection.exec_driver_sql("START TRANSACTION READ ONLY")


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
