"""Prepared statements give what the server's text says, however their packets arrive."""

import datetime as dt
import socket
import threading

import numpy as np
import pyarrow as pa
import pymysql
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import etl
from etl.databases.fields import Spans
from etl.databases.model import Column
from etl.databases.mysql import pymysql_internals, wire
from etl.databases.mysql.rows import Packets
from tests.databases import backends
from tests.databases.backends import Sql, read_both_ways, rows_of


def hours(microseconds):
    seconds, fraction = divmod(abs(microseconds), 10**6)
    clock = f"{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{fraction:06}"
    return f"-{clock}" if microseconds < 0 else clock


DAYS = st.dates() | st.builds(
    "{:04}-{}-{}".format,
    st.sampled_from([0, 1, 1900, 2000, 2024, 9999]),
    st.sampled_from([0, 2, 4, 12]),
    st.sampled_from([0, 1, 29, 30, 31]),
)
VALUES = {
    "TINYINT": st.integers(-128, 127),
    "SMALLINT UNSIGNED": st.integers(0, 2**16 - 1),
    "INT": st.integers(-(2**31), 2**31 - 1),
    "BIGINT": st.integers(-(2**63), 2**63 - 1),
    "BIGINT UNSIGNED": st.integers(0, 2**64 - 1),
    "YEAR": st.integers(1901, 2155),
    "FLOAT": st.floats(-(2.0**126), 2.0**126, width=32),
    "DOUBLE": st.floats(allow_nan=False, allow_infinity=False),
    "DECIMAL(38,4)": st.decimals(-(10**21), 10**21, places=4),
    "DECIMAL(9,2)": st.decimals(-(10**6), 10**6, places=2),
    "DATE": DAYS,
    "DATETIME(6)": st.builds("{} {}".format, DAYS, st.times()),
    "TIMESTAMP(6) NULL": st.datetimes(dt.datetime(1971, 1, 1), dt.datetime(2037, 1, 1)),
    "TIME(6)": st.integers(-3 * 10**12, 3 * 10**12).map(hours),
    "TEXT": st.text("a😀", max_size=70) | st.just("é" * 200),
}


@pytest.fixture(params=[backends.MARIADB, backends.MYSQL8], ids=lambda backend: backend.name)
def mysql(request):
    with backends.open_database(request.param, request) as database:
        yield database


