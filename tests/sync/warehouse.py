"""A database of its own for the tables of a shop to go to."""

import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

import etl
from tests.databases.backends import MARIADB, POSTGRES, SQLITE, rows_of, sqlalchemy_runner

KINDS = [POSTGRES, MARIADB, SQLITE]


def between(*pairs):
    """Run a test for some pairs of a source's backend and a target's."""
    ids = [f"{one.name}-{other.name}" for one, other in pairs]
    return pytest.mark.parametrize(("shop", "warehouse"), pairs, indirect=True, ids=ids)


def into(*backends):
    return between(*((SQLITE, each) for each in backends))


class Warehouse:
    """In SQL, "@" stands for the prefix of the shop's tables."""

    def __init__(self, shop, url, run):
        self.shop, self.url, self._run = shop, url, run
        shop.target = url

    def run(self, *statements):
        return [self._run(each.replace("@", self.shop.prefix)) for each in statements][-1]

    def rows(self, name, columns=None):
        read = etl.read_sql(self.url, name.replace("@", self.shop.prefix), columns=columns)
        return sorted(rows_of(read.to_arrow()), key=repr)

    def assert_mirrored(self, *names):
        for name in names:
            source = self.shop.db.read(self.shop.prefix + name).to_arrow()
            assert self.rows(f"@{name}", source.column_names) == sorted(rows_of(source), key=repr)

    @property
    def inspector(self):
        return sa.inspect(sa.create_engine(self.url, poolclass=sa.NullPool))

    def tables(self):
        return sorted(t.removeprefix(self.shop.prefix) for t in self.inspector.get_table_names())

    def key(self, name):
        return self.inspector.get_pk_constraint(self.shop.prefix + name)["constrained_columns"]

    def contents(self):
        """Return every row of every table, those of the state too."""
        names = self.inspector.get_table_names()
        return {name: self.rows(f'"{name}"') for name in names}


@contextmanager
def new_database(backend, request, folder):
    """Yield the URL of a database that has no table."""
    if backend is SQLITE:
        yield f"sqlite:///{folder}/warehouse.db"
        return
    url, name = sa.make_url(backend.url(request)), f"w{uuid.uuid4().hex[:12]}"
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(False)
        finally:
            force = " WITH (FORCE)" * backend.name.startswith("postgres")
            connection.exec_driver_sql(f"DROP DATABASE {name}{force}")


@contextmanager
def open_warehouse(shop, backend, request):
    with new_database(backend, request, shop.folder) as url, sqlalchemy_runner(url) as run:
        yield Warehouse(shop, url, run)
