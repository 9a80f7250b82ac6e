"""The databases on which the shared suite runs through real JDBC drivers."""

import datetime as dt
import functools
import re
import socket
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import sqlalchemy as sa

import etl
from etl.databases.jdbc import address, dbapi, jvm
from tests.databases import backends
from tests.databases.backends import Backend, Database
from tests.databases.jdbc import jars
from tests.services.daemon import listening


def jdbc_url(native, scheme):
    url = sa.make_url(native)
    login = f"user={url.username}&password={url.password}"
    return f"jdbc:{scheme}://{url.host}:{url.port}/{url.database}?{login}"


@contextmanager
def jdbc_runner(url, **options):
    with closing(dbapi.connect(address.parse(url, **options))) as connection:

        def run(sql):
            with closing(connection.cursor()) as cursor:
                cursor.execute(sql)
                rows = cursor.fetchall()
            connection.commit()
            return rows

        yield run


def _through_jdbc(native, scheme, jar):
    """The same server, set up by its native driver, and read and written by its JDBC driver."""

    class Twin(Database):
        def read(self, table=None, **options):
            return etl.read_sql(jdbc_url(self.url, scheme), table, **self.options | options)

        @property
        def target_url(self):
            return jdbc_url(self.url, scheme)

        def tables(self):
            return Database(self.backend, self.url, {}, self.run).tables()

    return replace(
        native,
        name=f"jdbc-{native.name}",
        options=lambda request: {"jars": jars.needed(request, jar)},
        database=Twin,
    )


@functools.cache
def derby_url():
    """Start Derby's network server in this process's JVM, where it runs until the process ends."""
    system = jvm.java("java.lang.System")
    system.setProperty("derby.stream.error.method", "java.io.OutputStream.nullOutputStream")
    system.setProperty("derby.locks.waitTimeout", "15")
    embedded = address.parse("jdbc:derby:memory:suite;create=true", jars=jars.paths(*jars.DERBY))
    dbapi.connect(embedded).close()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loader = jvm.driver(embedded).getClass().getClassLoader()
    control = jvm.java(loader.loadClass("org.apache.derby.drda.NetworkServerControl"))
    control(jvm.java("java.net.InetAddress").getByName("127.0.0.1"), port).start(None)
    deadline = time.monotonic() + 60
    while not listening(port) and time.monotonic() < deadline:
        time.sleep(0.05)
    return f"jdbc:derby://127.0.0.1:{port}/memory:suite"


def _keep_case(sql):
    """Quote the suite's lower-case names, which Derby would put in upper case."""
    word = r"""--.*|'[^']*'|"[^"]*"|\b([a-z]\w*)"""
    return re.sub(word, lambda found: f'"{found[1]}"' if found[1] else found[0], sql)


class _DerbyDatabase(Database):
    def __init__(self, backend, url, options, run):
        super().__init__(backend, url, options, lambda sql: run(_keep_case(sql)))

    def literal(self, value):
        if hasattr(value, "isoformat"):
            return f"'{value}'"
        return f"{value:.17E}" if isinstance(value, float) else super().literal(value)

    def storable(self, value):
        if value == dt.date(1582, 10, 10):  # Derby would store the 20th.
            return dt.date(1582, 10, 4)
        return value.replace(microsecond=0) if isinstance(value, dt.time) else value

    def create(self, kind, definition, name=None):
        name = super().create(kind, definition, name)
        self.undo[-1] += " RESTRICT" * (kind == "SCHEMA")
        return name

    def read(self, table=None, **options):
        for name in {"query", "where"} & options.keys():
            if isinstance(options[name], str):
                options[name] = _keep_case(options[name])
        return super().read(table, **options)


DERBY = Backend(
    "jdbc-derby",
    lambda request: jars.needed(request, *jars.DERBY) and derby_url(),
    options=lambda request: {"jars": jars.paths(*jars.DERBY)},
    runner=lambda url: jdbc_runner(url, jars=jars.paths(*jars.DERBY)),
    types={"TIME(0)": "TIME"},
    lacks={
        **dict.fromkeys(["LIMIT", "reads beside a write"], etl.EtlError),
        **dict.fromkeys(["DECIMAL(38,18)", "UUID", "TEXT"], dbapi.Error),
        "widening": AssertionError,
    },
    database=_DerbyDatabase,
)
H2 = Backend(
    "jdbc-h2",
    lambda request: jars.needed(request, "h2") and "jdbc:h2:mem:suite;DATABASE_TO_LOWER=TRUE",
    options=lambda request: {"jars": jars.paths("h2")},
    runner=lambda url: jdbc_runner(url, jars=jars.paths("h2")),
    lacks={"other processes": AssertionError, "keys to the same table": etl.EtlError},
)
"""It is only written to. Unlike Derby, it commits with each CREATE and ALTER."""
POSTGRES = _through_jdbc(backends.POSTGRES, "postgresql", "postgresql")
MARIADB = _through_jdbc(backends.MARIADB, "mariadb", "mariadb-java-client")

BACKENDS = [POSTGRES, MARIADB, DERBY]