@pytest.mark.usefixtures("both_kernels")
def test_any_rows_agree_with_the_plain_reader(mysql, monkeypatch):
    monkeypatch.setattr("etl.sources.sql.throttle.batch_bytes", lambda limits: 400)
    table = mysql.table(", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES)))
    row = st.tuples(*(each.map(str) | st.none() for each in VALUES.values()))
    as_text = {f"c{n}": pa.string() for n in range(len(VALUES))}

    @settings(max_examples=3, phases=[Phase.generate])
    @given(st.lists(row, min_size=20, max_size=20))
    def law(rows):
        mysql.run(f"DELETE FROM {table}")
        values = ", ".join(f"({', '.join(map(mysql.literal, row))})" for row in rows)
        with backends.sqlalchemy_runner(f"{mysql.url}?sql_mode=ALLOW_INVALID_DATES") as run:
            run(f"INSERT INTO {table} VALUES {values}")
        assert len(read_both_ways(mysql, table, on_invalid="null")) == len(rows)

    law()
    read_both_ways(mysql, table, schema=as_text)


def test_a_double_keeps_every_digit_as_text_and_in_the_plain_reader(mysql):
    texts = ["-1.2345678901234568e-300", "-0.0000000000000012345678901234568", "10", "1e300"]
    table = mysql.table("v DOUBLE", [(text,) for text in texts])
    assert read_both_ways(mysql, table)["v"].to_pylist() == list(map(float, texts))
    assert read_both_ways(mysql, table, schema={"v": pa.string()})["v"].to_pylist() == texts


def test_an_integer_that_is_wider_than_the_server_says_is_not_cut(mariadb):
    query = f"SELECT n DIV 1e-9 AS v FROM {mariadb.table('n TINYINT', [(127,)])}"
    with pytest.raises(etl.EtlError, match='"127000000000" does not fit int32'):
        mariadb.read(query=query).to_arrow()


def test_a_column_that_changes_its_type_after_planning_is_not_misread(mariadb):
    table = mariadb.table("a INT, b INT, c TEXT, d DATE", [(1, 2, "3", "2024-01-01")])
    (page,) = mariadb.read(table).to_delayed()
    mariadb.run(f"ALTER TABLE {table} MODIFY a FLOAT, MODIFY b BIGINT, MODIFY c INT, MODIFY d TEXT")
    assert rows_of(page.compute(scheduler="sync")) == [(1, 2, "3", dt.date(2024, 1, 1))]
    for name, value in [("a", "1.5"), ("b", "2147483648")]:
        mariadb.run(f"UPDATE {table} SET a = 1, {name} = {value}")
        with pytest.raises(etl.EtlError, match=f'column "{name}": "{value}" does not fit'):
            page.compute(scheduler="sync")


def test_an_error_among_the_rows_is_raised(mysql):
    table = mysql.table("n BIGINT PRIMARY KEY", [(n,) for n in (*range(3000), 2**62)])
    with pytest.raises(etl.EtlError, match=r"out of range.*\(error 1690\)"):
        mysql.read(query=f"SELECT n * 4 AS v FROM {table}").to_arrow()


def test_a_server_that_prepares_no_more_statements_gets_the_plain_reader(mariadb, monkeypatch):
    def refuse(*_):
        raise pymysql.OperationalError(1461, "Can't create more than max_prepared_stmt_count")

    monkeypatch.setattr(pymysql_internals, "send", refuse)
    assert rows_of(mariadb.read(mariadb.table("v TEXT", [(Sql("'é'"),)])).to_arrow()) == [("é",)]


def test_a_page_leaves_no_statement_prepared(mysql, monkeypatch):
    counts, read = {}, wire.read

    def counting(reading):
        yield from read(reading)
        counts.update(reading.connection.exec_driver_sql("SHOW STATUS LIKE 'Com_stmt%'").all())

    monkeypatch.setattr(wire, "read", counting)
    mysql.read(query="SELECT 1 AS n").to_arrow()
    assert counts["Com_stmt_prepare"] == counts["Com_stmt_close"] != "0"


def packets(content):
    pieces = (content[at : at + 0xFFFFFF] for at in range(0, len(content) + 1, 0xFFFFFF))
    return b"".join(len(each).to_bytes(4, "little") + each for each in pieces)


def receive(stream, size):
    """Return the values of one column of bytes, from a stream that ends with the connection."""
    ours, theirs = socket.socketpair()
    sender = threading.Thread(target=lambda: (theirs.sendall(stream[1:]), theirs.close()))
    sender.start()
    spans = Spans.of([Column("", pa.binary())], size)
    with ours:
        try:
            batches = Packets(stream[:1], ours, size).rows(np.zeros(1, np.int64), spans)
            return [each.stored(row) for (each,) in batches for row in range(len(each.starts))]
        finally:
            sender.join()


END = packets(b"\xfe\0\0\0\0")


@pytest.mark.usefixtures("checked_kernels")
def test_rows_of_several_packets_are_joined():
    sizes = [3, 2 * 0xFFFFFF - 11, 0xFFFFFF - 11, 0, 0xFFFFFF]
    values = [np.random.default_rng(size).bytes(size) for size in sizes]
    rows = [packets(b"\0\0\xfe" + len(each).to_bytes(8, "little") + each) for each in values]
    assert receive(b"".join([*rows, END]), 1 << 20) == values


@pytest.mark.usefixtures("checked_kernels")
@given(st.lists(st.sampled_from(b"\0\1\2\3\4\xfb\xfc\xfd\xfe\xff"), max_size=12).map(bytes))
def test_a_damaged_row_is_never_read_outside_its_bytes(content):
    try:
        (value,) = receive(packets(b"\0\0" + content) + END, 8)
    except etl.EtlError:
        return
    assert content.endswith(value)


def test_rows_that_stop_short_are_a_lost_connection():
    with pytest.raises(ConnectionError):
        receive(packets(b"\0\0\1a") + END[:-1], 64)
