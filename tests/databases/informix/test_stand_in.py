"""What is particular to Informix, on the strict stand-in."""

import datetime as dt
import re
import socket
import traceback
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy as sa

import etl
from etl.databases.jdbc import dbapi
from tests.databases.backends import Sql, pages, rows_of
from tests.databases.jdbc import jars
from tests.support import content

PASSWORD = "p@ss?w#rd"
KEYED = "n INTEGER NOT NULL PRIMARY KEY"


class TestTheStandInIsStrict:
    @pytest.mark.parametrize(
        "tail", ["LIMIT 1 OFFSET 1", "FETCH FIRST 1 ROW ONLY", "WHERE (n, n) > (1, 1)"]
    )
    def test_it_refuses_other_databases_sql(self, informix, tail):
        with pytest.raises(dbapi.Error, match="syntax error"):
            informix.run(f"SELECT n FROM {informix.table(KEYED)} {tail}")

    def test_double_quotes_make_a_string(self, informix):
        assert informix.run(f'SELECT "n" FROM {informix.table(KEYED, [(1,)])}') == [("n",)]

    def test_pages_without_an_order_lose_rows(self, informix):
        table = informix.table(KEYED, [(n,) for n in range(40)])
        pages = (informix.run(f"SELECT SKIP {n} FIRST 10 n FROM {table}") for n in range(0, 40, 10))
        assert len({row for page in pages for row in page}) < 40


def test_a_million_rows_reach_hdfs_in_twenty_pages(informix, stand_in, hdfs_dir):
    table = informix.table("int_id INTEGER NOT NULL PRIMARY KEY", name="tpa_sts_cell_ne")
    stand_in.h2(f'INSERT INTO "stores:ann".{table} SELECT * FROM SYSTEM_RANGE(1, 1000000)')
    expected = "".join(f"{n}\n" for n in range(1, 1_000_001)).encode()
    for paging in ("range", "offset"):
        pages = informix.read(table, columns=["int_id"], rows_per_split=50_000, paging=paging)
        result = pages.write_text(f"{hdfs_dir}/{paging}.txt", single_file=True)
        assert len([task for task in result.tasks if task.stage == "write"]) == 20
        assert content(f"{hdfs_dir}/{paging}.txt") == expected


def span(**parts):
    return dt.timedelta(**parts)


TYPES = [
    ("SMALLINT", -32767, pa.int16(), -32767),
    ("SERIAL", 2**31 - 1, pa.int32(), 2**31 - 1),
    ("INT8", 1 - 2**63, pa.int64(), 1 - 2**63),
    ("SERIAL8", 2**53 + 1, pa.int64(), 2**53 + 1),
    ("BIGSERIAL", 2**63 - 1, pa.int64(), 2**63 - 1),
    ("SMALLFLOAT", 0.5, pa.float32(), 0.5),
    ("MONEY(16,2)", Decimal("12345678901234.56"), pa.decimal128(16, 2), None),
    ("DECIMAL(32,16)", Decimal(f"{'9' * 16}.{'9' * 16}"), pa.decimal128(32, 16), None),
    ("DECIMAL(16)", Decimal("1.5E-30"), pa.string(), f"0.{'0' * 29}15"),
    ("DATE", dt.date(2024, 2, 1), pa.date32(), None),
    ("DATETIME YEAR TO DAY", dt.date(2024, 2, 29), pa.date32(), None),
    ("DATETIME YEAR TO MINUTE", dt.datetime(2024, 3, 10, 2, 30), pa.timestamp("us"), None),
    ("DATETIME YEAR TO FRACTION(5)", dt.datetime(1, 1, 1, 0, 0, 0, 10), pa.timestamp("us"), None),
    ("DATETIME HOUR TO MINUTE", "23:59", pa.time64("us"), dt.time(23, 59)),
    ("DATETIME HOUR TO FRACTION(3)", "01:02:03.004", pa.time64("us"), dt.time(1, 2, 3, 4000)),
    ("DATETIME MONTH TO DAY", "02-29", pa.string(), None),
    ("DATETIME YEAR TO MONTH", "2024-02", pa.string(), None),
    ("INTERVAL YEAR TO MONTH", "   -3-04", pa.int64(), -40),
    (
        "INTERVAL DAY(3) TO FRACTION(2)",
        " 3 04:05:06.07",
        pa.duration("us"),
        span(days=3, seconds=14706.07),
    ),
    ("INTERVAL MINUTE TO SECOND", "-0:30", pa.duration("us"), span(seconds=-30)),
    ("INTERVAL DAY(9) TO HOUR", "999999999 23", pa.string(), None),
    ("CHAR(8)", " a", pa.string(), None),
    ("NCHAR(8)", "北京𠀀", pa.string(), None),
    ("NVARCHAR(8)", "a ", pa.string(), None),
    ("LVARCHAR", "", pa.string(), None),
    ("BOOLEAN", "t", pa.bool_(), True),
    ("TEXT", "long " * 60, pa.string(), None),
    ("CLOB", "long", pa.string(), None),
    ("BYTE", Sql("X'00ff'"), pa.binary(), b"\0\xff"),
    ("BLOB", Sql("X'80'"), pa.binary(), b"\x80"),
    ("SET(INT NOT NULL)", "SET{1,2}", pa.string(), None),
]


