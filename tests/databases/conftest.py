import pytest

from tests.databases import backends
from tests.databases.informix.backends import INFORMIX
from tests.databases.jdbc import backends as jdbc


@pytest.fixture(
    params=[*backends.BACKENDS, *jdbc.BACKENDS, INFORMIX], ids=lambda backend: backend.name
)
def db(request):
    """Each registered database in turn."""
    with backends.open_database(request.param, request) as database:
        yield database


def _only(backend):
    @pytest.fixture
    def fixture(request):
        with backends.open_database(backend, request) as database:
            yield database

    return fixture


postgres = _only(backends.POSTGRES)
mariadb = _only(backends.MARIADB)
postgres18 = _only(backends.POSTGRES18)
mysql8 = _only(backends.MYSQL8)
sqlite = _only(backends.SQLITE)


@pytest.fixture(params=["checked", "unchecked"])
def both_kernels(request):
    """Kernels with checks of their bounds, and as users run them."""
    if request.param == "checked":
        request.getfixturevalue("checked_kernels")
