from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest

from tests.databases import backends
from tests.databases.informix import server
from tests.databases.informix.backends import STAND_IN, stand_in_runner
from tests.databases.jdbc import jars


@pytest.fixture
def stand_in(request):
    jars.needed(request)
    found = server.shared()
    found.driver.log.clear()
    found.driver.faults.clear()
    return found


@pytest.fixture
def connect(request, stand_in):
    """`connect(database, owner, settings)` makes tables as `owner`, and reads them as ann."""
    with ExitStack() as stack:

        def connect(database="stores", owner="ann", settings=""):
            runner = partial(stand_in_runner, database=database, owner=owner)
            backend = replace(
                STAND_IN, url=lambda _: stand_in.url(database, settings), runner=runner
            )
            return stack.enter_context(backends.open_database(backend, request))

        yield connect


@pytest.fixture
def informix(connect):
    """A logged database with DELIMIDENT off, as JDBC has it by default."""
    return connect()