@pytest.mark.parametrize(("type_", "stored", "arrow", "read"), TYPES, ids=[t[0] for t in TYPES])
def test_types(informix, type_, stored, arrow, read):
    table = informix.table(f"{KEYED}, v {type_}", [(1, stored), (2, None)])
    column = informix.read(table, splits=2).to_arrow()["v"]
    assert column.type == arrow
    assert column.to_pylist() == [stored if read is None else read, None]


@pytest.mark.parametrize("database", ["stores", "unlogged", "ansi"])
@pytest.mark.parametrize("settings", ["", ";DELIMIDENT=y"])
def test_each_kind_of_database_with_and_without_delimident(connect, database, settings):
    db = connect(database, settings=settings)
    rows = [(n, f"person {n}") for n in range(6)]
    # Unless it is qualified or quoted, a column of this name gives the login name.
    table = db.table(f"{KEYED}, user VARCHAR(20)", rows)
    assert rows_of(db.read(table, splits=3).to_arrow()) == rows


@pytest.mark.parametrize("database", ["stores", "unlogged"])
def test_the_plan_and_the_result_say_when_reads_are_dirty(connect, database, tmp_path):
    db, dirty = connect(database), database == "unlogged"
    table = db.table(KEYED, [(n,) for n in range(4)])
    for dataset in (db.read(table, splits=2), db.read(query=f"SELECT n FROM {table}")):
        assert ("dirty reads" in " ".join(dataset.plan().notes)) == dirty
        result = dataset.write_parquet(tmp_path / "out", mode="overwrite")
        assert (result.consistency == "dirty reads") == dirty


def test_collections_share_the_row_and_are_never_cut(informix, stand_in):
    columns = f"{KEYED}, note CHAR(20000), a SET(INT NOT NULL), b SET(INT NOT NULL)"
    table = informix.table(columns, [(1, "x", "SET{1}", None)])
    assert rows_of(informix.read(table).to_arrow()) == [(1, "x", "SET{1}", None)]
    page = next(str(sql) for sql in stand_in.driver.log if "LVARCHAR" in str(sql))
    casts = re.findall(r", CAST\(\w+ AS LVARCHAR\((\d+)", page)
    assert len(casts) == 2
    assert 31_000 < 20_000 + sum(map(int, casts)) < 32_700
    long = "SET{" + "1," * 5000 + "1}"
    informix.insert(table, [(2, "y", None, Sql("'SET{' || REPEAT('1,', 5000) || '1}'"))])
    with pytest.raises(etl.EtlError, match=r'Column "b".*fewer columns='):
        informix.read(table).to_arrow()
    assert informix.read(table, columns=["n", "b"]).to_arrow()["b"].to_pylist() == [None, long]


@pytest.mark.parametrize("kind", [dt.date, dt.datetime])
def test_a_day_that_the_driver_shifts_is_named(informix, kind):
    days = [kind(1582, 10, day) for day in (4, 15, 16, 17, 24)]
    type_ = "DATE" if kind is dt.date else "DATETIME YEAR TO SECOND"
    table = informix.table(f"{KEYED}, d {type_}", list(enumerate(days)))
    assert informix.read(table).to_arrow()["d"].to_pylist() == days
    informix.insert(table, [(5, kind(1582, 10, 10))])
    with pytest.raises(etl.EtlError, match=r'"d".*5 to 14 October.*CAST\(d AS VARCHAR\(40\)\)'):
        informix.read(table).head()
    text = informix.read(query=f"SELECT CAST(d AS VARCHAR(40)) AS d FROM {table} WHERE n = 5")
    assert text.to_arrow()["d"][0].as_py().startswith("1582-10-10")
    assert informix.read(table, where="n < 5").to_arrow().num_rows == 5
    parts = pages(informix.read(table, columns=["n"], split_by="d", rows_per_split=1))
    assert sorted(n for part in parts for n in part["n"].to_pylist()) == list(range(6))


