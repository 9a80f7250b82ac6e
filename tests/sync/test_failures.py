import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import etl
from etl.cli import main
from etl.counters import MAP_INPUT_RECORDS, RESUMED_TASKS
from etl.sinks.folder.sink import FolderSink
from tests.databases.backends import MARIADB, POSTGRES
from tests.support import listing, wait_until
from tests.sync.shop import on, statuses

# The last table fails as it is read, since its text is no number.
BROKEN = '[tables.@z]\ntypes = { v = "int8" }\n'
IN_TURN = "max_connections = 1\n"
APPEND = '[tables.@log]\nmode = "append"\n'


def test_a_failure_publishes_nothing(any_shop):
    shop = any_shop
    for name in ("a", "z"):
        shop.table(name)
    shop.sync('exclude = "@z"')
    shop.run("DELETE FROM @a WHERE id = 0")
    tables = shop.fail("max_connections = 2\n" + BROKEN, match="Nothing was published")
    assert statuses(tables) == {"a": "staged", "z": "failed"}
    assert (len(shop.output("a")), listing(shop.path("z"))) == (4, None)
    shop.run("DELETE FROM @a WHERE id = 1")
    assert set(statuses(shop.sync(resume=True)).values()) == {"published"}
    shop.assert_mirrored("a", "z")
    assert listing(shop.lake) == [f"{shop.prefix}a", f"{shop.prefix}z"]


def test_keep_going_publishes_the_others_and_resume_does_not_repeat_them(shop, any_dir):
    shop.lake = any_dir
    for name in ("a", "log", "z"):
        shop.table(name)
    for resume in (False, True):
        tables = shop.fail(APPEND + BROKEN, keep_going=True, resume=resume)
        assert statuses(tables) == {"a": "published", "log": "published", "z": "failed"}
    shop.sync(APPEND, resume=True)
    shop.assert_mirrored("a", "log", "z")
    assert listing(shop.lake) == ["a", "log", "z"]
    shop.sync(APPEND, resume=True)  # That run is over, so this is a new one.
    assert len(shop.output("log")) == 8


@on(POSTGRES)
def test_resume_keeps_staged_pages_and_then_takes_what_has_changed(shop):
    for name in ("a", "b", "z"):
        shop.table(name, rows=20)
    paged = "rows_per_split = 5\n"
    shop.fail(paged + BROKEN)
    shop.run("DELETE FROM @a WHERE id = 0", "UPDATE @a SET v = 'new' WHERE id = 9")
    tables = shop.sync(paged + '[tables.@b]\nwhere = "id >= 0"', resume=True)
    assert [each.result.counters[RESUMED_TASKS] for each in tables.values()] == [4, 0, 0]
    assert {each.result.consistency for each in tables.values()} == {"snapshot"}
    shop.assert_mirrored("a", "b", "z")


@on(POSTGRES)
def test_resume_takes_what_has_changed_although_it_keeps_no_page(shop, monkeypatch):
    monkeypatch.setattr("etl.sources.sql.source.SqlSource.is_outdated", lambda *_: True)
    shop.table("a", rows=20)
    shop.table("z", rows=20)
    paged = 'rows_per_split = 5\n[tables.@a]\nmode = "append"\nincremental = "id"\n'
    shop.fail(paged + BROKEN)
    shop.run("INSERT INTO @a (id, v) VALUES (99, 'new')")
    shop.sync(paged, resume=True)
    shop.assert_mirrored("a", "z")


@pytest.mark.parametrize("resume", [False, True])
def test_staged_rows_that_no_longer_fit_are_not_published(shop, resume):
    for name in ("log", "z"):
        shop.table(name)
    shop.fail(IN_TURN + APPEND + BROKEN)
    shop.sync(APPEND + 'where = "id = 1"', resume=resume)
    assert shop.output("log") == [(1, "v1")]


