"""The databases that the shared suite runs on. To add one, append a `Backend` to `BACKENDS`."""

import os
import uuid
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest
import sqlalchemy as sa

import etl
from etl.databases.database import database_for
from etl.databases.jdbc.transport import Jdbc
from etl.databases.mysql.wire import Wire
from etl.databases.postgres.copy import Copy
from etl.databases.sqlite.transport import Sqlite3
from etl.databases.transport import Transport


@dataclass(frozen=True)
class Backend:
    """How to reach a database, and how its SQL differs.

    `url(request)` gives the URL to read from, and may use fixtures or skip. `runner(url)` is a
    context manager for a function that runs one statement; by default it goes through SQLAlchemy.
    `types` renames the standard types that the suite uses.
    `lacks` maps each type or feature that it does not have, as `Database.needs` asks for them, to
    the exception with which a test that needs it fails.
    `database` is a subclass of `Database`, for differences beyond these.
    """

    name: str
    url: Callable[[pytest.FixtureRequest], str]
    options: Callable[[pytest.FixtureRequest], dict] = lambda request: {}
    runner: Callable | None = None
    types: dict[str, str] = field(default_factory=dict)
    lacks: dict[str, type[Exception]] = field(default_factory=dict)
    quote: str = '"'
    typed_literals: bool = True
    database: type | None = None


@contextmanager
def sqlalchemy_runner(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)

    def run(sql):
        with engine.begin() as connection:
            result = connection.execution_options(no_parameters=True).exec_driver_sql(sql)
            return result.all() if result.returns_rows else None

    yield run


class Database:
    """Makes tables with fresh names in one backend, and reads them with the code under test."""

    def __init__(self, backend, url, options, run):
        self.backend, self.url, self.options, self.run = backend, url, options, run
        self.undo, self.made = [], []

    @property
    def family(self):
        """The kind of server, whatever its version and driver. MariaDB counts as "mysql"."""
        name = self.backend.name.removeprefix("jdbc-")
        return {"mariadb": "mysql", "mysql8": "mysql", "postgres18": "postgres"}.get(name, name)

    def needs(self, feature):
        """Expect the test to fail, in the way that the backend names, if it lacks a feature."""
        if raises := self.backend.lacks.get(feature):
            reason = f"{self.backend.name} has no {feature}"
            self.request.applymarker(pytest.mark.xfail(reason=reason, raises=raises, strict=True))

    def type(self, standard):
        self.needs(standard)
        return self.backend.types.get(standard, standard)

    def quote(self, name):
        mark = self.backend.quote
        return mark + name.replace(mark, mark * 2) + mark

    def literal(self, value):
        """Write None, a number, text, a date or a time. Wrap ready SQL in `Sql`."""
        if value is None:
            return "NULL"
        if isinstance(value, Sql):
            return str(value)
        if isinstance(value, str):
            text = value.replace("\\", "\\\\") if self.backend.quote == "`" else value
            return "'" + text.replace("'", "''") + "'"
        if hasattr(value, "isoformat"):
            word = {"datetime": "TIMESTAMP"}.get(type(value).__name__, type(value).__name__.upper())
            return f"{word if self.backend.typed_literals else ''} '{value}'"
        return repr(value) if isinstance(value, float) else str(value)

    def storable(self, value):
        """Return the nearest value that the database and its driver have."""
        return value

    def create(self, kind, definition, name=None):
        name = name or f"t_{uuid.uuid4().hex[:12]}"
        self.run(f"CREATE {kind} {name} {definition}")
        self.undo.append(f"DROP {kind} {name}")
        return name

    def table(self, columns, rows=(), name=None):
        name = self.create("TABLE", f"({columns})", name)
        self.insert(name, rows)
        return name

    def insert(self, table, rows):
        rows = [f"({', '.join(map(self.literal, row))})" for row in rows]
        for start in range(0, len(rows), 500):
            self.run(f"INSERT INTO {table} VALUES {', '.join(rows[start : start + 500])}")

    def index(self, table, columns, unique=False):
        kind = "UNIQUE INDEX" if unique else "INDEX"
        self.run(f"CREATE {kind} i_{uuid.uuid4().hex[:12]} ON {table} ({columns})")

    def read(self, table=None, **options):
        return etl.read_sql(self.url, table, **self.options | options)

    @property
    def target_url(self):
        """The URL to write to, which goes with the `options`."""
        return self.url

    def write(self, dataset, table, **options):
        return dataset.write_sql(self.target_url, table, **self.options | options)

    def fresh_name(self):
        """Name a table that the code under test may make. It is dropped afterwards."""
        self.made.append(f"w_{uuid.uuid4().hex[:12]}")
        return self.made[-1]

    def tables(self):
        database = database_for(self.url, **self.options)
        if not all(map(os.path.exists, database.transport.files())):
            return []
        with database.connect() as connection:
            return database.catalogue(connection).tables(None)


