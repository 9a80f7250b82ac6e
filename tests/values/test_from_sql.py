"""What servers hold and Arrow cannot is named, and both ways out of the error work."""

import datetime as dt
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.databases import plain, values
from etl.databases.mysql import wire
from etl.databases.mysql.wire import Wire
from etl.databases.transport import Transport, raw
from tests.databases import backends
from tests.databases.backends import Sql


@pytest.fixture(params=[backends.MARIADB, backends.MYSQL8], ids=lambda backend: backend.name)
def mysql(request):
    with backends.open_database(request.param, request) as database:
        yield database


def lax(db, table, texts):
    """Store dates that only a server without its strict modes takes."""
    rows = ", ".join(f"({n}, '{text}')" for n, text in enumerate(texts))
    with backends.sqlalchemy_runner(f"{db.url}?sql_mode=ALLOW_INVALID_DATES") as run:
        run(f"INSERT INTO {table} VALUES {rows}")


@pytest.mark.parametrize(("type_", "clock"), [("DATE", ""), ("DATETIME", " 10:00:00")])
def test_dates_that_no_calendar_has(mysql, type_, clock):
    days = ["0001-01-01", "0000-06-15", "2024-00-00", "2024-02-00", "2024-02-30", "0000-00-00"]
    texts = [day + clock for day in days]
    table = mysql.table(f"n INT PRIMARY KEY, v {type_}")
    lax(mysql, table, texts)
    for n, text in list(enumerate(texts))[1:]:
        with pytest.raises(etl.EtlError, match=rf'(?s)column "v": "{text}".*on_invalid'):
            mysql.read(table, where=f"n = {n}").to_arrow()
    nulled = mysql.read(table, on_invalid="null").to_arrow()["v"].to_pylist()
    assert [each and str(each) for each in nulled] == [texts[0], *[None] * 5]
    assert mysql.read(table, schema={"v": pa.string()}).to_arrow()["v"].to_pylist() == texts


@pytest.mark.parametrize("mysql", [backends.MARIADB], indirect=True, ids=["mariadb"])
@pytest.mark.parametrize("reader", [Wire.read, Transport.read], ids=["wire", "plain"])
def test_text_that_holds_a_surrogate(mysql, reader, monkeypatch, tmp_path):
    monkeypatch.setattr(Wire, "read", reader)
    rows = [(1, "é"), (2, Sql("CONVERT(X'61EDA080' USING utf8mb4)")), (3, None)]
    table = mysql.table("n INT PRIMARY KEY, v VARCHAR(9) CHARACTER SET utf8mb4", rows)
    with pytest.raises(etl.EtlError, match=r'(?s)column "v".*UTF-8.*pa\.binary\(\)}.*on_invalid'):
        mysql.read(table).to_arrow()
    result = mysql.read(table, on_invalid="null").write_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out")["v"].to_pylist() == ["é", None, None]
    assert result.counters["INVALID_VALUES"] == 1
    kept = mysql.read(table, schema={"v": pa.binary()}).to_arrow()["v"]
    assert kept.to_pylist() == ["é".encode(), b"a\xed\xa0\x80", None]


@pytest.mark.parametrize(
    ("objects", "type_"),
    [
        (["", "\ud800"], pa.string()),
        ([dt.time(1, tzinfo=dt.UTC)], pa.time64("us")),
        ([dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2)))], pa.timestamp("us")),
    ],
    ids=ascii,
)
def test_what_a_driver_gives_is_not_bent_to_the_described_type(objects, type_):
    with pytest.raises(etl.EtlError, match='column "v"'):
        values.convert(plain.to_array(objects, type_), type_, pa.field("v", type_), "t", False)


def test_on_invalid_does_not_empty_a_column_of_the_wrong_kind(mysql):
    table = mysql.table("v DATETIME", [("2024-01-01 10:00:00",)])
    with pytest.raises(etl.EtlError, match=r'(?s)column "v".*Leave "v" out of schema='):
        mysql.read(table, schema={"v": pa.time64("us")}, on_invalid="null").to_arrow()


@pytest.mark.parametrize("mysql", [backends.MYSQL8], indirect=True, ids=["mysql8"])
def test_a_result_stands_if_the_server_hangs_up_after_it(mysql, monkeypatch, tmp_path):
    monkeypatch.setattr("etl.sources.sql.throttle.batch_bytes", lambda _: 12_000)
    table = mysql.table("v TEXT", [("x" * 1000,)] * 30)
    query = f"SELECT v, CONNECTION_ID() AS id FROM {table}"

    def wait_for_the_hang_up(batch):
        sql = f"SELECT 1 FROM information_schema.processlist WHERE id = {batch['id'][0]}"
        while mysql.run(sql):
            time.sleep(0.05)
        return batch

    read = wire.read

    def impatient(reading):
        raw(reading.connection).query("SET wait_timeout = 1")
        return read(reading)

    monkeypatch.setattr(wire, "read", impatient)
    # Without TLS, the last rows and the error arrive in one read.
    rows = etl.read_sql(f"{mysql.url}?ssl_disabled=true", query=query)
    rows = rows.map_batches(wait_for_the_hang_up)
    result = rows.write_parquet(tmp_path / "out")
    assert (result.rows, result.counters["TASK_RETRIES"]) == (30, 0)
