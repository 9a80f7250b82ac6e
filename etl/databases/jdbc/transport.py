"""Connections, errors and the reader of every database that is reached through JDBC."""

import functools
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from etl.databases.jdbc import dbapi, jvm, old_calendar
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.kinds import Field
from etl.databases.model import Batches, Select
from etl.databases.transport import Reading, Transport, raw
from etl.errors import EtlError

# The server could not be reached, or turned the login down. Trying again would not help.
_REFUSED = ("08001", "08004")


class OverJdbc(DefaultDialect):
    """Lets SQLAlchemy run statements through JDBC, and asks the server nothing on connecting."""

    driver = "jdbc"
    supports_statement_cache = True
    default_paramstyle = "qmark"
    supports_native_decimal = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def initialize(self, connection: sa.Connection) -> None:
        pass

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        return connection is not None and dbapi.is_disconnect(e)


sa.dialects.registry.register("etl.jdbc", __name__, "OverJdbc")


@dataclass(frozen=True)
class Jdbc(Transport):
    """`cursors` adapts to one driver, and `compiler` makes the dialect that `alchemy` returns."""

    address: JdbcAddress
    cursors: type[dbapi.Cursor] = dbapi.Cursor
    compiler: Callable[[], sa.Dialect] = field(default=OverJdbc, compare=False)

    def create_engine(self) -> sa.Engine:
        connect = functools.partial(dbapi.Connection, self.address, self.cursors)
        return sa.create_engine("etl+jdbc://", creator=connect, poolclass=sa.NullPool)

    def alchemy(self) -> sa.Dialect:
        return _compiler(self)

    def probe(self) -> None:
        jvm.driver(self.address)

    def explain(self, error: BaseException) -> str:
        code = getattr(error, "code", 0) or getattr(error, "sqlstate", "")
        message = super().explain(error)
        return f"{message} (error {code})" if code else message

    def is_transient(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", "")
        # A lost connection, and a transaction that lost a deadlock or waited too long for a lock.
        return state.startswith(("08", "40")) and state not in _REFUSED

    def is_exact(self, value: Any) -> bool:
        # A shifted bound could pass the next one, and pages would overlap.
        return not old_calendar.may_be_shifted(value)

    def read(self, reading: Reading) -> Batches:
        reading = reading.unparsed() if self.cursors.rewrites_text else reading
        with closing(raw(reading.connection).cursor()) as cursor:
            cursor.fetch_size = reading.fetch_size
            cursor.execute(reading.statement)
            try:
                unchecked = cursor.calendar_places()
                for arrays in cursor.batches():
                    for place in [p for p in unchecked if old_calendar.reaches_gap(arrays[p])]:
                        self._require_unshifted(reading, place, cursor.fields[place])
                        unchecked.remove(place)
                    yield arrays
            finally:
                if not cursor.result.finished:
                    # Some drivers would read the rest of the result before they close it.
                    raw(reading.connection).cancel()

    def _require_unshifted(self, reading: Reading, place: int, described: Field) -> None:
        """Ask for the last value before 15 October 1582. If a later one comes, it is shifted."""
        link, sql, column = raw(reading.connection), reading.sql, reading.columns[place]
        name, running = sql.quote(column.name), link.running
        where = (*reading.rows.where, sql.compare(column, "<", old_calendar.first_day(described)))
        last = sql.render(Select(reading.rows.source, (f"MAX({name})",), where))
        latest = reading.connection.exec_driver_sql(last).scalar()
        link.running = running
        if old_calendar.may_be_shifted(latest):
            raise EtlError(
                f'{self.address}, column "{column.name}": it holds a day from 5 to 14 October '
                "1582, which this driver turns into one ten days later. Read it as text, with "
                f"CAST({name} AS VARCHAR(40)) in a query, or leave those rows out with where=."
            )


@functools.lru_cache(maxsize=32)
def _compiler(transport: Jdbc) -> sa.Dialect:
    return transport.compiler()
