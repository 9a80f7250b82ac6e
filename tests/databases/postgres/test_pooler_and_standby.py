"""PgBouncer in transaction mode, and a hot standby."""

import time

import pytest
import sqlalchemy as sa

import etl
from etl.databases.postgres.copy import Copy
from etl.sources.sql.scan import Scan
from tests.databases.backends import rows_of, sqlalchemy_runner
from tests.databases.jdbc import jars
from tests.databases.jdbc.backends import jdbc_url


def catch_up(primary, standby_url):
    ((written,),) = primary.run("SELECT pg_current_wal_flush_lsn()")
    with sqlalchemy_runner(standby_url) as run:
        while not run(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0]:
            time.sleep(0.01)


@pytest.fixture(params=["pgbouncer", "standby"])
def front(request, postgres18):
    """A function that gives the URL of a server before the primary, once it has all its rows."""
    url = request.getfixturevalue(f"{request.param}_url")

    def current():
        if request.param == "standby":
            catch_up(postgres18, url)
        return url

    # A snapshot on the primary keeps the old rows that the standby needs, as its feedback would.
    with etl.snapshot(postgres18.url):
        yield current


def test_pages_share_a_snapshot_whose_rows_are_counted(postgres18, front, tmp_path, monkeypatch):
    table = postgres18.table("n int PRIMARY KEY, balance int", [(n, 100) for n in range(40)])
    dataset = etl.read_sql(front(), table, splits=4, max_connections=2)

    def spend(batch):
        postgres18.run(f"UPDATE {table} SET balance = 0; DELETE FROM {table} WHERE n = 39")
        front()
        return batch

    result = dataset.map_batches(spend, schema=dataset.schema).write_parquet(tmp_path / "out")
    assert result.consistency == "snapshot"
    assert rows_of(etl.read_parquet(result.path).to_arrow()) == [(n, 100) for n in range(40)]
    monkeypatch.setattr(Scan, "total", property(lambda scan: scan.count() + 1))
    with pytest.raises(etl.EtlError, match=r"40 rows.*39"):
        dataset.write_parquet(tmp_path / "short")


def test_incremental_loads_take_late_and_changed_rows(postgres18, front, tmp_path):
    table = postgres18.table("n int PRIMARY KEY, v int", [(1, 1), (3, 3)])

    def load(mode):
        dataset = etl.read_sql(front(), table, incremental="v")
        dataset.write_parquet(tmp_path / mode, mode=mode, key="n" if mode == "merge" else None)
        return sorted(rows_of(etl.read_parquet(tmp_path / mode).to_arrow()))

    assert load("append") == load("merge") == [(1, 1), (3, 3)]
    postgres18.insert(table, [(2, 2), (4, 4)])
    assert load("append") == load("merge") == [(n, n) for n in range(1, 5)]
    postgres18.run(f"UPDATE {table} SET v = 5 WHERE n = 1")
    assert load("merge") == [(1, 5), (2, 2), (3, 3), (4, 4)]


@pytest.fixture(params=["psycopg", "psycopg2", "jdbc URL", "jdbc driver"])
def through_pooler(request, pgbouncer_url):
    """A function from a database's name and a setting to the arguments of `read_sql`."""

    def arguments(database, setting):
        url = f"{pgbouncer_url.rpartition('/')[0]}/{database}"
        if not request.param.startswith("jdbc"):
            return {"url": f"{url.replace('+psycopg', f'+{request.param}')}?{setting}"}
        driver = jars.needed(request, "postgresql") if "driver" in request.param else None
        return {"url": f"{jdbc_url(url, 'postgresql')}&{setting}", "jars": driver}

    return arguments


@pytest.mark.parametrize("setting", ["currentSchema={}", "options=-c+search_path%3D{}"])
def test_the_search_path_passes_the_pooler(postgres18, through_pooler, setting):
    schema = postgres18.create("SCHEMA", "")
    postgres18.table("n int", [(1,), (2,)], name=f"{schema}.orders")
    where = through_pooler("etl", setting.format(f"nowhere,{schema}"))
    assert etl.read_sql(table="orders", splits=2, **where).to_arrow().num_rows == 2


STATE = """
SELECT 'process', pg_backend_pid()::text
UNION ALL SELECT name, statement FROM pg_prepared_statements
UNION ALL SELECT name, setting FROM pg_settings
"""


def test_nothing_lingers_for_the_pools_other_users(
    postgres18, new_role, pgbouncer_url, through_pooler, monkeypatch
):
    login = new_role(postgres18)  # A role has a pool of its own.
    postgres18.run(f"ALTER ROLE {login['user']} SET statement_timeout = '1h'")
    table = postgres18.table("n int PRIMARY KEY", [(n,) for n in range(9)])
    postgres18.run(f"GRANT SELECT ON {table} TO {login['user']}")
    # A dropped connection would take the evidence with it.
    monkeypatch.setattr(Copy, "close", lambda _, link: (link.commit(), link.close()))
    other = sa.make_url(pgbouncer_url).set(username=login["user"], password=login["password"])
    with sqlalchemy_runner(other.set(query={"application_name": "other"})) as run:
        before = dict(run(STATE))
        where = through_pooler("etl", "currentSchema=public,pg_temp") | login
        dataset = etl.read_sql(table=table, splits=9, max_connections=1, **where)
        assert dataset.to_arrow().num_rows == 9
        assert dict(run(STATE)) == before
