"""Each use of a library's private names. One of these fails when that library changes."""

import time
from contextlib import closing

import pymysql
import pytest
import sqlalchemy as sa
from pymysql.constants import COMMAND

from etl.databases.informix.alchemy import InformixDialect
from etl.databases.mysql import pymysql_internals


@pytest.fixture
def login(mysql_url):
    url = sa.make_url(mysql_url)
    return url.translate_connect_args(username="user")


def test_pymysql_makes_one_tls_context_for_all_connections():
    kind = pymysql_internals.sharing_tls(pymysql.Connection)
    first, second = (kind(defer_connect=True) for _ in range(2))
    assert first.ctx is second.ctx
    assert pymysql.Connection(defer_connect=True).ctx is not first.ctx


def test_pymysqls_read_timeout_can_be_lifted(login):
    with closing(pymysql.connect(**login, read_timeout=1)) as connection:
        pymysql_internals.lift_read_timeout(connection)
        start = time.monotonic()
        connection.cursor().execute("SELECT SLEEP(1.2)")
        assert time.monotonic() - start > 1


def test_pymysql_keeps_the_flags_of_a_result(login):
    with closing(pymysql.connect(**login)) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT CAST(1 AS UNSIGNED), -1")
        unsigned = [bool(flags & 32) for flags in pymysql_internals.field_flags(cursor)]
        assert unsigned == [True, False]


def test_pymysql_hands_over_the_packets_of_a_result(login):
    with closing(pymysql.connect(**login)) as connection:
        pymysql_internals.send(connection, COMMAND.COM_QUERY, "SELECT 'a row' AS v")
        count = pymysql_internals.packet(connection).read_length_encoded_integer()
        assert [each.name for each in pymysql_internals.columns(connection, count)] == ["v"]
        packets, source = pymysql_internals.take_over(connection)
        while b"\xfe" not in packets:
            packets += source.recv(1000)
        assert packets[4:10] == b"\x05a row"
        # It would wait for ever if it still expected those packets.
        assert connection.cursor().execute("SELECT 1") == 1


def test_sqlalchemy_lets_a_dialect_move_limits_and_decide_on_quotes():
    select = sa.select(sa.column("user"), sa.column("né")).select_from(sa.table("t")).fetch(2)
    options = {"dialect": InformixDialect(True), "compile_kwargs": {"literal_binds": True}}
    text = str(select.offset(1).compile(**options))
    assert " ".join(text.split()) == 'SELECT SKIP 1 FIRST 2 "user", né FROM t'
