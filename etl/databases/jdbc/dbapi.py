"""A Python database API (PEP 249) on a JDBC driver, so that SQLAlchemy can sit on top.

JPype's own turns autocommit off, which a database without transactions refuses, and makes a call
into Java for each value.
"""

import datetime
import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, ClassVar

import pyarrow as pa

from etl.databases.address import raise_alone
from etl.databases.jdbc import jvm
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.jvm import java
from etl.databases.jdbc.kinds import GETTERS, KINDS, SERVER_TEXT, Field, Getter
from etl.databases.jdbc.transfer import Result
from etl.values.batches import BATCH_BYTES

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"
Binary = bytes

_MOST_FETCHED = 4096
_ADVICE = {
    "java.lang.NoClassDefFoundError": "The driver needs another jar: add it to jars=.",
    "java.lang.OutOfMemoryError": (
        "Pass a small fetch_size, or give Java more memory with JAVA_TOOL_OPTIONS=-Xmx4g."
    ),
}


class Error(Exception):
    """What a driver threw, with the five-letter SQLSTATE and the maker's own code, if any."""

    def __init__(self, message: str, sqlstate: str = "", code: int = 0) -> None:
        super().__init__(message)
        self.sqlstate, self.code = sqlstate, code


class ProgrammingError(Error):
    """A statement is wrong, or not allowed."""


class NotSupportedError(Error):
    """The database lacks a feature."""


class IntegrityError(Error):
    """A row breaks a constraint."""


class DataError(Error):
    """A value does not suit its type."""


_BY_STATE = {"42": ProgrammingError, "0A": NotSupportedError, "23": IntegrityError, "22": DataError}


def is_disconnect(error: BaseException) -> bool:
    """Tell whether an error ended the connection."""
    return isinstance(error, Error) and error.sqlstate.startswith("08")


def _translate(thrown: Any, address: JdbcAddress) -> Error:
    if isinstance(thrown, java("java.sql.BatchUpdateException")):
        thrown = thrown.getNextException() or thrown  # The first only says that a row failed.
    from_sql = isinstance(thrown, java("java.sql.SQLException"))
    message = str(thrown.getMessage() if from_sql else thrown.toString()).strip()
    if (cause := thrown.getCause()) and str(cause.getMessage()) not in message:
        message += f" ({cause.getMessage() or cause.toString()})"
    advice = _ADVICE.get(str(thrown.getClass().getName()), "")
    message = address.scrub(f"{message} {advice}".strip())
    if not from_sql:
        return Error(message)
    state = str(thrown.getSQLState() or "")
    return _BY_STATE.get(state[:2], Error)(message, state, int(thrown.getErrorCode()))