def test_resume_copies_a_table_without_a_key_anew(shop):
    shop.table("t", "id INTEGER, v TEXT")
    shop.sync("splits = 1")
    shop.run("DELETE FROM t")
    shop.fail("splits = 1", match="shrink")
    shop.run("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    shop.sync("splits = 1", resume=True)
    shop.assert_mirrored("t")


KILLED = """
import os, sys, threading, etl
from etl.sinks.folder.sink import FolderSink
from etl.sync.folders import RunNote

owner, name = {"commit": (FolderSink, "commit"), "end": (RunNote, "remove")}[sys.argv[2]]
step, turn = getattr(owner, name), threading.Lock()

def dying(*args):
    turn.acquire()
    if name == "commit":
        step(*args)
    os._exit(9)

setattr(owner, name, dying)
etl.sync(sys.argv[1], resume=True)
"""


@pytest.mark.parametrize(("moment", "published"), [("commit", 1), ("end", 3)])
def test_resume_finishes_a_run_that_was_killed_as_it_published(shop, moment, published):
    for name in "abc":
        shop.table(name)
    file = shop.write('mode = "append"')
    assert subprocess.run([sys.executable, "-c", KILLED, file, moment]).returncode == 9
    assert sum(name in "abc" for name in listing(shop.lake)) == published
    etl.sync(file, resume=True)
    shop.assert_mirrored(*"abc")
    assert listing(shop.lake) == [*"abc"]


def test_an_interrupt_among_the_commits_says_how_to_finish(shop, monkeypatch):
    for name in "ab":
        shop.table(name)
    commit = FolderSink.commit

    def interrupted(sink, receipts):
        if sink.describe() == shop.path("b"):
            raise KeyboardInterrupt
        return commit(sink, receipts)

    with monkeypatch.context() as patch:
        patch.setattr(FolderSink, "commit", interrupted)
        done = CliRunner().invoke(main, ["sync", str(shop.write('mode = "append"'))])
    assert done.exit_code == 130
    assert "1 of 2 tables are published" in done.stderr
    shop.sync('mode = "append"', resume=True)
    shop.assert_mirrored(*"ab")


@pytest.mark.parametrize(
    ("shop", "number", "code"),
    [(POSTGRES, signal.SIGINT, 130), (MARIADB, signal.SIGTERM, 143)],
    indirect=["shop"],
)
def test_a_signal_stops_every_table(shop, number, code):
    for name in ("a", "slow1", "slow2"):
        shop.table(name)
    if shop.db.family == "postgres":
        wait = "id < 0 OR pg_sleep(id * 4)::text = ''"
        running = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ '@slow'"
    else:
        wait = "SLEEP(id * 4) = 0"
        running = (
            "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep' "
            "AND LOCATE('@slow', info)"
        )
    file = shop.write(f'[tables."@slow*"]\nwhere = "{wait}"')
    with subprocess.Popen(
        [sys.executable, "-m", "etl", "sync", file],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: len(shop.run(running)) == 2, 15)
            process.send_signal(number)
            assert process.wait(8) == code
        finally:
            process.kill()
    wait_until(lambda: not shop.run(running), 2)
    assert [name for name in listing(shop.lake) or () if not name.startswith(".")] == []


def test_a_dry_run_tells_what_would_happen_and_changes_nothing(any_shop):
    shop = any_shop
    shop.table("keyed")
    shop.table("keyless", "id INTEGER, v VARCHAR(9)")
    planned = shop.sync('where = "id > 0"', dry_run=True)
    assert [(t.action, t.result.rows) for t in planned.values()] == [("mirror", 3), ("copy", 3)]
    assert not any(each.result.counters[MAP_INPUT_RECORDS] for each in planned.values())
    assert shop.files() is None
    shop.sync()
    shop.run("DELETE FROM @keyed WHERE id = 0", "ALTER TABLE @keyed ADD COLUMN n INTEGER")
    before = shop.files()
    planned = shop.sync(dry_run=True)["keyed"].facts()
    assert shop.files() == before
    assert planned == shop.sync()["keyed"].facts() | {"status": "planned"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('columns = ["nope"]', 'no column "nope"'),
        ('where = "nope > 1"', "no such column"),
        ('incremental = "nope"', 'no column "nope"'),
        ('split_by = "nope"', 'no column "nope"'),
        ('columns = ["id"]\npartition_by = "v"', "columns leaves out"),
        ('types = { v = "int8" }', "v0"),
        ('key = "n"', "NULL in some rows"),
        ("target = 'LAKE/old/_SUCCESS/t'", "is a file"),
        ("target = 'LAKE/old'", "imported with the table old"),
        ("target = 'LAKE/old'\nmode = 'error'", "exists already"),
        ("target = 'LAKE/old'\nmode = 'append'\ncolumns = ['id']", 'column "v"'),
    ],
)
def test_a_dry_run_fails_where_the_real_one_does(shop, settings, message):
    shop.table("old")
    shop.sync()
    shop.table("t")
    shop.run("ALTER TABLE t ADD COLUMN n INTEGER")
    before = shop.files()
    settings = 'include = "t"\n[tables.t]\n' + settings.replace("LAKE", shop.lake)
    tried = shop.fail(settings, match=message, dry_run=True)["t"].error
    assert shop.files() == before
    assert tried.splitlines()[0] == shop.fail(settings)["t"].error.splitlines()[0]


def test_a_dry_run_leaves_a_broken_run_to_be_resumed(shop):
    for name in ("log", "z"):
        shop.table(name)
    shop.fail(IN_TURN + APPEND + BROKEN)
    before = shop.files()
    shop.sync(APPEND, dry_run=True)
    assert shop.files() == before
    assert shop.sync(APPEND, resume=True)["log"].result.counters[RESUMED_TASKS] == 1
    assert sorted(os.listdir(shop.lake)) == ["log", "z"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_an_output_that_a_kill_left_set_aside_is_still_guarded(shop, monkeypatch, dry_run):
    def die(*_):
        raise KeyboardInterrupt

    shop.table("log", "id INTEGER, v TEXT")
    shop.sync()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("etl.sinks.folder.commit._move_in", die)
        patch.setattr("etl.sinks.folder.turns.Turn.undo", lambda _: None)
        shop.sync()
    assert not os.path.exists(shop.path("log"))
    shop.run("DELETE FROM log")
    shop.fail(match="from 4 rows to 0", dry_run=dry_run)
