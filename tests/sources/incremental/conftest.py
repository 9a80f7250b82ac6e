import pytest

from tests.databases.conftest import db, mariadb, mysql8, postgres, postgres18, sqlite  # noqa: F401
from tests.sources.incremental.jobs import job_on


@pytest.fixture
def job(db, tmp_path):  # noqa: F811
    """Ids 1 to 5 with stamps 10 to 50, in each database in turn."""
    return job_on(db, tmp_path)


@pytest.fixture
def small(sqlite, tmp_path):  # noqa: F811
    """The same in SQLite alone, for what does not depend on the database."""
    return job_on(sqlite, tmp_path)
