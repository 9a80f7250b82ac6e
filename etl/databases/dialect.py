"""Everything that differs between databases, with defaults that suit any SQLAlchemy URL."""

import datetime
import functools
import importlib.util
import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import plain, reflection, terminator
from etl.databases.address import Address
from etl.databases.model import Batches, Bound, Column, Relation, Select, Size
from etl.errors import EtlError, TransientError, UsageError, unknown

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Dialect:
    """One database, and how to talk to it. It is pickled into tasks, so it holds no connection."""

    address: Address
    row_security: bool = field(default=False, kw_only=True)
    """Whether a table may be read although its row-level security hides rows from this user."""

    drivers: ClassVar[dict[str, str]] = {}
    """SQLAlchemy's name and the module of each driver that a plain URL may use, best first."""
    extra: ClassVar[str | None] = None
    """The extra of this package that installs the best driver."""
    snapshots: ClassVar[bool] = False
    """Whether `export_snapshot` can succeed."""
    locks: ClassVar[bool] = False
    """Whether, without a snapshot, `hold` keeps a table from being replaced and lets writes by."""
    statement_snapshots: ClassVar[bool] = False
    """Whether, without a snapshot that can be shared, a single statement sees one moment."""
    quoted: ClassVar[str] = terminator.STANDARD_QUOTED
    """The pattern of a string or a quoted name."""
    comment: ClassVar[str] = terminator.STANDARD_COMMENT
    """The pattern of a comment."""
    row_values: ClassVar[bool] = False
    """Whether `(a, b) < (1, 2)` is understood, and served by an index."""
    several_distincts: ClassVar[bool] = True
    """Whether one statement may hold more than one `COUNT(DISTINCT ...)`."""

    # Connections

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

    @property
    def engine(self) -> sa.Engine:
        """This process's engine. Raises `EtlError` if the driver is missing."""
        with self.errors():
            return _engine(self)

    def probe(self) -> None:
        """Raise `EtlError` if this process lacks something that reading needs."""
        _ = self.engine

    def files(self) -> list[str]:
        """List the local files that hold the database, so that no job overwrites them."""
        return []

    def open(self, snapshot: str | None = None) -> sa.Connection:
        """Open a connection for reading. The caller must pass it to `close`."""
        with self.errors(connecting=True):
            connection = self.engine.connect().execution_options(no_parameters=True)
        with self.errors():
            try:
                self.begin(connection, snapshot)
            except BaseException:
                self.close(connection)
                raise
        return connection

    @contextmanager
    def connect(self, snapshot: str | None = None) -> Iterator[sa.Connection]:
        """Hold a connection for a block, in which driver errors become `EtlError`."""
        connection = self.open(snapshot)
        try:
            with self.errors():
                yield connection
        finally:
            self.close(connection)

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        """Set a new connection up: read-only, in `snapshot`, with fixed formats."""

    def close(self, connection: sa.Connection) -> None:
        """Drop the connection, without the rollback that would first drain an unread result."""
        if not connection.closed:
            connection.invalidate()
            connection.close()

    def cancel(self, connection: sa.Connection) -> None:
        """Stop the running statement. It is called from another thread."""
        raw = connection.connection.dbapi_connection
        if stop := getattr(raw, "cancel", None) or getattr(raw, "interrupt", None):
            stop()

    def export_snapshot(self, connection: sa.Connection) -> str | None:
        """Return a name by which other connections can see what this one sees, if there is one."""
        return None

    def hold(self, connection: sa.Connection, relation: Relation) -> None:
        """Take the lock that keeps TRUNCATE, RENAME and rewrites away until the connection ends."""
        connection.exec_driver_sql(self.render(Select(relation.sql, ("1",), limit=0))).all()

    def join(self, connection: sa.Connection, rows: Select) -> None:
        """Take a page's locks, or raise `TransientError` if they wait for DDL that waits for us."""

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        """Have all further statements see one moment, if that is possible."""
        return self.snapshots and not relation.outside_snapshot

    # Errors

    @contextmanager
    def errors(self, connecting: bool = False) -> Iterator[None]:
        """Replace a driver's exception, which may hold the password, leaving no chain to it."""
        try:
            yield
        except (EtlError, MemoryError):
            raise
        except Exception as error:
            translated = self._translate(error, connecting)
            try:
                raise translated from None
            finally:
                translated.__context__ = None

    def _translate(self, error: Exception, connecting: bool) -> EtlError:
        if isinstance(error, ImportError | sa.exc.NoSuchModuleError):
            return EtlError(self._missing_driver(error))
        cause = getattr(error, "orig", None) or error
        message = self.address.scrub(self.explain(cause))
        passing = getattr(error, "connection_invalidated", False) or self.is_transient(cause)
        doing = "connect to" if connecting else "read from"
        return (TransientError if passing else EtlError)(
            f"Cannot {doing} {self.address}: {message}"
        )

    def _missing_driver(self, error: Exception) -> str:
        backend = self.address.url.get_backend_name()
        if not isinstance(error, ImportError):
            return (
                f'SQLAlchemy has no dialect "{self.address.url.drivername}". Check the start of '
                f"the URL, or install the dialect, usually with: pip install sqlalchemy-{backend}"
            )
        module = (error.name or backend).partition(".")[0]
        if self.extra and module == next(iter(self.drivers.values())):
            return (
                f"No driver for {backend} is installed. Run: pip install "
                f'{_PACKAGES.get(module, module)} (the extra "dask-etl[{self.extra}]" includes it)'
            )
        return f"The driver {module} is missing. Run: pip install {_PACKAGES.get(module, module)}"

    def explain(self, error: BaseException) -> str:
        """Put a driver's error into words."""
        return str(error).strip() or type(error).__name__

    def is_transient(self, error: BaseException) -> bool:
        """Tell a fault that may pass from one that will not."""
        words = ("deadlock", "lock timeout", "lock wait", "lock request time out")
        return isinstance(error, ConnectionError) or any(w in str(error).lower() for w in words)

    def is_incomparable(self, error: BaseException) -> bool:
        """Tell whether the server refused to compare a key with one of its own values."""
        return False

    # The catalogue

    def schemas(self, connection: sa.Connection) -> list[str]:
        """List the schemas."""
        return sa.inspect(connection).get_schema_names()

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        """List the tables and views of a schema, or of the default one."""
        inspector = sa.inspect(connection)
        return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]

    def locate(self, connection: sa.Connection, table: str) -> tuple[str | None, str]:
        """Find the schema and the exact name of `table`, `schema.table` or their quoted forms."""
        known: list[str] = []
        for schema, name in reflection.readings(table):
            if schema is not None:
                # Some dialects list each schema as catalogue.schema.
                listed = self.schemas(connection)
                schema = reflection.match(schema, [*listed, *(s.split(".")[-1] for s in listed)])
                if schema is None:
                    continue
            names = self.tables(connection, schema)
            if found := reflection.match(name, names):
                return schema, found
            known += [f"{schema}.{each}" if schema else each for each in names]
        raise UsageError(f"{self.address}: {unknown('table', table, known)}")

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        """Read the columns and indexes of a table or view that `locate` found."""
        sql = self.qualify(schema, name)
        try:
            return reflection.table(connection, schema, name, sql)
        except (sa.exc.ProgrammingError, NotImplementedError):
            # Some dialects cannot reflect. A result's header still gives the types.
            connection.rollback()
            is_view = name in sa.inspect(connection).get_view_names(schema)
            return Relation(sql, self.header(connection, sql), definition="a view" * is_view)

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        """Find the columns of a query without running it."""
        source = self.subquery(query)
        return Relation(source, self.header(connection, source), definition=query)

    def header(self, connection: sa.Connection, source: str) -> tuple[Column, ...]:
        """Describe the columns of a table or subquery from the header of its empty result."""
        empty = self.render(Select(source, ("*",), where=("1 = 0",)))
        with connection.exec_driver_sql(empty) as result:
            return reflection.described(result.cursor.description)

    def examine(
        self, connection: sa.Connection, relation: Relation, where: Sequence[str]
    ) -> Relation:
        """Add to a relation whatever could make two runs of it, under these filters, differ."""
        return relation

    def refine(
        self, connection: sa.Connection, rows: Select, columns: Sequence[Column]
    ) -> Sequence[Column]:
        """Correct the types of the chosen columns, where the catalogue does not enforce them."""
        return columns

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        """Return the column to read when `schema=` asks for another type. A cast follows."""
        # Text is taken as the database writes it, which keeps what Arrow's type cannot hold.
        if pa.types.is_string(wanted) and not pa.types.is_binary(column.type):
            return replace(column, type=wanted, comparable=False)
        return column

    def size(self, connection: sa.Connection, relation: Relation) -> Size:
        """Look up a table's size without scanning it."""
        return Size()

    # Writing SQL

    def quote(self, name: str) -> str:
        """Quote an identifier where it needs it."""
        return self._single_percents(self.engine.dialect.identifier_preparer.quote(name))

    def qualify(self, schema: str | None, name: str) -> str:
        """Write a table's full name."""
        return f"{self.quote(schema)}.{self.quote(name)}" if schema else self.quote(name)

    def subquery(self, query: str) -> str:
        """Write a query so that it can follow FROM, even if it ends in a comment."""
        return f"({query}\n) q" if "--" in query or "#" in query else f"({query}) q"

    def compile(self, statement: sa.ClauseElement) -> str:
        """Turn a SQLAlchemy statement into text, with its parameters as literals."""
        options = {"literal_binds": True}
        with self.errors():
            compiled = statement.compile(dialect=self.engine.dialect, compile_kwargs=options)
        return self._single_percents(str(compiled))

    def _single_percents(self, sql: str) -> str:
        # Statements run without parameters, so the driver does not undo SQLAlchemy's doubling.
        doubled = self.engine.dialect.paramstyle in ("format", "pyformat")
        return sql.replace("%%", "%") if doubled else sql

    def render(self, select: Select) -> str:
        """Write a statement, with the database's own words for offset and limit."""
        source = sa.table(sa.quoted_name(select.source, quote=False))
        statement: sa.ClauseElement = (
            sa.select(*map(sa.literal_column, select.columns))
            .select_from(source)
            .where(*map(sa.literal_column, select.where))
            .order_by(*map(sa.literal_column, select.order))
            .offset(select.offset or None)
            .limit(select.limit)
        )
        return self.compile(statement)

    def literal(self, value: Any) -> str | None:
        """Write what `Column.bound` selected as an exact literal, or None if there is none."""
        return self.constant(value)

    def constant(self, value: Any) -> str | None:
        """Write a Python value as an exact literal, or None if there is none."""
        if isinstance(value, float | Decimal) and not math.isfinite(value):
            return None
        if isinstance(value, Decimal):
            return format(value, "f")
        if isinstance(value, uuid.UUID):
            value = str(value)
        if isinstance(value, str | int | float | datetime.date | datetime.time):
            return self.compile(sa.literal(value))
        return None

    def is_null(self, expression: str) -> str:
        """Write the test for NULL."""
        return f"{expression} IS NULL"

    def sort_terms(self, column: Column) -> Sequence[str]:
        """Write ORDER BY terms under which only identical values of the column tie."""
        return [self.quote(column.name)]

    # Planning and reading

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        """Narrow `rows` to about `fraction` of them, at random, or return None if it cannot."""
        return None

    def address_bounds(self, size: Size, pages: int) -> list[Bound] | None:
        """Cut the physical addresses into ranges, if they are known without a scan.

        Such addresses change when a row is updated, so they are used only within a snapshot.
        """
        return None

    def statement(self, rows: Select, columns: Sequence[Column]) -> str:
        """Write the statement for a fast reader, which takes values in the server's own text."""
        selected = tuple(column.fetch.format(self.quote(column.name)) for column in columns)
        return self.render(replace(rows, columns=selected))

    def fetch(self, column: Column) -> str:
        """Write the expression that the plain reader selects."""
        return column.fetch.format(self.quote(column.name))

    def batches(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        """Call `read`, with whatever the server needs around it on any driver."""
        return self.read(connection, rows, columns, fetch_size)

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        """Yield the rows, a few megabytes at a time, as one array for each column.

        An array has its column's type, or holds text for `etl.databases.values` to parse. The plain
        reader is this method; a fast reader overrides it.
        """
        sql = self.render(replace(rows, columns=tuple(map(self.fetch, columns))))
        return plain.read(connection, sql, columns, fetch_size)


_PACKAGES = {
    "psycopg2": "psycopg2-binary",
    "psycopg": '"psycopg[binary]"',
    "MySQLdb": "mysqlclient",
}


@functools.lru_cache(maxsize=32)
def _engine(dialect: Dialect) -> sa.Engine:
    return dialect.create_engine()


def standard_sql(select: Select) -> str:
    """Write a statement with LIMIT and OFFSET, on one line."""
    sql = f"SELECT {', '.join(select.columns)} FROM {select.source}"
    if select.where:
        sql += f" WHERE {' AND '.join(select.where)}"
    if select.order:
        sql += f" ORDER BY {', '.join(select.order)}"
    if select.limit is not None:
        sql += f" LIMIT {select.limit}"
    return f"{sql} OFFSET {select.offset}" if select.offset else sql
