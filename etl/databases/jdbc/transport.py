"""Connections, errors and the reader of every database that is reached through JDBC."""

import datetime
import functools
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from etl.databases.jdbc import dbapi, jvm
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.kinds import Field, Nanoseconds
from etl.databases.model import Batches, Select
from etl.databases.transport import Reading, Transport, raw
from etl.errors import EtlError

# The server could not be reached, or turned the login down. Trying again would not help.
_REFUSED = ("08001", "08004")

# Java's old calendar lacks 5 to 14 October 1582, and turns each into the day ten days later.
# Many drivers use it, some even behind `java.time`. So a day from 15 to 24 October may be shifted.
_GAP_MONTH, _FIRST_SHIFTED, _AFTER_SHIFTED = "1582-10-", "1582-10-15", "1582-10-25"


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
        return state.startswith(("08", "40", "HYT00")) and state not in _REFUSED

    def is_exact(self, value: Any) -> bool:
        # A shifted bound could pass the next one, and pages would overlap.
        return not _may_be_shifted(value)

    def read(self, reading: Reading) -> Batches:
        reading = reading.unparsed() if self.cursors.rewrites_text else reading
        with closing(raw(reading.connection).cursor()) as cursor:
            cursor.fetch_size = reading.fetch_size
            cursor.execute(reading.statement)
            try:
                unchecked = cursor.calendar_places()
                for arrays in cursor.batches(reading.batch_bytes):
                    for place in list(unchecked):
                        if pc.starts_with(arrays[place], _GAP_MONTH).true_count:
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
        kind = datetime.date if described.kind == "date" else datetime.datetime
        where = (*reading.rows.where, sql.compare(column, "<", kind.fromisoformat(_FIRST_SHIFTED)))
        last = sql.render(Select(reading.rows.source, (f"MAX({name})",), where))
        latest = reading.connection.exec_driver_sql(last).scalar()
        link.running = running
        if _may_be_shifted(latest):
            raise EtlError(
                f'{self.address}, column "{column.name}": it holds a day from 5 to 14 October '
                "1582, which this driver turns into one ten days later. Read it as text, with "
                f"CAST({name} AS VARCHAR(40)) in a query, or leave those rows out with where=."
            )


def _may_be_shifted(value: object) -> bool:
    """Tell whether a value, as the database API gives it, may have been shifted."""
    if isinstance(value, Nanoseconds):
        return _FIRST_SHIFTED <= value.text < _AFTER_SHIFTED
    return isinstance(value, datetime.date) and _FIRST_SHIFTED <= value.isoformat() < _AFTER_SHIFTED


@functools.lru_cache(maxsize=32)
def _compiler(transport: Jdbc) -> sa.Dialect:
    return transport.compiler()
