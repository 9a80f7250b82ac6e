"""Snapshots, the cap on connections, dropped connections, and large tables."""

import signal
import threading
import time
import uuid
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlalchemy as sa

import etl
from etl.attempt import Attempt
from etl.databases.database import Database, database_for
from etl.databases.flavour import Flavour
from etl.databases.model import Paging
from etl.databases.transport import Transport
from etl.errors import TransientError
from etl.sources.sql.layout import Request
from etl.sources.sql.source import SqlSource
from tests.databases.backends import pages
from tests.sources.sql.conftest import series


def source_of(db, table=None, query=None, **paging):
    return SqlSource(database_for(db.url), Request(table, query), Paging(**paging))


def read_all(source, splits):
    return pa.Table.from_batches([b for split in splits for b in source.read(split)], source.schema)


@pytest.mark.parametrize(
    ("key", "method", "kind"),
    [("PRIMARY KEY", "auto", "key"), ("", "auto", "address"), ("", "offset", "offset")],
)
def test_money_moved_during_an_import_is_counted_once(postgres, key, method, kind):
    table = series(postgres, f"n int {key}, balance int", "seq, 100", 5000)
    with source_of(postgres, table, method=method, splits=4).session() as source:
        first, *others = source.plan()
        before = read_all(source, [first])
        postgres.run(
            f"UPDATE {table} SET balance = balance + 50 * sign(n - 2) WHERE n IN (1, 5000)"
        )
        whole = pa.concat_tables([before, read_all(source, others)])
        assert (source.consistency, first.kind, len(others)) == ("snapshot", kind, 3)
    assert sorted(whole["n"].to_pylist()) == list(range(1, 5001))
    assert pc.sum(whole["balance"]).as_py() == 500_000


def test_workers_share_the_snapshot(postgres, client, tmp_path):
    table = series(postgres, "n int PRIMARY KEY, balance int", "seq, 100", 40)
    url = postgres.url

    def spend(batch):
        if batch.num_rows:
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                connection.exec_driver_sql(f"UPDATE {table} SET balance = 0")
        return batch

    dataset = postgres.read(table, splits=4, max_connections=2)
    result = dataset.map_batches(spend, schema=dataset.schema).write_parquet(str(tmp_path / "out"))
    assert result.consistency == "snapshot"
    assert etl.read_parquet(result.path).to_arrow()["balance"].to_pylist() == [100] * 40
    assert postgres.run(f"SELECT sum(balance) FROM {table}") == [(0,)]


def test_without_a_snapshot_a_keyless_table_is_not_split_by_address(postgres):
    table = series(postgres, "n int, balance int", "seq, 100", 5000)
    first, *others = postgres.read(table, splits=4).to_delayed()
    seen = first.compute()["n"].to_pylist()
    postgres.run(f"UPDATE {table} SET balance = 0 WHERE n = 1")
    seen += [n for part in others for n in part.compute()["n"].to_pylist()]
    assert sorted(seen) == list(range(1, 5001))


@pytest.mark.parametrize(
    ("backend", "options", "expected"),
    [
        ("postgres", {"max_connections": 1}, "snapshot"),
        ("postgres", {"max_connections": 1, "splits": 2}, "key ranges"),
        ("mariadb", {"splits": 2}, "key ranges"),
        ("mariadb", {"splits": 2, "paging": "offset"}, "none"),
    ],
)
def test_the_result_says_which_consistency_held(request, backend, options, expected, tmp_path):
    db = request.getfixturevalue(backend)
    dataset = db.read(series(db, "n INT PRIMARY KEY", "seq", 10), **options)
    result = dataset.write_text(str(tmp_path / "out"))
    assert (result.rows, result.consistency) == (10, expected)


@pytest.mark.parametrize("cap", [1, 2, 3])
def test_the_server_never_sees_more_than_max_connections(postgres, client, cap):
    table = series(postgres, "n int PRIMARY KEY", "seq", 12)
    name = uuid.uuid4().hex
    count = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}'"
    # A function that is known to be volatile would be read with one statement.
    body = f"IMMUTABLE LANGUAGE sql AS $$ SELECT pg_sleep(0.03); {count} $$"
    seen = postgres.create("FUNCTION", f"(int) RETURNS bigint {body}")
    query = f"SELECT n, {seen}(n) AS connections FROM {table}"
    url = f"{postgres.url}?application_name={name}"
    result = etl.read_sql(url, query=query, split_by="n", splits=6, max_connections=cap).to_arrow()
    assert result.num_rows == 12
    assert min(cap, 2) <= pc.max(result["connections"]).as_py() <= cap
    assert postgres.run(count) == [(0,)]