def test_a_table_may_name_its_owner_and_its_database(connect):
    table = connect("archive", "bob").table(KEYED, [(1,), (2,)])
    for database, name in [("archive", "bob."), ("stores", "archive:bob."), ("stores", "archive:")]:
        assert connect(database).read(name + table, splits=2).to_arrow()["n"].to_pylist() == [1, 2]
    with pytest.raises(etl.EtlError, match=f'Did you mean "archive:bob.{table}"'):
        connect().read(f"archive:bob.{table}s").count()


def test_in_an_ansi_database_a_bare_name_is_the_users_own_table(connect):
    ann, bob = connect("ansi"), connect("ansi", "bob")
    table = bob.table(KEYED, [(2,)])
    assert rows_of(ann.read(table).to_arrow()) == [(2,)]
    ann.table(KEYED, [(1,)], table)
    assert rows_of(ann.read(table).to_arrow()) == [(1,)]
    assert rows_of(ann.read(f"bob.{table}").to_arrow()) == [(2,)]


def test_a_synonym_has_the_key_of_its_table(informix):
    table = informix.table(KEYED, [(n,) for n in range(4)])
    dataset = informix.read(informix.create("SYNONYM", f"FOR {table}"), splits=2)
    assert "primary key" in dataset.plan().notes[0]
    assert dataset.to_arrow().num_rows == 4


def test_the_row_estimate_comes_from_the_catalogue(informix, stand_in):
    table = informix.table(KEYED, [(n,) for n in range(4)])
    stand_in.h2(f"UPDATE \"stores:informix\".systables SET nrows = 6e5 WHERE tabname = '{table}'")
    assert informix.read(table).to_arrow().num_rows == 4
    counts = [sql for sql in map(str, stand_in.driver.log) if "COUNT(*)" in sql]
    assert counts == [f"SELECT COUNT(*) FROM {table} WHERE (n IS NULL)"]


def test_a_lock_is_waited_for_and_then_tried_again(informix, stand_in):
    dataset = informix.read(informix.table(KEYED, [(n,) for n in range(4)]), splits=2)
    integer = dbapi.java("java.lang.Integer")
    stand_in.driver.faults.add(integer(-244))
    assert dataset.to_arrow().num_rows == 4
    assert stand_in.driver.faults.isEmpty()
    assert "SET LOCK MODE TO WAIT 30" in map(str, stand_in.driver.log)
    stand_in.driver.faults.add(integer(-23197))
    with pytest.raises(etl.EtlError, match="Set DB_LOCALE"):
        dataset.to_arrow()


def test_sqlalchemy_reflects_and_selects_through_informix_urls(informix, stand_in):
    table = informix.table(f"{KEYED}, fee MONEY(8,2)", [(n, Decimal("0.10")) for n in range(4)])
    query = {"INFORMIXSERVER": "standin", "jars": stand_in.jars}
    url = sa.URL.create("informix", "ann", "s3cret", "127.0.0.1", stand_in.port, "stores", query)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        fees = sa.Table(table, sa.MetaData(), autoload_with=connection)
        select = fees.select().order_by(*fees.primary_key).offset(1).limit(1)
        assert connection.execute(select).all() == [(1, Decimal("0.10"))]
    assert etl.read_sql(url, query=fees.select().where(fees.c.n > 1)).count() == 2


def test_a_refused_login_does_not_show_the_password(informix):
    with pytest.raises(etl.EtlError, match="Incorrect password") as caught:
        informix.read("t", password=PASSWORD).count()
    assert "w#rd" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("locale", ["", ";DB_LOCALE=zh_CN.GB18030-2000"])
def test_ibms_driver_names_a_closed_port_and_not_the_password(request, locale, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/stores"
        url = (
            f"jdbc:informix-sqli://{place}:INFORMIXSERVER=one{locale};user=ann;password={PASSWORD}"
        )
        dataset = etl.read_sql(url, "tpa_sts_cell_ne", jars=jars.needed(request, jars.IBM))
        with pytest.raises(etl.EtlError, match=rf"Cannot connect to .*{place}.*-908") as caught:
            dataset.count()
    assert "w#rd" not in repr([traceback.format_exception(caught.value), capfd.readouterr()])
