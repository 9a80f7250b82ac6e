"""A sync between tables of a database that is reached through any JDBC driver or dialect."""

import json

import pytest

import etl
from tests.databases import backends
from tests.databases.jdbc import backends as jdbc
from tests.sinks.sql.support import stored


@pytest.fixture(params=[backends.DUCKDB, jdbc.DERBY], ids=lambda each: each.name)
def db(request):
    with backends.open_database(request.param, request) as database:
        yield database


def test_a_mirror_follows_its_table(db, tmp_path):
    columns = "id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(20), d DECIMAL(6,2)"
    table, copy = db.table(columns, [(n, f"v{n}", n) for n in range(4)]), db.fresh_name()
    login = db.options | {f"target_{name}": value for name, value in db.options.items()}
    settings = {"source": db.url, "target": db.url, "include": table, **login}
    lines = "".join(f"{n} = {json.dumps(v, default=str)}\n" for n, v in settings.items())
    (file := tmp_path / "shop.toml").write_text(lines)
    with pytest.raises(etl.UsageError, match="would be written to itself"):
        etl.sync(file)

    file.write_text(f"{lines}target_table = '{copy}'")
    etl.sync(file)
    db.run(f"DELETE FROM {table} WHERE id = 0")
    db.run(f"UPDATE {table} SET v = 'new' WHERE id = 1")
    etl.sync(file)
    assert stored(db, copy) == stored(db, table)
    assert db.read(copy).schema == db.read(table).schema


@pytest.mark.parametrize("db", [jdbc.H2], indirect=True, ids=lambda each: each.name)
def test_foreign_keys_order_the_changes(db, shop):
    parent = db.table("id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(20)")
    child = db.table(f"id INTEGER NOT NULL PRIMARY KEY, up INTEGER REFERENCES {parent} (id)")
    shop.table("parent", rows=3)
    shop.table("child", "id INTEGER PRIMARY KEY, up INTEGER", [(1, 1), (2, 2)])
    shop.target = db.url
    settings = f"target_jars = {json.dumps(db.options['jars'], default=str)}\n"
    settings += f"tables.parent.target_table = '{parent}'\ntables.child.target_table = '{child}'"
    shop.sync(settings)
    shop.run("UPDATE parent SET id = 9 WHERE id = 1", "UPDATE child SET up = 9 WHERE up = 1")
    shop.sync(settings)
    assert stored(db, parent, ["id"]) == [(0,), (2,), (9,)]
    assert stored(db, child) == [(1, 9), (2, 2)]
