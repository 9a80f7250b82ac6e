"""PostgreSQL's transactions, snapshots, locks and errors."""

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.flavour import Flavour
from etl.databases.model import Batches
from etl.databases.postgres import arrays
from etl.databases.postgres.catalogue import PostgresCatalogue, require_unchanged
from etl.databases.postgres.syntax import PostgresSyntax, text
from etl.databases.transport import Reading, Transport
from etl.errors import EtlError

_FIXED = {
    "DateStyle": "ISO",
    "IntervalStyle": "iso_8601",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    # With a limit, a GIN index returns a random part of the rows that match.
    "gin_fuzzy_search_limit": "0",
    # The connection that holds the snapshot is idle while the pages run.
    "idle_in_transaction_session_timeout": "0",
    # A page that queues behind DDL, which queues behind the snapshot's holder, would wait for ever.
    "lock_timeout": "30s",
    # The pages are the parallelism. These also keep rows in the same order from run to run.
    "max_parallel_workers_per_gather": "0",
    "synchronize_seqscans": "off",
}
# A role's limits are meant for short statements. One in the URL is meant for this job, and stays.
_TIME_LIMITS = ("statement_timeout", "transaction_timeout")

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
        run(self.settings())

    def mark(self, connection: sa.Connection, snapshot: str | None) -> None:
        if snapshot:
            connection.exec_driver_sql("SAVEPOINT etl_idle")

    def reset(self, connection: sa.Connection, snapshot: str | None) -> None:
        if snapshot:
            connection.exec_driver_sql("ROLLBACK TO SAVEPOINT etl_idle")
        else:
            super().reset(connection, snapshot)

    def settings(self, **changed: str) -> str:
        """Write the statement that makes the settings.

        Each is local to the transaction, so that nothing lingers on a pooler's connection.
        """
        # When it is off, a statement fails where a policy would otherwise hide rows.
        settings = {**_FIXED, "row_security": "on" if self.row_security else "off", **changed}
        if self.address.search_path:
            settings["search_path"] = self.address.search_path
        calls = [f"set_config('{name}', {text(value)}, true)" for name, value in settings.items()]
        # Only version 17 and later have transaction_timeout.
        for name in _TIME_LIMITS:
            if name not in dict(self.address.followed):
                is_set = f"current_setting('{name}', true) <> '0'"
                calls.append(f"CASE WHEN {is_set} THEN set_config('{name}', '0', true) END")
        return f"SELECT {', '.join(calls)}"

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

    def parse(self, texts: pa.Array, type_: pa.DataType) -> pa.Array:
        is_array = pa.types.is_list(type_)
        return arrays.parse(texts, type_) if is_array else super().parse(texts, type_)


def sqlstate(error: BaseException) -> str:
    """Return the five letters that the server gave an error, through any driver."""
    return str(getattr(error, "pgcode", None) or getattr(error, "sqlstate", None) or "")
