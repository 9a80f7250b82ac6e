"""The sessions, locks and errors of MySQL and MariaDB."""

import itertools
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.flavour import Flavour
from etl.databases.model import Batches, Column, Relation, Select
from etl.databases.mysql import charsets
from etl.databases.mysql.catalogue import MIXED_COLLATIONS, MySqlCatalogue
from etl.databases.mysql.syntax import MySqlSyntax
from etl.databases.transport import Reading, Transport, error_code, is_refused
from etl.errors import TransientError

_SETTINGS = (
    "SET NAMES utf8mb4",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    # The server must wait for a slow map function or job, and must not cut a result short.
    "SET time_zone = '+00:00', net_write_timeout = 86400, max_sort_length = 4096,"
    " sql_select_limit = 18446744073709551615, wait_timeout = 2147483"
    " /*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */",
)

_ISOLATION = "isolation"  # In `Connection.info`, a level that a job has set.

# How long the holder of a table waits for its lock, and how long a page does.
HOLD_SECONDS, JOIN_SECONDS = 30, 1
_LOCK_TIMEOUT, _OUT_OF_SORT_MEMORY = 1205, 1038
# MySQL 8 sorts whole rows, and fails if one does not fit. The largest is 1 GiB.
_SORT_BUFFERS = (16 << 20, 256 << 20, 2**32 - 1)

# No free connection, shutdown, network faults, lock time-out, deadlock, killed, connection lost.
_TRANSIENT = {1040, 1053, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226, 1927, 2006, 2013, 4031}


class MySql(Flavour):
    """MySQL 5.7 or later, or MariaDB."""

    syntax = MySqlSyntax
    catalogue = MySqlCatalogue
    locks = True
    statement_snapshots = True

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        for statement in _SETTINGS:
            connection.exec_driver_sql(statement)

    def reset(self, connection: sa.Connection, snapshot: str | None) -> None:
        connection.exec_driver_sql("ROLLBACK")
        if connection.info.pop(_ISOLATION, None):
            self.begin(connection, snapshot)

    def hold(self, connection: sa.Connection, source: str) -> None:
        self._lock(connection, Select(source), HOLD_SECONDS)

    def join(self, connection: sa.Connection, rows: Select) -> None:
        self._lock(connection, rows, JOIN_SECONDS)

    def _lock(self, connection: sa.Connection, rows: Select, seconds: int) -> None:
        """Take the metadata locks of a statement, which last as long as the transaction."""
        run = connection.exec_driver_sql
        # At this level a long transaction keeps no old rows from being purged.
        _start(connection, "READ COMMITTED")
        run(f"SET lock_wait_timeout = {seconds}")
        locking = replace(rows, columns=("1",), limit=0).standard_sql()
        if is_refused(connection, locking, _LOCK_TIMEOUT):
            raise TransientError(
                f"Cannot read from {self.address}: another session has locked the table, or is "
                "waiting to rename, truncate or alter it. Run the job again once that is done."
            )
        run("SET lock_wait_timeout = DEFAULT")

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        _start(connection, "REPEATABLE READ")
        return not relation.outside_snapshot

    def is_transient(self, error: BaseException) -> bool:
        return error_code(error) in _TRANSIENT

    def is_incomparable(self, error: BaseException) -> bool:
        # A bound in a union's character set is pushed into a branch that has another.
        return error_code(error) in MIXED_COLLATIONS

    def read(self, reading: Reading, transport: Transport) -> Batches:
        columns = [charsets.guarded(each) if each.charset else each for each in reading.columns]
        for larger in (*_SORT_BUFFERS, None):
            with closing(transport.read(replace(reading, columns=columns))) as batches:
                try:
                    first = list(itertools.islice(batches, 1))
                except Exception as error:
                    if error_code(error) != _OUT_OF_SORT_MEMORY or larger is None:
                        raise
                else:
                    while first:
                        yield first.pop()
                    yield from batches
                    return
            reading.connection.exec_driver_sql(f"SET sort_buffer_size = {larger}")

    def check(self, texts: pa.Array, column: Column, table: str, null_invalid: bool) -> pa.Array:
        return charsets.checked(texts, column, table, null_invalid) if column.charset else texts


def _start(connection: sa.Connection, isolation: str) -> None:
    connection.info[_ISOLATION] = isolation
    connection.exec_driver_sql(f"SET SESSION TRANSACTION ISOLATION LEVEL {isolation}")
    # Without these very words, MariaDB lets go of a MyISAM table after each statement.
    connection.exec_driver_sql("START TRANSACTION READ ONLY")
