"""A flavour and a transport together, and the pair that a URL stands for."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from etl import attempt
from etl.databases.address import Address, raise_alone
from etl.databases.catalogue import Catalogue
from etl.databases.flavour import Flavour
from etl.databases.idle import IdleConnections
from etl.databases.jdbc import address as jdbc
from etl.databases.model import Batches, Select
from etl.databases.registry import FOLDERS
from etl.databases.syntax import Syntax
from etl.databases.transport import Reading, Transport
from etl.errors import EtlError, TransientError, UsageError

# What `Connection.info` holds: the snapshot that it joined, and whether it was told to stop.
_SNAPSHOT, _CANCELLED = "snapshot", "cancelled"


@dataclass(frozen=True)
class Database:
    """One database, and the way to it. It is pickled into tasks, without any `idle` connections."""

    flavour: Flavour
    transport: Transport
    idle: IdleConnections | None = field(default=None, compare=False)
    doing: str = "read from"
    """What a job cannot do, in the message of an error."""

    @property
    def address(self) -> Address:
        return self.transport.address

    @property
    def sql(self) -> Syntax:
        return self.flavour.syntax(self.address, self.transport.alchemy)

    def catalogue(self, connection: sa.Connection) -> Catalogue:
        return self.flavour.catalogue(self.sql, connection)

    def with_row_security(self, allowed: bool) -> "Database":
        return replace(self, flavour=replace(self.flavour, row_security=allowed))

    def literal(self, value: Any) -> str | None:
        """Write what `Column.bound` selected as an exact literal, or None if there is none."""
        return self.sql.literal(value) if self.transport.is_exact(value) else None

    def read(self, reading: Reading) -> Batches:
        """Yield rows as `Transport.read` does."""
        return self.flavour.read(reading, self.transport)

    def probe(self) -> None:
        """Raise `EtlError` if this process lacks something that connecting needs."""
        with self.errors():
            self.transport.probe()

    def open(self, snapshot: str | None = None, locked: Select | None = None) -> sa.Connection:
        """Open a connection that joins a snapshot, or the lock that another holds on some rows."""
        connection = (self.idle and self.idle.take((self.flavour, snapshot))) or self._new(snapshot)
        if locked:
            with self.closing_on_error(connection):
                self.flavour.join(connection, locked)
        return connection

    def log_in(self) -> sa.Connection:
        """Open a connection that nothing has set up yet."""
        self.probe()
        with self.errors(connecting=True):
            return self.transport.engine.connect().execution_options(no_parameters=True)

    def _new(self, snapshot: str | None) -> sa.Connection:
        connection = self.log_in()
        with self.closing_on_error(connection):
            connection.info[_SNAPSHOT] = snapshot
            self.flavour.begin(connection, snapshot)
            if self.idle:
                self.flavour.mark(connection, snapshot)
        return connection

    def release(self, connection: sa.Connection) -> None:
        """Close a connection whose work has ended well, or keep it for another job."""
        if self.idle and not (connection.closed or connection.invalidated):
            snapshot = connection.info[_SNAPSHOT]
            with suppress(EtlError), self.closing_on_error(connection):
                # A cancel may still be on its way, and would end another job's statement.
                if _CANCELLED not in connection.info:
                    self.flavour.reset(connection, snapshot)
                    if self.idle.put(connection, (self.flavour, snapshot)):
                        return
        self.transport.close(connection)

    @contextmanager
    def opened(
        self, snapshot: str | None = None, locked: Select | None = None
    ) -> Iterator[sa.Connection]:
        """Keep a connection open for a block, whose exceptions pass unchanged."""
        connection = self.open(snapshot, locked)
        try:
            yield connection
        except BaseException:
            self.transport.close(connection)
            raise
        self.release(connection)

    @contextmanager
    def connect(
        self, snapshot: str | None = None, locked: Select | None = None
    ) -> Iterator[sa.Connection]:
        """Keep a connection open for a block, in which driver errors become `EtlError`."""
        with self.opened(snapshot, locked) as connection, self.errors():
            yield connection

    @contextmanager
    def closing_on_error(self, connection: sa.Connection) -> Iterator[None]:
        """As `errors`, and close the connection if the block fails."""
        try:
            with self.errors():
                yield
        except BaseException:
            self.transport.close(connection)
            raise

    @contextmanager
    def interruptible(self, connection: sa.Connection) -> Iterator[None]:
        """Have the connection's statement cancelled if the job stops during a block."""
        lock, info, is_over = threading.Lock(), connection.info, False

        def cancel() -> None:
            with lock:
                if is_over:
                    return
                info[_CANCELLED] = True
            with self.errors():
                self.transport.cancel(connection)

        try:
            with attempt.interruptible(cancel):
                yield
        finally:
            with lock:
                is_over = True

    @contextmanager
    def errors(self, connecting: bool = False) -> Iterator[None]:
        """Replace a driver's exception with an `EtlError` that holds no secret."""
        try:
            yield
        except (EtlError, MemoryError):
            raise
        except Exception as error:
            raise_alone(self._translate(error, connecting))

    def _translate(self, error: Exception, connecting: bool) -> EtlError:
        if isinstance(error, ImportError | sa.exc.NoSuchModuleError):
            return EtlError(self.transport.missing_driver(error))
        cause = getattr(error, "orig", None) or error
        message = self.address.scrub(self.transport.explain(cause) + self.flavour.advice(cause))
        lost = getattr(error, "connection_invalidated", False) or self.transport.is_transient(cause)
        kind = TransientError if lost or self.flavour.is_transient(cause) else EtlError
        doing = "connect to" if connecting else self.doing
        return kind(f"Cannot {doing} {self.address}: {message}")


def database_for(
    url: str | sa.URL | sa.Engine,
    user: str | None = None,
    password: str | None = None,
    jars: jdbc.Jars | None = None,
    driver: str | None = None,
) -> Database:
    """Return the database that a URL names. A folder is imported only when it is needed."""
    address: Address
    if over_jdbc := jdbc.is_jdbc(url):
        address = jdbc.parse(str(url), user, password, jars, driver)
    else:
        address = Address.parse(url.url if isinstance(url, sa.Engine) else url, user, password)
        address = replace(address, jars=jdbc.jar_paths(jars), driver=driver)
    database = Database(Flavour(address), Transport(address))
    if (folder := FOLDERS.get(address.scheme)) or over_jdbc:
        module = f"{folder}.urls" if folder else "jdbc.standard"
        database = importlib.import_module(f"etl.databases.{module}").database(address)
    if (jars or driver) and not (over_jdbc or isinstance(database.address, jdbc.JdbcAddress)):
        raise UsageError('jars and driver go with a JDBC URL, which starts with "jdbc:".')
    return database
