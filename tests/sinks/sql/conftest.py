import pytest

from tests.databases import backends
from tests.databases.conftest import mariadb, mysql8, postgres, postgres18, sqlite  # noqa: F401
from tests.databases.informix.backends import INFORMIX
from tests.databases.jdbc import backends as jdbc

WRITTEN = [
    backends.POSTGRES,
    backends.POSTGRES18,
    backends.MARIADB,
    backends.MYSQL8,
    backends.SQLITE,
    backends.DUCKDB,
    jdbc.DERBY,
    jdbc.H2,
    jdbc.POSTGRES,
    jdbc.MARIADB,
    INFORMIX,
]


@pytest.fixture(params=WRITTEN, ids=lambda backend: backend.name)
def db(request):
    """Each database that is written to, in turn."""
    with backends.open_database(request.param, request) as database:
        yield database
