"""Bad input gets a clear error, and no error, plan or output holds the password."""

import logging
import pickle
import socket
import sqlite3
import sys
import traceback
import uuid
from urllib.parse import quote

import pytest
import sqlalchemy as sa

import etl
from etl.databases.address import Address
from etl.databases.database import database_for
from etl.errors import TransientError

PASSWORD = "p@ss?w#rd"


def test_a_quoted_table_that_is_missing_lists_the_others_once(sqlite):
    table = sqlite.table("region INTEGER")
    with pytest.raises(etl.EtlError, match=rf"Choose from: {table}\.$"):
        sqlite.read('"Other"').count()


def test_a_misspelt_table_or_column_gets_a_suggestion(db):
    table = db.table("region INTEGER")
    with pytest.raises(etl.EtlError, match=f'(?i)Did you mean "{table}"'):
        db.read(table + "s").count()
    for option in ({"columns": ["regoin"]}, {"split_by": "regoin"}, {"schema": {"regoin": "int8"}}):
        with pytest.raises(etl.EtlError, match=r'(?i)no column "regoin"\. Did you mean "region"'):
            db.read(table, **option).count()


def test_wrong_sql_is_not_tried_again(db, tmp_path):
    table = db.table("n INTEGER")
    for dataset in (db.read(table, where="nope = 1"), db.read(query=f"SELECT nope FROM {table}")):
        with pytest.raises(etl.EtlError, match=r"(?i)nope") as caught:
            dataset.write_csv(str(tmp_path / "out"))
        assert not isinstance(caught.value, TransientError)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a table or query"),
        ({"table": "t", "query": "SELECT 1"}, "either a table or query"),
        ({"table": "select * from t"}, "query="),
        ({"table": "t", "rows_per_split": 0}, "at least 1"),
        ({"table": "t", "max_connections": 1.5}, "whole number"),
        ({"table": "t", "splits": 2, "rows_per_split": 2}, "not both"),
        ({"table": "t", "paging": "ofset"}, 'Did you mean "offset"'),
        ({"table": "t", "on_invalid": "text"}, "schema="),
        ({"table": "t", "columns": []}, "columns is empty"),
        ({"table": "t", "where": " "}, "where is empty"),
    ],
)
def test_wrong_arguments_are_refused_at_once(options, message):
    with pytest.raises(etl.EtlError, match=message):
        etl.read_sql("sqlite:///unused.db", **options)


def test_a_query_must_name_its_columns_apart(postgres):
    with pytest.raises(etl.EtlError, match='"a" is selected 2 times'):
        postgres.read(query="SELECT 1 a, 2 a").count()


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(etl.EtlError, match="no SQLite file"):
        etl.read_sql(f"sqlite:///{tmp_path}/missing.db", "t").count()
    assert not list(tmp_path.iterdir())


def test_an_in_memory_database_is_refused():
    with pytest.raises(etl.EtlError, match="in-memory"):
        etl.read_sql("sqlite://", "t")


def test_a_locked_sqlite_file_is_a_passing_fault(sqlite):
    table = sqlite.table("n INTEGER")
    writer = sqlite3.connect(sa.make_url(sqlite.url).database)
    writer.execute("BEGIN EXCLUSIVE")
    with pytest.raises(TransientError, match="locked"):
        etl.read_sql(f"{sqlite.url}?timeout=0", table).plan()
    writer.close()


@pytest.mark.parametrize(
    ("scheme", "modules", "command"),
    [
        ("postgresql", ["psycopg2", "psycopg", "pg8000"], "pip install psycopg2-binary"),
        ("mysql", ["pymysql", "MySQLdb"], "pip install pymysql"),
        ("nosuchdb", [], "pip install sqlalchemy-nosuchdb"),
    ],
)
def test_a_missing_driver_names_its_install_command(
    scheme, modules, command, monkeypatch, closed_port
):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(etl.EtlError, match=command):
        etl.read_sql(f"{scheme}://127.0.0.1:{closed_port}/missing_driver", "t").count()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "mysql", "mariadb"])
