"""On MySQL and MariaDB a job reads one whole table, whatever DDL comes while it runs."""

import threading
import time
from contextlib import contextmanager

import dask
import pytest

import etl
from etl.databases.database import Database
from etl.sources.sql.source import SqlSource
from tests.databases import backends
from tests.databases.jdbc import backends as jdbc


@pytest.fixture(
    params=[backends.MARIADB, backends.MYSQL8, jdbc.MARIADB], ids=lambda backend: backend.name
)
def server(request):
    with backends.open_database(request.param, request) as database:
        yield database


def numbered(db, numbers, engine="InnoDB"):
    table = db.create("TABLE", f"(n INTEGER PRIMARY KEY) ENGINE = {engine}")
    db.insert(table, [(n,) for n in numbers])
    return table


def swap(db, table):
    other = numbered(db, range(100, 140))
    return f"RENAME TABLE {table} TO x{table}, {other} TO {table}, x{table} TO {other}"


@contextmanager
def ddl_after_planning(db, statement, monkeypatch):
    """Start a statement once the job has its plan, and go on when it waits or has ended."""
    thread, plan = threading.Thread(target=db.run, args=[statement]), SqlSource.plan
    waiting = (
        f"SELECT 1 FROM information_schema.processlist WHERE info = '{statement}' "
        "AND state LIKE 'Waiting for%lock'"
    )

    def plan_then_start(source):
        pages = plan(source)
        thread.start()
        while thread.is_alive() and not db.run(waiting):
            time.sleep(0.01)
        return pages

    monkeypatch.setattr(SqlSource, "plan", plan_then_start)
    try:
        yield
    finally:
        thread.join()
        monkeypatch.setattr(SqlSource, "plan", plan)


@pytest.mark.timeout(100)
@pytest.mark.parametrize(
    ("ddl", "engine", "cap"),
    [("RENAME", "InnoDB", 5), ("TRUNCATE", "InnoDB", 1), ("TRUNCATE", "MyISAM", 1)],
)
def test_ddl_waits_for_the_job_and_the_job_not_for_it(server, ddl, engine, cap, monkeypatch):
    table = numbered(server, range(40), engine)
    dataset = server.read(table, splits=2, max_connections=cap)
    statement = swap(server, table) if ddl == "RENAME" else f"TRUNCATE {table}"
    with ddl_after_planning(server, statement, monkeypatch):
        assert dataset.to_arrow()["n"].to_pylist() == list(range(40))
    assert dataset.to_arrow()["n"].to_pylist() == list(range(100, 140)) * (ddl == "RENAME")


@pytest.mark.timeout(100)
def test_workers_that_cannot_pass_waiting_ddl_give_up(mariadb, client, monkeypatch):
    def set_backoff(seconds):
        from etl.engine.run import task

        earlier, task.BACKOFF = task.BACKOFF, seconds
        return earlier

    table = numbered(mariadb, range(40))
    dataset = mariadb.read(table, splits=2)
    usual, *_ = client.run(set_backoff, ()).values()
    try:
        with (
            ddl_after_planning(mariadb, swap(mariadb, table), monkeypatch),
            pytest.raises(etl.EtlError, match="waiting to rename, truncate or alter"),
        ):
            dataset.count()
    finally:
        client.run(set_backoff, usual)
    assert dataset.to_arrow()["n"].to_pylist() == list(range(100, 140))


def test_one_connection_on_a_cluster_reads_in_one_statement(mariadb, client, tmp_path):
    dataset = mariadb.read(numbered(mariadb, range(40)), splits=4, max_connections=1)
    result = dataset.write_parquet(str(tmp_path / "out"))
    assert (result.rows, len(result.files)) == (40, 1)


def test_a_job_that_lost_its_lock_publishes_nothing(mariadb, monkeypatch, tmp_path):
    table, plan = numbered(mariadb, range(40)), SqlSource.plan

    def plan_then_lose_the_lock(source):
        pages = plan(source)
        mariadb.run(f"KILL {source.holder.connection.connection.dbapi_connection.thread_id()}")
        mariadb.run(f"TRUNCATE {table}")
        return pages

    monkeypatch.setattr(SqlSource, "plan", plan_then_lose_the_lock)
    with pytest.raises(etl.EtlError, match=r"connection that held .* was lost"):
        mariadb.read(table, splits=4).write_parquet(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("cap", [1, 2, 3])
def test_the_holder_counts_towards_max_connections(mariadb, cap, monkeypatch):
    table = numbered(mariadb, range(40))
    dataset = mariadb.read(table, splits=8, max_connections=cap)
    opened, most, open_ = [], [], Database.open

    def counted(*arguments):
        opened.append(connection := open_(*arguments))
        most.append(sum(not each.closed for each in opened))
        return connection

    monkeypatch.setattr(Database, "open", counted)
    with dask.config.set(num_workers=6):
        assert dataset.count() == 40
    assert min(cap, 2) <= max(most) <= cap
    assert all(each.closed for each in opened)
