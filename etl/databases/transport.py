"""What differs between drivers: connecting, errors, cancelling, and moving rows."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import sqlalchemy as sa

from etl.databases import plain
from etl.databases.address import Address
from etl.databases.model import Batches, Column, Select
from etl.databases.syntax import Syntax
from etl.values.batches import BATCH_BYTES

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Reading:
    """Some columns of some rows, to be read on an open connection."""

    connection: sa.Connection
    sql: Syntax
    rows: Select
    columns: Sequence[Column]
    fetch_size: int | None = None
    batch_bytes: int = BATCH_BYTES

    @property
    def statement(self) -> str:
        """The SELECT statement."""
        selected = tuple(each.fetch.format(self.sql.quote(each.name)) for each in self.columns)
        return self.sql.render(replace(self.rows, columns=selected))

    def unparsed(self) -> "Reading":
        """Return the reading for a driver that would change values by parsing them."""
        return replace(self, columns=list(map(self.sql.unparsed, self.columns)))


@dataclass(frozen=True)
class Transport:
    """Any DB-API driver, through SQLAlchemy. A subclass has a faster way for some drivers."""

    address: Address

    drivers: ClassVar[dict[str, str]] = {}
    """SQLAlchemy's name and the module of each driver that a plain URL may use, best first."""
    packages: ClassVar[dict[str, str]] = {}
    """What to install for a module, where that has another name."""
    extra: ClassVar[str | None] = None
    """The extra of this package that installs the best driver."""

    def create_engine(self) -> sa.Engine:
        """Make an engine without a pool, so that no connection outlives its use."""
        url = self.address.url
        if self.drivers and "+" not in url.drivername:
            found = (n for n, module in self.drivers.items() if importlib.util.find_spec(module))
            url = url.set(drivername=f"{url.drivername}+{next(found, next(iter(self.drivers)))}")
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=self.connect_args(url))

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        """Return arguments for the driver's `connect`."""
        return {}

    @functools.cached_property
    def engine(self) -> sa.Engine:
        """This process's engine. It is asked for with each name that is quoted."""
        return _engine(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "engine"}

    def alchemy(self) -> sa.Dialect:
        """Return the SQLAlchemy dialect that writes the user's own statements."""
        return self.engine.dialect

    def probe(self) -> None:
        """Raise if this process lacks something that connecting needs."""
        _ = self.engine

    def files(self) -> list[str]:
        """List the local files that hold the database, so that no job overwrites them."""
        return []

    def close(self, connection: sa.Connection) -> None:
        """Drop the connection, without the rollback that would first drain an unread result."""
        if not connection.closed:
            connection.invalidate()
            connection.close()

    def cancel(self, connection: sa.Connection) -> None:
        """Stop the running statement. It is called from another thread."""
        link = raw(connection)
        if stop := getattr(link, "cancel", None) or getattr(link, "interrupt", None):
            stop()

    def missing_driver(self, error: Exception) -> str:
        """Say what to install."""
        backend = self.address.scheme
        if not isinstance(error, ImportError):
            return (
                f'SQLAlchemy has no dialect "{self.address.url.drivername}". Check the start of '
                f"the URL, or install the dialect, usually with: pip install sqlalchemy-{backend}"
            )
        module = (error.name or backend).partition(".")[0]
        package = self.packages.get(module, module)
        if self.extra and module == next(iter(self.drivers.values())):
            return (
                f"No driver for {backend} is installed. Run: pip install "
                f'{package} (the extra "dask-etl[{self.extra}]" includes it)'
            )
        return f"The driver {module} is missing. Run: pip install {package}"

    def explain(self, error: BaseException) -> str:
        """Put a driver's error into words."""
        return str(error).strip() or type(error).__name__

    def is_transient(self, error: BaseException) -> bool:
        """Tell whether the connection failed in a way that may pass."""
        return isinstance(error, ConnectionError)

    def is_exact(self, value: Any) -> bool:
        """Tell whether a value that the driver gave is sure to be the stored one."""
        return True

    def read(self, reading: Reading) -> Batches:
        """Yield the rows, a few megabytes at a time, as one array for each column.

        An array has its column's type, or holds text for `etl.databases.values` to parse, or is
        made by its `with_misfits`.
        """
        return read_plainly(reading)


def read_plainly(reading: Reading) -> Batches:
    """Read through the driver's own cursor."""
    reading = reading.unparsed()
    sql, columns = reading.statement, reading.columns
    return plain.read(reading.connection, sql, columns, reading.fetch_size, reading.batch_bytes)


@functools.lru_cache(maxsize=32)
def _engine(transport: Transport) -> sa.Engine:
    return transport.create_engine()


def raw(connection: sa.Connection) -> Any:
    """Return the driver's own connection, beneath SQLAlchemy's."""
    return connection.connection.dbapi_connection


def error_code(error: BaseException) -> int:
    """Return the number that the server gave an error, through any driver, or 0."""
    cause = getattr(error, "orig", None) or error
    code = getattr(cause, "code", None) or next(iter(cause.args), None)
    if isinstance(code, int):
        return code
    found = re.search(r"\((-\d+)\)", str(cause))  # ODBC puts it at the end of the message.
    return int(found[1]) if found else 0


def is_refused(connection: sa.Connection, statement: str, *codes: int) -> bool:
    """Run a statement, and tell whether it fails with one of these codes. Others are raised."""
    try:
        if (result := connection.exec_driver_sql(statement)).returns_rows:
            result.all()
    except sa.exc.DBAPIError as error:
        if error_code(error) not in codes:
            raise
        return True
    return False