class Cursor:
    """Runs statements. A subclass adapts it to one driver."""

    getters: ClassVar[Mapping[str, Getter]] = GETTERS
    rewrites_text: ClassVar[bool] = False
    """Whether the driver changes the server's text, unless `Syntax.unparsed` prevents that."""
    first_fetch: ClassVar[int] = 1000
    """The rows of the first round trip. Most drivers keep to it, and 0 leaves it to them."""
    settings: ClassVar[Mapping[str, str]] = {}
    """Settings of the driver, unless the URL has them."""
    fixed: ClassVar[Mapping[str, str | None]] = {}
    """Settings that exact values depend on, whatever the URL has. None leaves one unset."""

    arraysize = 1

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        self.fields: Sequence[Field] = ()
        self.rowcount = -1
        self.fetch_size: int | None = None
        self._statement: Any = None
        self._rows: Iterator[tuple[Any, ...]] = iter(())

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        """The columns of the result."""
        return [self.describe(place, field) for place, field in enumerate(self.fields, 1)] or None

    def describe(self, place: int, field: Field) -> tuple[Any, ...]:
        """Return the description of one column."""
        return field.name, field.type_name, None, None, field.precision, field.scale, field.nullable

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Run a statement."""
        self.close()
        link = self.connection.java
        with self.connection.errors():
            statement = link.prepareStatement(sql) if parameters else link.createStatement()
            self._statement = self.connection.running = statement
            if size := self.opening_fetch():
                statement.setFetchSize(size)
            for place, value in enumerate(parameters, 1):
                statement.setObject(place, _to_java(value))
            if not (statement.execute() if parameters else statement.execute(sql)):
                self.rowcount = int(statement.getUpdateCount())
                return
            self.result = Result(statement)
            self.fields = _fields(self.result.call("getMetaData()"))
            self._rows = self._python_rows()

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run a statement once for each row of parameters."""
        for parameters in rows:
            self.execute(sql, parameters)
        self.rowcount = -1

    def opening_fetch(self) -> int:
        """Return the fetch size to set before a statement runs."""
        return self.fetch_size or self.first_fetch

    def calendar_places(self) -> list[int]:
        """List the places of the columns that the driver passes through a calendar and a zone."""
        dated = (p for p, field in enumerate(self.fields) if field.kind in ("date", "timestamp"))
        return [] if self.getters is SERVER_TEXT else list(dated)

    def batches(self, size: int = BATCH_BYTES) -> Generator[list[pa.Array], None, None]:
        """Yield the rows, as an array of text or bytes for each column."""
        if self.calendar_places():
            jvm.require_fixed_zone()
        result, getters = self.result, tuple(self.getters[field.kind] for field in self.fields)
        fetch = self.opening_fetch()
        adapts = fetch > 0 and not self.fetch_size
        rows = fetch if adapts else 1000
        while not result.finished:
            with self.connection.errors():
                arrays = result.batch(getters, rows)
            if not (count := len(arrays[0])):
                return
            rows = size * count // (1 + sum(array.nbytes for array in arrays)) + 1
            if adapts and not result.finished:
                fetch = min(rows, 16 * fetch, _MOST_FETCHED)
                rows = rows if fetch == _MOST_FETCHED else fetch
                with suppress(Error), self.connection.errors():  # It is only a hint.
                    result.call("setFetchSize(int)", fetch)
            yield arrays

    def python(self, field: Field, values: pa.Array) -> list[Any]:
        """Turn a column of a batch into Python's values."""
        convert = KINDS[field.kind].python
        if field.kind == "binary":
            return list(values.to_pylist())
        raw = values.view(pa.binary()).to_pylist()
        return [None if each is None else convert(each.decode(errors="replace")) for each in raw]

    def _python_rows(self) -> Iterator[tuple[Any, ...]]:
        for arrays in self.batches():
            yield from zip(*map(self.python, self.fields, arrays), strict=True)

    def fetchone(self) -> tuple[Any, ...] | None:
        """Return the next row."""
        return next(self._rows, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        """Return the next rows."""
        return list(itertools.islice(self._rows, size or self.arraysize))

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Return the remaining rows."""
        return list(self._rows)

    def close(self) -> None:
        """Close the statement, and with it the result."""
        statement, self._statement = self._statement, None
        self.fields, self._rows = (), iter(())
        if statement is not None:
            with suppress(Error), self.connection.errors():  # The connection may be lost.
                statement.close()


def _fields(described: Any) -> list[Field]:
    return [
        Field(
            str(described.getColumnLabel(place)),
            int(described.getColumnType(place)),
            str(described.getColumnTypeName(place)),
            int(described.getPrecision(place)),
            int(described.getScale(place)),
            bool(described.isNullable(place)),
        )
        for place in range(1, described.getColumnCount() + 1)
    ]


def _to_java(value: Any) -> Any:
    if isinstance(value, Decimal):
        return java("java.math.BigDecimal")(str(value))
    if isinstance(value, datetime.datetime):
        return java("java.sql.Timestamp").valueOf(value.isoformat(" "))
    if isinstance(value, datetime.date | datetime.time):
        return java(f"java.sql.{type(value).__name__.title()}").valueOf(value.isoformat())
    return java("byte[]")(value) if isinstance(value, bytes) else value


class Connection:
    """A `java.sql.Connection`, in a transaction if its database has them."""

    def __init__(self, address: JdbcAddress, cursors: type[Cursor] = Cursor) -> None:
        self.address, self.cursors = address, cursors
        self.running: Any = None
        login = {"user": address.url.username, "password": address.url.password}
        address = address.without(*map(str.lower, cursors.fixed))
        unset = {k: v for k, v in cursors.settings.items() if address.setting(k) is None}
        properties = java("java.util.Properties")()
        for name, value in {**unset, **dict(address.added), **cursors.fixed, **login}.items():
            if value is not None:
                properties.setProperty(name, value)
        driver = jvm.driver(address)
        with self.errors():
            # Drivers look for their plug-ins through the thread's class loader.
            thread = java("java.lang.Thread").currentThread()
            thread.setContextClassLoader(driver.getClass().getClassLoader())
            self.java = driver.connect(address.text, properties)
        if self.java is None:
            raise Error(f"The driver {driver.getClass().getName()} does not take this URL.")
        self.has_transactions = False
        # Some drivers stream only inside a transaction, and some databases refuse to start one.
        with suppress(Error), self.errors():
            self.java.setAutoCommit(False)
            self.has_transactions = True

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Replace a Java exception, which neither pickles nor hides the password."""
        failures = java("java.lang.Throwable")
        try:
            yield
        except failures as thrown:
            raise_alone(_translate(thrown, self.address))

    def cursor(self) -> Cursor:
        """Make a cursor."""
        return self.cursors(self)

    def cancel(self) -> None:
        """Stop the running statement, from any thread."""
        if self.running is not None:
            with suppress(Error), self.errors():  # It may have ended, and not all drivers can.
                self.running.cancel()

    def commit(self) -> None:
        """End the transaction."""
        if self.has_transactions:
            with self.errors():
                self.java.commit()

    def rollback(self) -> None:
        """Undo the transaction."""
        if self.has_transactions:
            with self.errors():
                self.java.rollback()

    def close(self) -> None:
        """Close the connection. Some drivers refuse that during a transaction, and some commit."""
        with suppress(Error):
            self.rollback()
        with suppress(Error), self.errors():
            self.java.close()


connect = Connection
