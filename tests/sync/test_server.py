"""What the server sees of a run."""

import threading
import time
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from etl.databases.database import Database
from etl.sinks.folder.sink import FolderSink
from tests.databases.backends import MARIADB, POSTGRES
from tests.sync.shop import on, statuses


def as_new_user(shop, *tables):
    """Have the shop read by a user who may read only these tables, and return that user's name."""
    name, password = f"u{uuid.uuid4().hex[:12]}", uuid.uuid4().hex
    if shop.db.family == "postgres":
        shop.db.create("ROLE", f"LOGIN PASSWORD '{password}'", name)
    else:
        shop.db.create("USER", f"IDENTIFIED BY '{password}'", name)
    for table in tables:
        shop.run(f"GRANT SELECT ON @{table} TO {name}")
    shop.db.undo.insert(0, shop.db.undo.pop())  # It is dropped after the tables that it may read.
    shop.url = sa.make_url(shop.url).set(username=name, password=password).render_as_string(False)
    return name


@contextmanager
def connections_of(shop, user):
    """Yield a list that gets how many connections the user has, again and again."""
    listed = "pg_stat_activity WHERE usename"
    if shop.db.family != "postgres":
        listed = "information_schema.processlist WHERE command NOT IN ('Quit', 'Killed') AND user"
    seen, ended = [], threading.Event()

    def watch():
        engine = sa.create_engine(shop.db.url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as own:
            while not ended.wait(0.005):
                seen.append(
                    own.exec_driver_sql(f"SELECT COUNT(*) FROM {listed} = '{user}'").scalar()
                )

    (thread := threading.Thread(target=watch)).start()
    try:
        yield seen
    finally:
        ended.set()
        thread.join()


@on(POSTGRES, MARIADB)
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_the_caps_hold_for_the_whole_run(shop, where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    names = ["big1", "big2", *"abcdef"]
    for name in names:
        shop.table(name, rows=40)
    user, started = as_new_user(shop, *names), time.monotonic()
    with connections_of(shop, user) as seen:
        caps = "max_connections = 3\nmax_rows_per_second = 320\n"
        shop.sync(caps + '[tables."@big*"]\nrows_per_split = 10')
    assert time.monotonic() - started >= 1
    assert max(seen) == 3
    shop.assert_mirrored(*names)


@on(POSTGRES, MARIADB)
def test_connections_serve_one_table_after_another(shop, monkeypatch):
    for name in "abcdefgh":
        shop.table(name)
    opened, new = [], Database._new
    monkeypatch.setattr(Database, "_new", lambda *args: opened.append(1) or new(*args))
    shop.sync("max_connections = 3\n[tables.@h]\nrows_per_split = 1")
    assert 1 <= len(opened) <= 3


@on(MARIADB)
def test_a_staged_table_is_not_kept_locked(shop, monkeypatch):
    shop.table("a")
    commit = FolderSink.commit

    def alter_then_commit(*args):
        shop.run("ALTER TABLE @a NOWAIT ADD COLUMN n INTEGER")
        return commit(*args)

    monkeypatch.setattr(FolderSink, "commit", alter_then_commit)
    for settings in ("", "rows_per_split = 1"):
        assert statuses(shop.sync(settings)) == {"a": "published"}
        shop.run("ALTER TABLE @a DROP COLUMN n")


@on(POSTGRES)
@pytest.mark.parametrize("settings", ["", "incremental = 'id'", "rows_per_split = 2", "key = []"])
def test_all_tables_come_from_one_moment(shop, monkeypatch, settings):
    for name in "ab":
        shop.table(name)
    stage = FolderSink.before_commit

    def change_then_stage(*args):
        for name in "ab":
            shop.run(f"UPDATE @{name} SET v = v || '+', id = id - 10")
        return stage(*args)

    monkeypatch.setattr(FolderSink, "before_commit", change_then_stage)
    for _ in range(2):
        rows = sorted(map(tuple, shop.run("SELECT * FROM @a")), key=repr)
        tables = shop.sync(f"max_connections = 2\nmax_deletes = 1\n{settings}")
        assert shop.output("a") == shop.output("b") == rows
        assert {each.result.consistency for each in tables.values()} == {"snapshot"}


@on(POSTGRES)
def test_an_inherited_row_is_read_once(shop):
    shop.table("parent", rows=1)
    shop.db.create("TABLE", f"() INHERITS ({shop.prefix}parent)", f"{shop.prefix}child")
    shop.run("INSERT INTO @child VALUES (0, 'child')")
    shop.sync()
    assert (shop.output("parent"), shop.output("child")) == ([(0, "v0")], [(0, "child")])


@on(POSTGRES)
def test_a_missing_privilege_fails_only_its_table_and_a_dry_run_too(shop):
    for name in ("closed", "open"):
        shop.table(name)
    as_new_user(shop, "open")
    tried = shop.fail(match="may read|permission", dry_run=True)
    assert statuses(tried) == {"closed": "failed", "open": "planned"}
    assert statuses(shop.fail(keep_going=True)) == {"closed": "failed", "open": "published"}
