import uuid
from contextlib import ExitStack
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tests.databases import backends
from tests.databases.jdbc import backends as jdbc


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def run_alone(url, sql):
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(sql)


@pytest.fixture(params=[backends.POSTGRES, backends.POSTGRES18], ids=lambda backend: backend.name)
def native(request):
    """PostgreSQL through psycopg2, and through psycopg 3."""
    with backends.open_database(request.param, request) as database:
        yield database


@pytest.fixture(
    params=[backends.POSTGRES, backends.POSTGRES18, jdbc.POSTGRES], ids=lambda backend: backend.name
)
def pg(request):
    """PostgreSQL through each of its drivers."""
    with backends.open_database(request.param, request) as database:
        yield database


@pytest.fixture
def new_role():
    """`new_role(db)` makes a role without privileges, and returns its login."""

    def make(db):
        name = fresh("r")
        db.run(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
        db.undo += [f"DROP ROLE {name}", f"DROP OWNED BY {name}"]
        return {"user": name, "password": "secret"}

    return make


@pytest.fixture
def new_database(request):
    """`new_database(db, options)` makes an empty database on the same server."""
    with ExitStack() as stack:

        def make(db, options=""):
            name = fresh("d")
            run_alone(db.url, f"CREATE DATABASE {name} TEMPLATE template0 {options}")
            stack.callback(run_alone, db.url, f"DROP DATABASE {name} WITH (FORCE)")
            url = f"{db.url.rpartition('/')[0]}/{name}?client_encoding=utf8"
            backend = replace(db.backend, url=lambda _: url)
            made = stack.enter_context(backends.open_database(backend, request))
            made.url = url.partition("?")[0]
            return made

        yield make
