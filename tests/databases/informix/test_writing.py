"""What is particular to writing to Informix, on the strict stand-in."""

import datetime as dt
import re
import sys
import types

import pyarrow as pa
import pytest
import sqlalchemy as sa

import etl
from etl.databases.informix.alchemy import JdbcCursor
from etl.databases.jdbc import address, dbapi, jvm
from tests.databases.informix import server
from tests.databases.jdbc import jars
from tests.sinks.sql.support import rows, stored
from tests.support import from_table

KEYED = "id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(5)"


def test_an_unlogged_database_is_refused_with_the_reason(connect):
    db = connect("unlogged")
    with pytest.raises(etl.UsageError, match="unlogged and has no transactions"):
        db.write(rows((1, "a")), db.table(KEYED), mode="append")


def test_a_table_that_could_keep_half_of_the_rows_is_refused(informix, stand_in):
    stand_in.define("CREATE RAW TABLE unsafe (id INTEGER, v VARCHAR(5))")
    informix.undo.append("DROP TABLE unsafe")
    for name in ("unsafe", informix.create("SYNONYM", "FOR unsafe")):
        with pytest.raises(etl.UsageError, match=r"RAW table.*TYPE \(STANDARD\)"):
            informix.write(rows((1, "a")), name, mode="append")
    table = informix.table(KEYED)
    ((tabid,),) = informix.run(f"SELECT tabid FROM systables WHERE tabname = '{table}'")
    stand_in.record("stores", "sysobjstate", tabid, "u1", "C", "F")
    with pytest.raises(etl.UsageError, match="FILTERING mode"):
        informix.write(rows((1, "a")), table, mode="append")


@pytest.mark.parametrize("database", ["stores", "ansi"])
def test_a_table_of_another_owner_is_merged_into(connect, database):
    ann, bob = connect(database), connect(database, "bob")
    table = bob.table(KEYED, [(1, "a"), (2, "b")])
    ann.write(rows((2, "x"), (3, "y")), f"bob.{table}", mode="merge", key="id")
    assert stored(ann, f"bob.{table}") == [(1, "a"), (2, "x"), (3, "y")]
    with pytest.raises(etl.UsageError, match=f'Name "{database}" in the URL'):
        connect("archive").write(rows((1, "a")), f"{database}:{table}", mode="append")


@pytest.mark.parametrize("name", ["user", "Cell Name"])
def test_a_column_that_needs_quotes_asks_for_delimident(informix, name):
    with pytest.raises(etl.UsageError, match="DELIMIDENT=y"):
        informix.write(rows((1, "a"), names=("id", name)), informix.fresh_name())


def test_a_column_is_added_in_the_transaction_of_the_rows(informix):
    table, options = informix.table(KEYED), {"mode": "append", "schema_change": "evolve"}
    new = rows((1, dt.timedelta(days=-3, seconds=0.25)), names=("id", "wait"))
    with pytest.raises(etl.EtlError, match="id = 1"):
        informix.write(etl.concat([new, new]), table, **options)
    assert informix.read(table).schema.names == ["id", "v"]
    informix.write(new, table, **options)
    assert stored(informix, table) == [(1, None, dt.timedelta(days=-3, seconds=0.25))]


def test_the_statements_of_a_merge(request, informix, stand_in):
    informix.table(KEYED, [(1, "a")], "shops")
    informix.write(rows((1, "x"), (2, "y")), "shops", mode="merge", key="id")
    sent = [re.sub(r"etl_stage_\w+", "s", str(sql)) for sql in stand_in.driver.log]
    assert [sql.replace("etl_new", "n") for sql in sent if sql.startswith("MERGE")] == [
        "MERGE INTO shops USING s n ON n.id = shops.id AND 1 = 1 "
        "WHEN MATCHED THEN UPDATE SET v = n.v",
        "MERGE INTO shops t USING s n ON t.id = n.id "
        "WHEN NOT MATCHED THEN INSERT (id, v) VALUES (n.id, n.v)",
    ]
    assert all(sql.endswith(" LOCK MODE ROW") for sql in sent if sql.startswith("CREATE TABLE"))
    loader = jvm._loader(tuple(jars.needed(request, "jsqlparser")))
    parser = jvm.java(loader.loadClass("net.sf.jsqlparser.parser.CCJSqlParserUtil"))
    for sql in {sql for sql in sent if not sql.startswith(("SET", "CREATE TABLE"))}:
        parser.parse(sql.replace("'informix'.", '"informix".'))


@pytest.fixture
def pyodbc(stand_in, monkeypatch):
    """Put the stand-in behind a module that has pyodbc's `autocommit` and `executemany`."""

    class Connection(dbapi.Connection):
        def __init__(self, text, autocommit, timeout):
            url = stand_in.url(re.search(r"DATABASE=(\w+)", text)[1])
            super().__init__(address.parse(url, jars=stand_in.jars, **server.LOGIN), JdbcCursor)
            if self.has_transactions:
                self.autocommit = autocommit

        autocommit = property(
            lambda self: self.java.getAutoCommit(), lambda self, on: self.java.setAutoCommit(on)
        )
        setencoding = setdecoding = lambda *arguments: None

    module = types.ModuleType("pyodbc")
    vars(module).update(connect=Connection, paramstyle="qmark", Error=dbapi.Error)
    vars(module).update(SQL_CHAR=1, SQL_WCHAR=-8)
    monkeypatch.setitem(sys.modules, "pyodbc", module)


@pytest.mark.parametrize("scheme", ["informix", "informix+pyodbc"])
@pytest.mark.usefixtures("pyodbc")
def test_each_url_writes_all_or_nothing(informix, stand_in, scheme):
    query = {"INFORMIXSERVER": "standin"} | ({"jars": stand_in.jars} if "+" not in scheme else {})
    url = sa.URL.create(scheme, "ann", "s3cret", "127.0.0.1", stand_in.port, "stores", query)
    row = {"id": 1, "v": "é", "opened": dt.date(2024, 2, 29), "noon": dt.time(12, 0, 1, 20)}
    row |= {"seen": dt.datetime(2024, 3, 10, 2, 30), "ok": True, "raw": b"\0\xff"}
    one, name = from_table(pa.Table.from_pylist([row])), informix.fresh_name()
    one.write_sql(url, name, key="id")
    with pytest.raises(etl.EtlError, match="id = 2"):
        rows((2,), (2,), names=["id"]).write_sql(url, name, mode="overwrite")
    assert informix.read(name).to_arrow().to_pylist() == [row]
    with pytest.raises(etl.UsageError, match="unlogged"):
        one.write_sql(url.set(database="unlogged"), name)
