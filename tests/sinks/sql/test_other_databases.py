"""What is particular to the databases that are written to with standard SQL."""

import datetime as dt
import threading
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy as sa

import etl
from etl.databases.alchemy import targets
from etl.databases.generic.vendors import VENDORS
from etl.databases.generic.writer import GenericWriter
from etl.databases.jdbc import binding
from tests.databases.backends import open_database
from tests.databases.jdbc import backends as jdbc
from tests.sinks.sql.conftest import OTHER_DIALECT
from tests.sinks.sql.support import rows, staging_of, stored
from tests.support import from_table


@pytest.fixture
def h2(request):
    with open_database(jdbc.H2, request) as database:
        yield database


def test_a_connection_that_cannot_roll_back_is_refused(request, monkeypatch):
    with open_database(OTHER_DIALECT, request) as db:
        table = db.table("id int, v text")
        with monkeypatch.context() as patch:
            patch.setattr(
                GenericWriter,
                "set_up",
                lambda self: self.connection.execution_options(isolation_level="AUTOCOMMIT"),
            )
            with pytest.raises(etl.UsageError, match="stays there after a rollback"):
                db.write(rows((1, "a")), table, mode="append")
        assert (stored(db, table), staging_of(db)) == ([], [])


def test_an_empty_text_that_would_become_null_is_refused(h2):
    url = "jdbc:h2:mem:oracular;MODE=Oracle"
    with jdbc.jdbc_runner(url, **h2.options) as run:
        with pytest.raises(etl.EtlError, match=r'"v" .* "", which comes back as NULL'):
            rows((1, "a"), (2, "")).write_sql(url, "t", **h2.options)
        assert run("SELECT COUNT(*) FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME = 't'") == [
            (0,)
        ]


def test_a_turn_outlasts_a_change_of_columns_that_commits(h2, monkeypatch):
    table, add, waited = h2.table("id INTEGER"), GenericWriter.add_column, []
    other = threading.Thread(
        target=lambda: h2.write(rows((2,), names=["id"]), table, mode="append")
    )

    def add_and_let_another_try(*arguments):
        add(*arguments)
        other.start()
        other.join(1)
        waited.append(other.is_alive())

    monkeypatch.setattr(GenericWriter, "add_column", add_and_let_another_try)
    h2.write(rows((1, "a")), table, mode="append", schema_change="evolve")
    other.join()
    assert (waited, stored(h2, table)) == ([True], [(1, "a"), (2, None)])


def test_rows_pass_into_java_in_several_batches(h2, monkeypatch):
    monkeypatch.setattr(binding, "_ROWS_AT_ONCE", 7)
    table = pa.table(
        {
            "id": range(30),
            "text": [None if n % 4 == 0 else "😀é" * (n % 3) for n in range(30)],
            "bytes": [None if n % 5 == 0 else bytes(range(n, 9 * n, 9)) for n in range(30)],
            "day": [dt.date(1582, 10, 1 + n) for n in range(30)],
            "x": [float("nan"), float("-inf"), 5e-324] * 10,
            "price": [Decimal(n) / 8 for n in range(30)],
        }
    )
    h2.write(from_table(table), name := h2.fresh_name())
    assert repr(h2.read(name).to_arrow().sort_by("id").to_pylist()) == repr(table.to_pylist())


def test_a_column_that_cannot_be_staged_is_refused_by_its_name(h2):
    table = h2.table("id INTEGER, v INTERVAL DAY(3) TO SECOND(1)")
    with pytest.raises(etl.EtlError, match=r'"v".*which values it keeps'):
        h2.write(rows((1, "1 00:00:00.25")), table, mode="append")
    assert h2.write(rows((1,), names=["id"]), table, mode="append").rows == 1


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("oracle", "NUMBER(1), NUMBER(20, 0), CLOB, VARCHAR2(980 CHAR), TIMESTAMP(6)"),
        ("mssql", "BIT, NUMERIC(20, 0), NVARCHAR(MAX), NVARCHAR(380), DATETIME2(6)"),
    ],
)
def test_new_types_where_no_server_is_at_hand(scheme, expected):
    choose = targets.type_choice(sa.make_url(f"{scheme}://").get_dialect()(), VENDORS[scheme])
    chosen = [*map(choose, (pa.bool_(), pa.uint64(), pa.string()))]
    chosen += [choose(pa.string(), [pa.string(), pa.int32()]), choose(pa.timestamp("us"))]
    assert ", ".join(chosen) == expected
