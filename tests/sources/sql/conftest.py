import pytest

from tests.databases.conftest import db, mariadb, mysql8, postgres, postgres18, sqlite  # noqa: F401


def series(database, columns, select, rows):
    table = database.table(columns)
    numbers = (
        f"generate_series(1, {rows}) seq"
        if database.backend.name == "postgres"
        else f"seq_1_to_{rows}"
    )
    database.run(f"INSERT INTO {table} SELECT {select} FROM {numbers}")
    return table


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)
