"""PostgreSQL's snapshots, locks and errors."""

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.flavour import Flavour
from etl.databases.model import Batches
from etl.databases.postgres import arrays, session
from etl.databases.postgres.catalogue import PostgresCatalogue, require_unchanged
from etl.databases.postgres.syntax import PostgresSyntax
from etl.databases.transport import Reading, Transport
from etl.errors import EtlError

# Conflict or deadlock, no free connection, lock time-out, server shutting down.
_TRANSIENT_STATES = ("40", "53300", "55P03", "57P")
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


class Postgres(Flavour):
    """PostgreSQL 11 or later."""

    syntax = PostgresSyntax
    catalogue = PostgresCatalogue
    snapshots = True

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

    def hold(self, connection: sa.Connection, source: str) -> None:
        connection.exec_driver_sql(f"SELECT 1 FROM {source} LIMIT 0").all()
        # The snapshot is older than the lock, and to it a table refilled since then looks empty.
        require_unchanged(connection)

    def export_snapshot(self, connection: sa.Connection) -> str | None:
        # The holder counts the rows while no page runs, so the server may use its own workers.
        connection.exec_driver_sql("SET LOCAL max_parallel_workers_per_gather TO DEFAULT")
        try:
            return str(connection.exec_driver_sql("SELECT pg_export_snapshot()").scalar())
        except (sa.exc.ProgrammingError, sa.exc.NotSupportedError):
            return None

    def advice(self, error: BaseException) -> str:
        return "".join(f"\n{todo}" for words, todo in _ADVICE.items() if words in str(error))

    def is_transient(self, error: BaseException) -> bool:
        if state := sqlstate(error):
            return state.startswith(_TRANSIENT_STATES)
        return any(words in str(error).lower() for words in _TRANSIENT_WORDS)

    def read(self, reading: Reading, transport: Transport) -> Batches:
        # Nobody else holds the tables for a page that has a snapshot of its own.
        if not reading.connection.info["joined_snapshot"]:
            self.hold(reading.connection, reading.rows.source)
        return transport.read(reading)

    def parse(self, text: pa.Array, type_: pa.DataType) -> pa.Array:
        return arrays.parse(text, type_) if pa.types.is_list(type_) else super().parse(text, type_)


def sqlstate(error: BaseException) -> str:
    """Return the five letters that the server gave an error, through any driver."""
    return str(getattr(error, "pgcode", None) or getattr(error, "sqlstate", None) or "")
