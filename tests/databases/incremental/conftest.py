import pytest

from tests.databases.incremental.jobs import job_on


@pytest.fixture
def job(db, tmp_path):
    """Ids 1 to 5 with stamps 10 to 50, in each database in turn."""
    return job_on(db, tmp_path)


@pytest.fixture
def small(sqlite, tmp_path):
    """The same in SQLite alone, for what does not depend on the database."""
    return job_on(sqlite, tmp_path)
