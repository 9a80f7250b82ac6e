"""How to talk to PostgreSQL."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.dialect import CONNECT_SECONDS, Dialect, standard_sql
from etl.databases.model import Batches, Bound, Column, Relation, Select, Size
from etl.databases.postgres import catalogue, copy, expansion, session
from etl.errors import EtlError

# Lost connection, conflict or deadlock, no free connection, lock time-out, server shutting down.
_TRANSIENT_STATES = ("08", "40", "53300", "55P03", "57P")
_TRANSIENT_WORDS = (
    "closed the connection",
    "connection already closed",
    "connection is lost",
    "connection reset",
    "connection timed out",
    "eof detected",
    "network error",
    "terminating connection",
    "too many c",
    "connection slots",
    "the database system is",
)

_STANDBY = "A long job on a standby needs hot_standby_feedback = on there."
_ADVICE = {
    "row-level security": (
        "A copy would lack the rows that the policy hides. Log in as a role with BYPASSRLS, or "
        "pass row_security=True to read only the rows that this user may see."
    ),
    'invalid byte sequence for encoding "UTF8"': (
        "If the database is SQL_ASCII, name the encoding of its text in a postgresql:// URL, "
        "as in ?client_encoding=GBK."
    ),
    "conflict with recovery": _STANDBY,
    "query_wait_timeout": "The pool is full. Pass a smaller max_connections.",
}

# In a table stored in key order a block gives one point of the sample, whatever it holds.
_BLOCKS_PER_PAGE = 400


class Postgres(Dialect):
    """PostgreSQL 11 or later."""

    drivers: ClassVar = {"psycopg2": "psycopg2", "psycopg": "psycopg", "pg8000": "pg8000"}
    extra = "postgres"
    snapshots = True
    row_values = True

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        defaults: dict[str, Any] = {"application_name": "dask-etl"}
        if url.get_driver_name() in copy.DRIVERS:
            defaults |= {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 60}
        unset = {name: value for name, value in defaults.items() if name not in url.query}
        if url.get_driver_name() == "psycopg":
            # A prepared statement would outlast the transaction on a pooler's connection.
            unset["prepare_threshold"] = None
        return unset | ({"client_encoding": "utf8"} if "connect_timeout" in defaults else {})

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        run = connection.exec_driver_sql
        run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if snapshot:
            try:
                run(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise
                raise EtlError(
                    f"The job's snapshot of {self.address} is gone. If it is from etl.snapshot, "
                    "run the job inside that `with` block. Otherwise the connection that held it "
                    "was ended, or a load balancer sent this page to another server. "
                    f"Run the job again, on the address of a single server. {_STANDBY}"
                ) from None
        connection.info["joined_snapshot"] = bool(snapshot)
        run(session.statement(self.address, self.row_security))

    def hold(self, connection: sa.Connection, relation: Relation) -> None:
        super().hold(connection, relation)
        # The snapshot is older than the lock, and to it a table refilled since then looks empty.
        catalogue.require_unchanged(connection)

    def close(self, connection: sa.Connection) -> None:
        # The server counts a connection until its process has ended, which closes the socket.
        # Waiting for that keeps the next page's connection within max_connections.
        watch = None
        with suppress(Exception):
            raw: Any = connection.connection.dbapi_connection
            watch = socket.socket(fileno=os.dup(raw.fileno()))
        super().close(connection)
        if watch:
            with watch, suppress(OSError):
                watch.settimeout(5)
                while watch.recv(1 << 16):
                    pass

    def export_snapshot(self, connection: sa.Connection) -> str | None:
        # The holder counts the rows while no page runs, so the server may use its own workers.
        connection.exec_driver_sql("SET LOCAL max_parallel_workers_per_gather TO DEFAULT")
        try:
            return str(connection.exec_driver_sql("SELECT pg_export_snapshot()").scalar())
        except (sa.exc.ProgrammingError, sa.exc.NotSupportedError):
            return None

    def explain(self, error: BaseException) -> str:
        message = super().explain(error)
        return "\n".join([message, *(todo for words, todo in _ADVICE.items() if words in message)])

    def is_transient(self, error: BaseException) -> bool:
        state = getattr(error, "pgcode", None) or getattr(error, "sqlstate", None)
        if state:
            return str(state).startswith(_TRANSIENT_STATES)
        return any(words in str(error).lower() for words in _TRANSIENT_WORDS)

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return catalogue.tables(connection, schema)

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        relation = catalogue.table(connection, self.qualify(schema, name))
        if not (relation.definition and relation.columns):
            return relation
        # A user may have been granted only some of a view's columns.
        names = ", ".join(self.quote(column.name) for column in relation.columns)
        return expansion.examine(connection, relation, names)

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        relation = catalogue.query(connection, self.subquery(query), query)
        return expansion.examine(connection, relation, "*")

    def size(self, connection: sa.Connection, relation: Relation) -> Size:
        return catalogue.size(connection, relation)

    def render(self, select: Select) -> str:
        return standard_sql(select)

    def literal(self, value: Any) -> str | None:
        return str(value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        if column.bound and pa.types.is_integer(column.type):
            return [name]
        # Some types have no order, and in others 1.0 ties with 1.00, or "a" with "A".
        return [*([name] if column.bound else []), f'{name}::text COLLATE "C"']

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        blocks = max(fraction, _BLOCKS_PER_PAGE * pages / size.blocks) if size.blocks else 1
        if blocks < 0.25 and not rows.where:
            source = f"{rows.source} TABLESAMPLE SYSTEM ({100 * blocks:.9f}) REPEATABLE (0)"
            rows, fraction = replace(rows, source=source), fraction / blocks
        return replace(rows, where=(*rows.where, f"random() < {fraction:.12f}"))

    def address_bounds(self, size: Size, pages: int) -> list[Bound] | None:
        if size.blocks < 4 * pages:
            return None
        return [(f"'({page * size.blocks // pages},0)'",) for page in range(1, pages)]

    def fetch(self, column: Column) -> str:
        # Drivers turn infinity into the year 9999, a month into 30 days, and JSON into floats.
        sql = super().fetch(column)
        if pa.types.is_integer(column.type) or pa.types.is_binary(column.type):
            return sql
        return f"CASE WHEN num_nulls({sql}) = 0 THEN concat({sql}) END AS etl_text"

    def batches(
        self, connection: sa.Connection, rows: Select, *arguments: Any, **options: Any
    ) -> Batches:
        # Nobody else holds the tables for a page that has a snapshot of its own.
        if not connection.info["joined_snapshot"]:
            self.hold(connection, Relation(rows.source, ()))
        return super().batches(connection, rows, *arguments, **options)

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        if connection.dialect.driver not in copy.DRIVERS:
            return super().read(connection, rows, columns, fetch_size)
        return self.copy(connection, rows, columns)

    def copy(self, connection: sa.Connection, rows: Select, columns: Sequence[Column]) -> Batches:
        """Read with COPY."""
        raw = connection.connection.dbapi_connection
        return copy.read(connection.dialect.driver, raw, self.statement(rows, columns), columns)
