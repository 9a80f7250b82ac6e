"""The databases that are written to.

A quick run gives each of `SAMPLED` only the tests that tell most about it. ETL_EVERY_BACKEND=1
gives it all.
"""

import os
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tests.databases import backends
from tests.databases.conftest import mariadb, mysql8, postgres, postgres18, sqlite  # noqa: F401
from tests.databases.informix.backends import INFORMIX
from tests.databases.jdbc import backends as jdbc
from tests.databases.postgres.conftest import fresh, run_alone

# Under this name PostgreSQL has no folder, and is written to as any other dialect would be.
sa.dialects.registry.register("other", "sqlalchemy.dialects.postgresql.psycopg2", "dialect")
OTHER_DIALECT = replace(
    backends.POSTGRES,
    name="other-dialect",
    url=lambda request: request.getfixturevalue("other_url"),
    lacks=dict.fromkeys(["other processes", "widening"], AssertionError),
)

_DRIVER = ("reads_back", "stay_data", "broken_constraint", "appended_once")
_WRITER = (*_DRIVER, "neighbour", "overwrite_spares", "merge_flags", "case_or_spaces", "at_once")
SAMPLED = {
    backends.DUCKDB.name: (*_WRITER, "evolve", "repeated_key"),
    OTHER_DIALECT.name: _WRITER,
    jdbc.DERBY.name: (*_WRITER, "attempt_that_failed"),
    jdbc.H2.name: ("reads_back", "at_once", "evolve", "just_the_columns"),
    jdbc.POSTGRES.name: _DRIVER,
    jdbc.MARIADB.name: _DRIVER,
    INFORMIX.name: (*_WRITER, "repeated_key", "newest_stays"),
}
WRITTEN = [
    backends.POSTGRES,
    backends.POSTGRES18,
    backends.MARIADB,
    backends.MYSQL8,
    backends.SQLITE,
    backends.DUCKDB,
    OTHER_DIALECT,
    jdbc.DERBY,
    jdbc.H2,
    jdbc.POSTGRES,
    jdbc.MARIADB,
    INFORMIX,
]


@pytest.fixture(scope="session")
def other_url(postgres_url):
    """A database of its own, since reflection fails while other tests drop foreign keys."""
    name = fresh("d")
    run_alone(postgres_url, f"CREATE DATABASE {name} TEMPLATE template0")
    yield f"other:{postgres_url.partition(':')[2].rpartition('/')[0]}/{name}"
    run_alone(postgres_url, f"DROP DATABASE {name} WITH (FORCE)")


def pytest_generate_tests(metafunc):
    if "db" in metafunc.fixturenames:
        test, is_full = metafunc.function.__name__, os.environ.get("ETL_EVERY_BACKEND")
        chosen = [
            each
            for each in WRITTEN
            if is_full or any(part in test for part in SAMPLED.get(each.name, [test]))
        ]
        metafunc.parametrize("db", chosen, ids=lambda backend: backend.name, indirect=True)


@pytest.fixture
def db(request):
    """Each database that is written to, in turn."""
    with backends.open_database(request.param, request) as database:
        yield database