def test_no_connection_outlives_a_failed_job_or_a_head(postgres):
    table = series(postgres, "n int PRIMARY KEY, pad text", "seq, repeat('x', 1000)", 20_000)
    name = uuid.uuid4().hex
    dataset = etl.read_sql(f"{postgres.url}?application_name={name}", table, splits=1)
    assert len(dataset.head(3)) == 3
    with pytest.raises(ZeroDivisionError):
        dataset.map_batches(lambda batch: 1 / 0, schema=dataset.schema).count()
    assert not postgres.run(f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{name}'")


def test_reading_cannot_write(server):
    sequence = server.create("SEQUENCE", "")
    name = f"'{sequence}'" if server.backend.name == "postgres" else sequence
    with pytest.raises(etl.EtlError, match=r"(?i)read.only"):
        server.read(query=f"SELECT nextval({name}) AS n").to_arrow()


def test_a_short_read_is_noticed(postgres):
    table = series(postgres, "n int PRIMARY KEY", "seq", 10)
    with source_of(postgres, table, splits=2).session() as source:
        plan = source.plan()
        with Attempt().active() as attempt:
            read_all(source, plan)
        source.check(plan, attempt.findings)
        with pytest.raises(etl.EtlError, match=r"holds 10 rows .* gave 5"):
            source.check(plan, attempt.findings[:1])


def test_a_lost_snapshot_is_an_error(postgres):
    table = series(postgres, "n int PRIMARY KEY", "seq", 10)
    with source_of(postgres, table, splits=2).session() as source:
        plan = source.plan()
    with pytest.raises(etl.EtlError, match=r"snapshot .* is gone"):
        read_all(source, plan)


def sleeper(server):
    """A source whose one page takes a minute, and a query for the id of its connection."""
    mark = uuid.uuid4().hex
    if server.backend.name == "postgres":
        sleep, running = "pg_sleep(60)", "pid FROM pg_stat_activity WHERE query"
    else:
        sleep, running = "SLEEP(60)", "id FROM information_schema.processlist WHERE info"
    table = series(server, "n INT", "seq", 1)
    source = source_of(server, query=f"SELECT {sleep} AS a{mark} FROM {table}", splits=1)
    return source, f"SELECT {running} LIKE CONCAT('%a', '{mark}%')"


def while_running(server, source, find, act):
    """Read the source, and call `act` with its connection's id once the statement runs."""
    plan = source.plan()

    def wait_and_act():
        while not (found := server.run(find)):
            time.sleep(0.02)
        act(found[0][0])

    thread = threading.Thread(target=wait_and_act, daemon=True)
    thread.start()
    try:
        read_all(source, plan)
    finally:
        thread.join()


@pytest.mark.timeout(50)
def test_a_dropped_connection_is_a_passing_fault(server):
    end = "SELECT pg_terminate_backend({})" if server.backend.name == "postgres" else "KILL {}"
    with pytest.raises(TransientError):
        while_running(server, *sleeper(server), lambda own: server.run(end.format(own)))


@pytest.mark.timeout(50)
def test_an_interrupt_cancels_the_statement(server):
    with Attempt().active() as attempt, pytest.raises(etl.EtlError, match=r"cancel|interrupted"):
        while_running(server, *sleeper(server), lambda _: attempt.interrupt())


@pytest.mark.timeout(50)
def test_ctrl_c_cancels_planning(postgres, hears_ctrl_c):
    source, find = sleeper(postgres)

    def press_ctrl_c():
        while not postgres.run(f"{find} AND wait_event = 'PgSleep'"):
            time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        replace(source, paging=Paging(splits=2)).plan()
    assert not postgres.run(find)


def test_a_small_result_has_a_page_for_each_connection(postgres):
    table = series(postgres, "n int PRIMARY KEY", "seq", 70_000)
    assert [len(postgres.read(table, max_connections=n).plan()) for n in (2, 5, 7)] == [4, 4, 6]


def test_a_million_rows_make_twenty_pages(postgres):
    table = series(postgres, "int_id int", "seq", 1_000_000)
    for paging in ("range", "offset"):
        assert len(postgres.read(table, rows_per_split=50_000, paging=paging).plan()) == 20
    with source_of(postgres, table, rows_per_split=50_000).session() as source:
        assert len(source.plan()) == 20


def test_a_large_table_is_planned_from_statistics(server, monkeypatch):
    monkeypatch.setattr("etl.sources.sql.planning._TRUSTED_ROWS", {False: 1, True: 1})
    monkeypatch.setattr("etl.databases.postgres.syntax._BLOCKS_PER_PAGE", 40)
    table = series(
        server, "n BIGINT, pad CHAR(100), PRIMARY KEY (n, pad)", "seq * seq, 'x'", 30_000
    )
    server.run(f"ANALYZE {'TABLE' if server.backend.name == 'mariadb' else ''} {table}")
    sizes = [len(page) for page in pages(server.read(table, columns=["n"]))]
    assert sum(sizes) == 30_000
    assert 1 < len(sizes) < 5
    assert max(sizes) < 1.5 * 30_000 / len(sizes)


@pytest.mark.parametrize(
    ("first", "by_arithmetic"), [("(seq - seq % 3) * 7.0 - 9000", True), ("seq * seq", False)]
)
def test_evenly_spread_integers_are_cut_without_a_walk(server, monkeypatch, first, by_arithmetic):
    monkeypatch.setattr("etl.sources.sql.planning._TRUSTED_ROWS", {False: 1, True: 10**6})
    monkeypatch.setattr("etl.sources.sql.bounds._ROWS_PER_PROBE", 100)
    table = series(server, "a BIGINT, b INT, UNIQUE (a, b)", f"{first}, seq", 6000)
    server.insert(table, [(None, 0), (5, None)])
    dataset = server.read(table, splits=4)
    assert ("b" not in dataset.plan()[1].condition) == by_arithmetic
    sizes = [len(page) for page in pages(dataset)]
    assert (sum(sizes), dataset.count()) == (6002, 6002)
    assert max(sizes) < 1550


def test_partitions_and_child_tables_are_read_once(postgres):
    parent = postgres.create("TABLE", "(n int) PARTITION BY HASH (n)")
    for part in range(2):
        postgres.create(
            "TABLE", f"PARTITION OF {parent} FOR VALUES WITH (MODULUS 2, REMAINDER {part})"
        )
    postgres.run(f"INSERT INTO {parent} SELECT generate_series(1, 9000)")
    assert sorted(postgres.read(parent, splits=4).to_arrow()["n"].to_pylist()) == [*range(1, 9001)]
    base = series(postgres, "n int PRIMARY KEY", "seq", 9)
    postgres.run(f"INSERT INTO {postgres.create('TABLE', f'() INHERITS ({base})')} TABLE {base}")
    for paging in ("range", "offset"):
        found = postgres.read(base, splits=4, paging=paging).to_arrow()["n"].to_pylist()
        assert Counter(found) == dict.fromkeys(range(1, 10), 2)


@pytest.mark.parametrize("indexed", [False, True], ids=["scanned", "indexed"])
@pytest.mark.parametrize(
    ("backend", "type_", "keys"),
    [
        ("postgres", "enum", ["z", "m", "a", "b"]),
        ("postgres", "float8", ["-Infinity", "0", "Infinity", "NaN"]),
        ("postgres", "numeric", ["-1e-30", "0", "1e30", "NaN"]),
        ("postgres", "timestamptz", ["-infinity", "2024-01-01", "2025-01-01", "infinity"]),
        ("postgres", "bytea", ["\\x", "\\x00", "\\x5c", "\\xff"]),
        ("postgres", 'text COLLATE "und-x-icu"', ["a", "B", "ä", "Z", "_"]),
        ("mariadb", "ENUM('z', 'm', 'a', 'b')", ["z", "m", "a", "b"]),
        (
            "mariadb",
            "DATE NOT NULL",
            ["0000-00-00", "2023-00-00", *(f"2024-01-0{d}" for d in "123")],
        ),
        ("mariadb", "BIGINT UNSIGNED", [2**64 - n for n in range(1, 5)]),
        ("mariadb", "VARBINARY(4)", ["", "a", "'", "é"]),
        ("mariadb", "VARCHAR(4) COLLATE latin1_swedish_ci", ["a", "Z", "å", "Ö", "\\"]),
        ("mariadb", "VARCHAR(4) CHARACTER SET gbk", ["啊", "中", "文", "a"]),
        ("sqlite", "TEXT COLLATE NOCASE", ["a", "B", "c", "D"]),
        ("sqlite", "", [2, 2.5, "1", "a", 2**62]),
    ],
)
def test_keys_that_only_one_database_has(request, backend, type_, keys, indexed):
    db = request.getfixturevalue(backend)
    if type_ == "enum":
        type_ = db.create("TYPE", "AS ENUM ('z', 'm', 'a', 'b')")
    table = db.table(f"k {type_}, n INTEGER", [(k, n) for n, k in enumerate(keys)])
    if indexed:
        db.index(table, "k", unique=True)
    parts = pages(db.read(table, columns=["n"], split_by="k", rows_per_split=1))
    assert len(parts) >= 4
    assert sorted(n for part in parts for n in part["n"].to_pylist()) == list(range(len(keys)))


def test_the_general_flavour_reads_a_catalogue_through_sqlalchemy(postgres):
    columns = "n bigint PRIMARY KEY, price numeric(30,10), at timestamp, word varchar(9), raw bytea"
    table = series(postgres, columns, "seq, seq / 7.0, '0001-01-01', seq || '%', 'a'", 20)
    address = database_for(postgres.url).address
    general = SqlSource(
        Database(Flavour(address), Transport(address)), Request(table), Paging(splits=4)
    )
    assert "primary key" in general.plan().notes[0]
    assert read_all(general, general.plan()) == postgres.read(table).to_arrow()
