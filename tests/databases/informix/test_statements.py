"""The SQL that Informix is sent, word for word, and what an independent parser makes of it."""

import datetime as dt
from decimal import Decimal

import pytest
import sqlalchemy as sa

import etl
from etl.databases.database import database_for
from etl.databases.informix import settings, types
from etl.databases.jdbc import jvm
from etl.databases.model import Select
from tests.databases.jdbc import jars

URL = "jdbc:informix-sqli://127.0.0.1:9088/stores:INFORMIXSERVER=ol_one"


def statements(dataset):
    return [page.sql for page in dataset.plan()]


def test_offset_pages_skip_in_the_order_of_a_unique_key(informix):
    informix.table("int_id INTEGER NOT NULL PRIMARY KEY", [(n,) for n in range(5)], "cells")
    assert statements(informix.read("cells", rows_per_split=2, paging="offset")) == [
        "SELECT FIRST 2 int_id FROM cells ORDER BY int_id",
        "SELECT SKIP 2 FIRST 2 int_id FROM cells ORDER BY int_id",
        "SELECT SKIP 4 FIRST 1 int_id FROM cells ORDER BY int_id",
    ]


def test_date_ranges_do_not_depend_on_dbdate(informix):
    days = [(dt.date(2024, 2, day),) for day in range(1, 5)]
    informix.table("opened DATE NOT NULL PRIMARY KEY", days, "shops")
    assert statements(informix.read("shops", splits=2)) == [
        "SELECT opened FROM shops WHERE opened < MDY(2, 3, 2024) ORDER BY opened",
        "SELECT opened FROM shops WHERE opened >= MDY(2, 3, 2024) ORDER BY opened",
    ]


@pytest.mark.parametrize(
    ("value", "literal"),
    [
        (dt.datetime(2008, 12, 25), "DATETIME(2008-12-25 00:00:00) YEAR TO SECOND"),
        (dt.time(1, 2, 3, 10), "DATETIME(01:02:03.00001) HOUR TO FRACTION(5)"),
        (dt.datetime(2008, 12, 25, microsecond=1), None),
        (Decimal("1E-20"), "0.00000000000000000001"),
        (0.1, "0.1e0"),
        ('it\'s "x"', "'it''s \"x\"'"),
        ("a\nb", None),
        (True, "'t'"),
    ],
)
def test_a_literal_is_exact_or_is_not_written(value, literal):
    assert database_for(URL).sql.constant(value) == literal


def test_first_0_is_never_written():
    empty = Select("t", ("a",), limit=0)
    assert database_for(URL).sql.render(empty) == "SELECT a FROM t WHERE 1 = 0"


def test_sqlalchemy_writes_skip_and_first():
    orders = sa.table("orders", sa.column("id"), sa.column("day", sa.Date), schema="sales:bob")
    select = sa.select(orders.c.id).where(orders.c.day > dt.date(2024, 1, 31)).distinct()
    dialect = sa.make_url("informix://").get_dialect()()
    text = select.order_by("id").offset(20).limit(10)
    text = str(text.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    table = "sales:'bob'.orders"
    assert " ".join(text.split()) == (
        f"SELECT SKIP 20 FIRST 10 DISTINCT {table}.id FROM {table} "
        f"WHERE {table}.day > MDY(1, 31, 2024) ORDER BY {table}.id"
    )


@pytest.mark.parametrize(
    ("coltype", "collength", "extended", "declared"),
    [
        (262, 4, None, "serial"),
        (5, 2562, None, "decimal(10,2)"),
        (5, 4351, None, "decimal(16)"),
        (8, 4098, None, "money(16,2)"),
        (10, 3080, None, "datetime year to minute"),
        (10, 4879, None, "datetime year to fraction(5)"),
        (14, 2378, None, "interval day(3) to second"),
        (14, 1538, None, "interval year(4) to month"),
        (41, 1, "boolean", "boolean"),
        (40, 2048, "lvarchar", "lvarchar"),
        (4118, 0, "address_t", "row"),
    ],
)
def test_catalogue_codes(coltype, collength, extended, declared):
    assert types.declaration(coltype, collength, extended) == declared


def test_an_informix_url_becomes_each_drivers_own():
    url = "://ann:p;w}d@db1:1526/stores?INFORMIXSERVER=ol_one&DB_LOCALE=zh_CN.GB18030-2000"
    address = database_for(f"informix{url}").address
    assert address.text == (
        "jdbc:informix-sqli://db1:1526/stores:INFORMIXSERVER=ol_one;DB_LOCALE=zh_CN.GB18030-2000"
    )
    assert (address.url.username, address.url.password) == ("ann", "p;w}d")
    odbc = settings.odbc_string(sa.make_url(f"informix+pyodbc{url}"))
    wanted = "HOST=db1;SERVICE=1526;DATABASE=stores;UID=ann;PWD={p;w}}d};CLIENT_LOCALE=en_US.utf8"
    assert wanted in odbc
    assert odbc.endswith("DB_LOCALE=zh_CN.GB18030-2000;SERVER=ol_one;DELIMIDENT=n")


def test_jsqlparser_accepts_every_statement_of_a_job(request, informix, stand_in, tmp_path):
    rows = [(n, f"name {n % 3}", dt.date(2024, 1, 1 + n), None) for n in range(9)]
    columns = "id INTEGER NOT NULL PRIMARY KEY, name VARCHAR(9), opened DATE, fee MONEY(8,2)"
    table = informix.table(columns, rows)
    stand_in.driver.log.clear()
    for options in ({}, {"paging": "offset"}, {"split_by": ["name", "opened"]}):
        assert informix.read(table, splits=3, **options).to_arrow().num_rows == 9
    informix.read(query=f"SELECT name, fee FROM {table}", splits=2).write_csv(tmp_path / "out")

    loader = jvm._loader(tuple(jars.needed(request, "jsqlparser")))
    parser = jvm.java(loader.loadClass("net.sf.jsqlparser.parser.CCJSqlParserUtil"))
    selects = {str(sql) for sql in stand_in.driver.log if str(sql).startswith("SELECT")}
    assert sum(" SKIP " in sql for sql in selects) >= 4
    for sql in selects:
        # The parser knows an owner only in double quotes.
        parser.parse(sql.replace("'informix'.", '"informix".'))
    with pytest.raises(jvm.java("java.lang.Exception")):
        parser.parse("SELECT FIRST 2 SKIP 2 id FROM t")


def test_a_name_that_needs_quotes_asks_for_delimident(connect):
    table = connect(settings=";DELIMIDENT=y").table('"Cell Name" VARCHAR(9)', [("north",)])
    with pytest.raises(etl.EtlError, match=r'"Cell Name" needs quotes.*DELIMIDENT=y'):
        connect().read(table).to_arrow()
