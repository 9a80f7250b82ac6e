"""What every database that is reached through JDBC shares: connections, errors and the reader."""

import functools
from collections.abc import Sequence
from contextlib import closing
from typing import Any, ClassVar, cast

import sqlalchemy as sa

from etl.databases.dialect import Dialect
from etl.databases.jdbc import dbapi, jvm, old_calendar
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.alchemy import OverJdbc
from etl.databases.jdbc.kinds import Field
from etl.databases.model import Batches, Column, Select
from etl.errors import EtlError

# The server could not be reached, or turned the login down. Trying again would not help.
REFUSED = ("08001", "08004")


class Jdbc(Dialect):
    """Mixed in before the dialect that knows the database's SQL."""

    address: JdbcAddress

    cursors: ClassVar[type[dbapi.Cursor]] = dbapi.Cursor
    alchemy: ClassVar[type[OverJdbc]] = OverJdbc
    """The SQLAlchemy dialect that writes the user's statements."""

    def create_engine(self) -> sa.Engine:
        name = self.alchemy.__name__
        sa.dialects.registry.register(f"etl.{name}", self.alchemy.__module__, name)
        connect = functools.partial(dbapi.Connection, self.address, self.cursors)
        return sa.create_engine(f"etl+{name}://", creator=connect, poolclass=sa.NullPool)

    def probe(self) -> None:
        with self.errors():
            jvm.driver(self.address)

    def explain(self, error: BaseException) -> str:
        code = getattr(error, "code", 0) or getattr(error, "sqlstate", "")
        message = super().explain(error)
        return f"{message} (error {code})" if code else message

    def is_transient(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", "")
        # A lost connection, and a transaction that lost a deadlock or waited too long for a lock.
        passing = state.startswith(("08", "40")) or super().is_transient(error)
        return passing and state not in REFUSED

    def cancel(self, connection: sa.Connection) -> None:
        raw(connection).cancel()

    def fields(self, connection: sa.Connection, source: str) -> Sequence[Field]:
        """Ask the driver for the columns of a table or subquery."""
        with closing(raw(connection).cursor()) as cursor:
            cursor.execute(self.render(Select(source, ("*",), where=("1 = 0",))))
            return cursor.fields

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        with closing(raw(connection).cursor()) as cursor:
            cursor.fetch_size = fetch_size
            cursor.execute(self.statement(rows, columns))
            try:
                unchecked = old_calendar.places(cursor)
                for arrays in cursor.batches():
                    for place in [p for p in unchecked if old_calendar.has_doubt(arrays[p])]:
                        self._require_unshifted(connection, rows, columns[place], cursor, place)
                        unchecked.remove(place)
                    yield arrays
            finally:
                if not cursor.result.finished:
                    # Some drivers would read the rest of the result before they close it.
                    raw(connection).cancel()

    def _require_unshifted(
        self,
        connection: sa.Connection,
        rows: Select,
        column: Column,
        cursor: dbapi.Cursor,
        place: int,
    ) -> None:
        """Ask for the last value before the doubtful days. If it comes as one, it is shifted."""
        name, first = self.quote(column.name), old_calendar.first_day(cursor.fields[place])
        where = (*rows.where, f"{name} < {self.constant(first)}")
        running = raw(connection).running
        sql = self.render(Select(rows.source, (f"MAX({name})",), where))
        latest = connection.exec_driver_sql(sql).scalar()
        raw(connection).running = running
        if old_calendar.is_doubtful(latest):
            raise EtlError(
                f'{self.address}, column "{column.name}": it holds a day from 5 to 14 October '
                "1582, which this driver turns into one ten days later. Read it as text, with "
                f"CAST({name} AS VARCHAR(40)) in a query, or leave those rows out with where=."
            )

    def literal(self, value: Any) -> str | None:
        # A shifted bound could pass the next one, and pages would overlap.
        return None if old_calendar.is_doubtful(value) else super().literal(value)


def raw(connection: sa.Connection) -> dbapi.Connection:
    """Return the connection beneath SQLAlchemy's."""
    return cast(dbapi.Connection, connection.connection.dbapi_connection)