def pages(dataset):
    """Read each page of a dataset's plan by itself, without a snapshot."""
    return [part.compute(scheduler="sync") for part in dataset.to_delayed()]


def rows_of(table):
    """Return the rows of an Arrow table as tuples."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def read_both_ways(db, table=None, **options):
    """Read with the database's own reader, and make sure that the plain one agrees."""
    dataset = db.read(table, **options)
    fast = dataset.to_arrow()
    with pytest.MonkeyPatch.context() as patch:
        for fast_reader in (Copy, Wire, Sqlite3, Jdbc):
            patch.setattr(fast_reader, "read", Transport.read)
        plain = dataset.to_arrow()
    fast.validate(full=True)
    assert fast.schema == plain.schema == dataset.schema
    # As text, NaN equals NaN, and 0.0 differs from -0.0.
    assert repr(fast.to_pydict()) == repr(plain.to_pydict())
    return fast


class Sql(str):
    """An expression to insert as it is."""


@contextmanager
def open_database(backend, request):
    url = backend.url(request)
    with (backend.runner or sqlalchemy_runner)(url) as run:
        database = (backend.database or Database)(backend, url, backend.options(request), run)
        database.request = request
        try:
            yield database
        finally:
            for statement in reversed(database.undo):
                database.run(statement)
            for name in set(database.made).intersection(database.tables() if database.made else ()):
                database.run(f"DROP TABLE {database.quote(name)}")


@contextmanager
def _duckdb_runner(url):
    """Keep the file open, or DuckDB would load it anew for each connection."""
    with sa.create_engine(url, poolclass=sa.NullPool).connect(), sqlalchemy_runner(url) as run:
        yield run


def _file_url(scheme):
    return lambda request: f"{scheme}:///{request.getfixturevalue('tmp_path')}/source.db"


POSTGRES = Backend("postgres", lambda request: request.getfixturevalue("postgres_url"))
MARIADB = Backend(
    "mariadb",
    lambda request: request.getfixturevalue("mysql_url"),
    types={"TIMESTAMP": "DATETIME(6)", "TIME": "TIME(6)"},
    lacks={"times of day": AssertionError},
    quote="`",
)
POSTGRES18 = Backend("postgres18", lambda request: request.getfixturevalue("postgres18_url"))
MYSQL8 = replace(
    MARIADB,
    name="mysql8",
    url=lambda request: request.getfixturevalue("mysql8_url"),
    lacks=MARIADB.lacks | {"UUID": sa.exc.ProgrammingError},
)
SQLITE = Backend(
    "sqlite",
    _file_url("sqlite"),
    lacks={
        "schemas": sa.exc.OperationalError,
        "stored functions": sa.exc.OperationalError,
        "exact decimals": AssertionError,
    },
    typed_literals=False,
)
# It has no folder here, so it goes through the general flavour and the plain reader.
DUCKDB = Backend(
    "duckdb",
    _file_url("duckdb"),
    runner=_duckdb_runner,
    lacks={
        **dict.fromkeys(["index catalogue", "filter push-down", "other processes"], AssertionError),
        "key of a failed check": AssertionError,
        "keys to the same table": (etl.EtlError, sa.exc.ProgrammingError),
        "cascades": sa.exc.ProgrammingError,
    },
)

BACKENDS = [POSTGRES, POSTGRES18, MARIADB, MYSQL8, SQLITE, DUCKDB]
