"""`etl convert` with a database as its output."""

import json
import os
import shlex
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.databases import backends
from tests.sinks.sql.support import stored

MART = "sqlite:///mart.db"


@pytest.fixture(
    params=[backends.POSTGRES, backends.MARIADB, backends.SQLITE], ids=lambda each: each.name
)
def db(request):
    with backends.open_database(request.param, request) as database:
        yield database


def test_files_go_to_a_table_in_each_mode(run, db):
    table = db.fresh_name()

    def convert(content, flags, code=0):
        Path("in.csv").write_text(content)
        return run("convert", "in.csv", db.url, "--out-table", table, *flags.split(), code=code)

    convert("id,v\n1,a\n2,b\n", "--key id --column-type v=VARCHAR(3) --max-connections 2")
    assert 'mode="append" is --mode append' in convert("id,v\n3,c\n", "", code=1).stderr
    convert("id,v\n3,c\n", "--mode append")
    convert("id,v\n3,C\n7,no\n", "--mode update --key id")
    assert stored(db, table) == [(1, "a"), (2, "b"), (3, "C")]
    wider, merge = "id,v,n\n1,A,5\n2,b,6\n4,d,7\n", "--mode merge --key id --deletes remove"
    assert "is --schema-change evolve" in convert(wider, merge, code=1).stderr
    counters = json.loads(convert(wider, f"{merge} --schema-change evolve --json").stdout)[
        "counters"
    ]
    assert (counters["ROWS_INSERTED"], counters["ROWS_REMOVED"]) == (1, 1)
    assert "is --max-deletes 1" in convert("id,v\n1,a\n", merge, code=1).stderr
    assert stored(db, table) == [(1, "A", 5), (2, "b", 6), (4, "d", 7)]
    convert("id,v\n9,z\n", "--overwrite")
    assert stored(db, table) == [(9, "z", None)]


def test_each_new_file_is_loaded_once(run, db):
    table = db.fresh_name()
    os.mkdir("inbox")
    for n in (1, 2, 2):
        if not (file := Path(f"inbox/{n}.csv")).exists():
            file.write_text(f"id,v\n{n},a\n")
        run("convert", "inbox", db.url, "--table", table, "--incremental", "--mode", "append")
    assert stored(db, table) == [(1, "a"), (2, "a")]


def test_a_table_keeps_its_name_in_another_database(run, shop):
    run("convert", shop, "--table", "main.notes", MART)
    run("convert", shop, "--query", "SELECT 1 AS n", MART, "--out-table", "one")
    assert sa.inspect(sa.create_engine(MART)).get_table_names() == ["notes", "one"]
    for flags in (["--table", "notes", shop, "--overwrite"], ["--query", "SELECT 1", MART]):
        assert "--out-table" in run("convert", shop, *flags, code=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--to csv",
        "--parts 2",
        "--partition-by v",
        "--compression gzip",
        "--out-delimiter ;",
        "--out-null x",
        "--single-file",
        "--folder",
        "--resume",
        "--mode overwrite_partitions",
        "--where id=1",
        "--table other",
    ],
)
def test_a_flag_that_does_not_apply_is_refused(run, flags):
    Path("in.csv").write_text("id,v\n1,a\n")
    ran = run("convert", "in.csv", MART, "--out-table", "t", *shlex.split(flags), code=2)
    assert flags.split()[0] in ran.stderr
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("flags", ["--out-table t", "--allow-emptied", "--column-type v=TEXT"])
def test_files_take_no_flag_of_a_database(run, flags):
    Path("in.csv").write_text("id,v\n1,a\n")
    assert flags.split()[0] in run("convert", "in.csv", "out", *flags.split(), code=2).stderr


def test_passwords_come_from_a_file_or_the_environment(run, request, monkeypatch):
    with backends.open_database(backends.POSTGRES, request) as db:
        url, first, second = sa.make_url(db.url), db.fresh_name(), db.fresh_name()
        bare = url._replace(username=None, password=None).render_as_string()
        Path("in.csv").write_text("id\n1\n")
        Path("word").write_text(f"{url.password}\n")
        monkeypatch.setenv("WORD", url.password)
        login = ["--username", url.username, "--password-file", "word"]
        run("convert", "in.csv", bare, "--table", first, *login)
        copy = ["convert", bare, "--table", first, *login, bare, "--out-table", second]
        copy += ["--out-username", url.username, "--out-password-env"]
        assert url.password not in run(*copy, url.password, "--json", code=2).output
        assert url.password not in run(*copy, "WORD", "-vv").output
        assert stored(db, second) == [(1,)]
