"""Tables that are not what they seem: inherited, foreign, refilled, or with unchecked rules."""

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import etl
from etl.cli import main
from etl.databases.database import database_for
from etl.databases.postgres.flavour import Postgres
from tests.databases.backends import pages


def values(dataset):
    return sorted(dataset.to_arrow()["n"].to_pylist())


def test_nulls_under_a_constraint_that_is_not_valid_are_read(postgres18, tmp_path):
    table = postgres18.table("n int, k int", [(n, n if n % 10 else None) for n in range(100)])
    postgres18.run(f"ALTER TABLE {table} ADD NOT NULL k NOT VALID")
    database = database_for(postgres18.url)
    with database.connect() as connection:
        assert database.catalogue(connection).describe_table(None, table).column("k").nullable
    assert sum(map(len, pages(postgres18.read(table, split_by="k", splits=3)))) == 100
    loaded = postgres18.read(table, incremental="k").write_parquet(tmp_path / "o", mode="append")
    assert loaded.rows == 100


@pytest.fixture
def family(postgres):
    """A schema with two parents and their descendants. Two of those are in another schema."""
    here, away = postgres.create("SCHEMA", ""), postgres.create("SCHEMA", "")
    postgres.undo[-2:] = [f"DROP SCHEMA {here}, {away} CASCADE"]
    tables = {
        f"{here}.parent": "(n int PRIMARY KEY)",
        f"{here}.other": "(n int)",
        f"{here}.child": f"(extra text) INHERITS ({here}.parent, {here}.other)",
        f"{here}.grandchild": f"() INHERITS ({here}.child)",
        f"{away}.chunk": f"() INHERITS ({here}.child)",
        f"{away}.shared": f"() INHERITS ({here}.parent, {here}.other)",
    }
    for n, (name, definition) in enumerate(tables.items()):
        postgres.run(f"CREATE TABLE {name} {definition}; INSERT INTO {name} (n) VALUES ({n})")
    return here


SHARES = {"child": [2, 4], "grandchild": [3], "other": [1], "parent": [0, 5]}


def test_the_listed_tables_hold_each_inherited_row_once(postgres, family):
    with etl.snapshot(f"{postgres.url}?currentSchema={family}") as shop:
        assert {name: values(etl.read_sql(shop, name)) for name in shop.tables()} == SHARES
        assert values(etl.read_sql(shop, "parent")) == [0, 2, 3, 4, 5]
        assert values(etl.read_sql(shop, shop.tables()[-1], where="n > 0 -- some")) == [5]
    with etl.snapshot(postgres.url) as shop:
        assert values(etl.read_sql(shop, f"{family}.parent")) == [0, 2, 3, 4, 5]
        names = shop.tables(family)
        assert {name: values(etl.read_sql(shop, f"{family}.{name}")) for name in names} == SHARES


def test_import_all_tables_gives_each_inherited_row_once(postgres, family, tmp_path):
    flags = ["--connect", postgres.url, "--warehouse-dir", tmp_path.as_uri(), "--as-parquetfile"]
    done = CliRunner().invoke(main, ["import-all-tables", *flags, "--schema", family])
    assert done.exit_code == 0, done.output
    assert {name: values(etl.read_parquet(tmp_path / name)) for name in SHARES} == SHARES


REFILLS = {
    "truncate": "TRUNCATE {0}; INSERT INTO {0} VALUES (2)",
    "recreate": "DROP TABLE {0}; CREATE TABLE {0} AS SELECT 2 AS n",
    "swap": "INSERT INTO {1} VALUES (2); ALTER TABLE {0} RENAME TO {0}_; "
    "ALTER TABLE {1} RENAME TO {0}; ALTER TABLE {0}_ RENAME TO {1}",
}


@pytest.mark.parametrize("refill", REFILLS)
@pytest.mark.parametrize("connections", [1, 3])
def test_a_table_refilled_after_a_shared_snapshot_is_named(postgres, refill, connections):
    table, spare = postgres.table("n int", [(1,)]), postgres.table("n int")
    with etl.snapshot(postgres.url) as shop:
        postgres.run(REFILLS[refill].format(table, spare))
        for what in ({"table": table}, {"query": f"TABLE {table}"}):
            with pytest.raises(etl.EtlError, match="after the snapshot was taken"):
                etl.read_sql(shop, **what, max_connections=connections).to_arrow()
    assert values(postgres.read(table)) == [2]


@pytest.mark.parametrize("connections", [1, 3])
def test_a_refill_just_after_the_snapshot_does_not_look_empty(pg, connections, monkeypatch):
    table = pg.table("n int", [(1,)])
    hold, refills = Postgres.hold, [REFILLS["truncate"].format(table)]

    def late_hold(*arguments):
        if refills:
            pg.run(refills.pop())
        hold(*arguments)

    monkeypatch.setattr(Postgres, "hold", late_hold)
    assert values(pg.read(table, max_connections=connections)) == [2]


def test_what_hides_in_nested_views_is_found(native):
    table = native.table("n int PRIMARY KEY", [(n,) for n in range(40)])
    function = "() RETURNS int LANGUAGE plpgsql {} AS 'BEGIN RETURN 1; END'"
    volatile, stable = (native.create("FUNCTION", function.format(k)) for k in ("", "STABLE"))
    for select, cause in [
        (f"SELECT n + 1 AS n FROM {table}", None),
        (f"SELECT n + {volatile}() AS n FROM {table}", "a volatile function"),
        (f"SELECT n + {stable}() AS n FROM {table}", f"{stable}()"),
        (f"TABLE {table} LIMIT 30", "LIMIT"),
    ]:
        inner = native.create("VIEW", f"AS {select}")
        outer = native.create("VIEW", f"AS TABLE {inner}")
        for what in ({"table": outer}, {"query": f"TABLE {outer}"}):
            plan = native.read(**what, splits=4).plan()
            assert len(plan) == (1 if cause else 4)
            assert not cause or cause in plan.notes[0]


def test_a_foreign_table_is_one_statement_or_promises_less(postgres18, new_database, tmp_path):
    db = new_database(postgres18)
    url = sa.make_url(db.url)
    remote = db.table("n int", [(n,) for n in range(40)])
    db.run(
        "CREATE EXTENSION postgres_fdw; CREATE SERVER same FOREIGN DATA WRAPPER postgres_fdw "
        f"OPTIONS (host '{url.host}', port '{url.port}', dbname '{url.database}');"
        "CREATE USER MAPPING FOR PUBLIC SERVER same "
        f"OPTIONS (user '{url.username}', password '{url.password}');"
        "CREATE TABLE whole (n int) PARTITION BY RANGE (n); CREATE VIEW seen AS TABLE whole;"
        "CREATE FOREIGN TABLE part PARTITION OF whole DEFAULT "
        f"SERVER same OPTIONS (table_name '{remote}')"
    )
    for name in ("part", "whole", "seen"):
        assert "a foreign table" in db.read(name, splits=4).plan().notes[0]
        result = db.read(name, splits=4, split_by="n").write_parquet(tmp_path / name)
        assert (result.rows, result.consistency) == (40, "key ranges")