def test_an_unreachable_database_is_named(scheme, closed_port):
    with pytest.raises(etl.EtlError, match=rf"(?s)Cannot connect to .*:{closed_port}/db.*refused"):
        etl.read_sql(f"{scheme}://me@127.0.0.1:{closed_port}/db", "t").count()


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_server_that_never_answers_is_given_up(scheme, monkeypatch):
    for module in ("postgres.copy", "mysql.wire"):
        monkeypatch.setattr(f"etl.databases.{module}.CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://me@127.0.0.1:{silent.getsockname()[1]}/db"
        with pytest.raises(etl.EtlError, match=r"Cannot connect .*time"):
            etl.read_sql(url, "t").count()


@pytest.mark.parametrize("password", [PASSWORD, "a/b:c", "x@y/z", "1&2=3", "it's 100%"])
@pytest.mark.parametrize("encode", [str, lambda text: quote(text, safe="")], ids=["raw", "encoded"])
def test_a_password_in_a_url_need_not_be_encoded(password, encode):
    url = Address.parse(f"postgresql://me:{encode(password)}@db:1/x?o=a@b", None, None).url
    assert (url.password, url.host, url.database, url.query) == (password, "db", "x", {"o": "a@b"})


def test_an_unreadable_url_is_not_repeated():
    with pytest.raises(etl.EtlError, match="cannot be read") as caught:
        etl.read_sql(f"postgresql:/me:{PASSWORD}@host", "t")
    assert "w#rd" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.fixture(params=["postgres", "mariadb"])
def login(request):
    """A table, and the URL without a login of a server where a new user may read it."""
    db = request.getfixturevalue(request.param)
    table = db.table("n INTEGER PRIMARY KEY", [(n,) for n in range(4)])
    clause = "PASSWORD" if request.param == "postgres" else "IDENTIFIED BY"
    user = f"u_{uuid.uuid4().hex[:12]}"
    account = user if request.param == "postgres" else f"{user}@'127.0.0.1'"
    db.create("USER", f"{clause} '{PASSWORD}'", account)
    db.run(f"GRANT SELECT ON {table} TO {account}")
    db.undo.append(f"REVOKE SELECT ON {table} FROM {account}")
    url = sa.make_url(db.url)
    return table, user, url.get_backend_name(), f"{url.host}:{url.port}/{url.database}"


@pytest.mark.parametrize("place", ["user part", "parameter", "argument"])
def test_the_password_appears_nowhere(login, place, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    table, user, scheme, server = login

    def read(password):
        if place == "argument":
            return etl.read_sql(f"{scheme}://{server}", table, user=user, password=password)
        if place == "parameter":
            return etl.read_sql(f"{scheme}://{user}@{server}?password={password}", table)
        return etl.read_sql(f"{scheme}://{user}:{password}@{server}", table)

    dataset = read(PASSWORD)
    result = dataset.write_csv(str(tmp_path / "out"))
    assert result.rows == 4
    with pytest.raises(etl.EtlError, match=r"(?i)password") as caught:
        read(PASSWORD + "!").count()
    assert not isinstance(caught.value, TransientError)
    assert caught.value.__context__ is None

    tasks = [dict(part.dask) for part in dataset.to_delayed()]
    shown = [dataset, dataset.plan(), list(dataset.plan()), result, tasks, caplog.text]
    shown += [traceback.format_exception(caught.value), pickle.dumps(caught.value)]
    shown += [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    text = repr([*shown, capfd.readouterr()])
    assert "w#rd" not in text
    assert "w%23rd" not in text


def test_a_driver_that_repeats_the_password_is_silenced():
    database = database_for(f"postgresql://me:{PASSWORD}@host/db")
    with (
        pytest.raises(etl.EtlError, match=r"bad URL me:\*\*\*@host, or \*\*\*$"),
        database.errors(),
    ):
        raise OSError(f"bad URL me:{quote(PASSWORD, safe='')}@host, or {PASSWORD}")
    assert "w#rd" not in repr(database)
