import sqlite3
from contextlib import closing

import pytest

import etl
from tests.sinks.hive.destination import HiveTable


@pytest.fixture
def table(request, hive_database):
    """A table that is not there yet, in either metastore if the test asks for `any_metastore`."""
    which = "any_metastore" if "any_metastore" in request.fixturenames else "metastore"
    return HiveTable(request.getfixturevalue(which), f"{hive_database}.t")


class Orders:
    """A SQL table with the columns Id, V and Part."""

    def __init__(self, path):
        self.path = path
        self.run("CREATE TABLE orders (Id INTEGER PRIMARY KEY, V INTEGER, Part TEXT)")

    def run(self, statement):
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(statement).fetchall()

    def put(self, *rows):
        self.run(f"REPLACE INTO orders VALUES {', '.join(map(repr, rows))}")

    def read(self, cursor="Id", **options):
        url = f"sqlite:///{self.path}"
        return etl.read_sql(url, "orders", incremental=cursor, rows_per_split=2, **options)

    def rows(self):
        return sorted(self.run("SELECT * FROM orders"), key=repr)


@pytest.fixture
def orders(tmp_path):
    return Orders(tmp_path / "orders.db")
