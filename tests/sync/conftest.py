import pytest

from tests.databases import backends
from tests.sync.shop import Shop
from tests.sync.warehouse import open_warehouse

SERVERS = [backends.SQLITE, backends.POSTGRES, backends.MARIADB, backends.MYSQL8]


def _shop(backend, request, tmp_path):
    with backends.open_database(backend, request) as db:
        yield Shop(db, tmp_path)


@pytest.fixture(params=SERVERS, ids=lambda backend: backend.name)
def any_shop(request, tmp_path):
    yield from _shop(request.param, request, tmp_path)


@pytest.fixture
def shop(request, tmp_path):
    """A shop on SQLite, or on the backend that a test gives as an indirect parameter."""
    yield from _shop(getattr(request, "param", backends.SQLITE), request, tmp_path)


@pytest.fixture
def warehouse(shop, request):
    """The shop's target: a new database on SQLite, or on the backend of an indirect parameter."""
    with open_warehouse(shop, getattr(request, "param", backends.SQLITE), request) as opened:
        yield opened
