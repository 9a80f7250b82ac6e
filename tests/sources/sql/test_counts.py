"""Pages are not trusted to add up: the server is asked, and writers do not fail the job."""

import sqlite3
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlalchemy as sa

import etl
from etl.databases.database import Database
from etl.sources.sql import planning, tally
from etl.sources.sql.source import SqlSource
from tests.databases.backends import pages, rows_of


@pytest.fixture(params=["postgres", "mariadb", "mysql8", "sqlite"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["mariadb", "mysql8", "sqlite"])
def without_snapshots(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(planning, "_FEWEST_ROWS", 10)


def both_ways(dataset):
    """The rows of a job, which must also be those of `to_delayed`."""
    rows = Counter(rows_of(dataset.to_arrow()))
    assert Counter(rows_of(pa.concat_tables(pages(dataset)))) == rows
    return rows


@pytest.mark.parametrize("options", [{}, {"splits": 4}, {"split_by": "k"}], ids=str)
def test_an_outer_join_keeps_the_rows_whose_key_is_null(server, small_pages, options):
    a = server.table("id INTEGER PRIMARY KEY, name VARCHAR(9)", [(n, "x") for n in range(90)])
    b = server.table("id INTEGER PRIMARY KEY, qty INTEGER", [(n, n) for n in range(60)])
    query = (
        f"SELECT c.k, a.name FROM {a} a "
        f"LEFT JOIN (SELECT id, COALESCE(qty, 0) k FROM {b}) c USING (id)"
    )
    expected = Counter([(n, "x") for n in range(60)] + [(None, "x")] * 30)
    assert both_ways(server.read(query=query, **options)) == expected


@pytest.mark.parametrize("options", [{}, {"splits": 4}, {"split_by": "k"}], ids=str)
def test_a_union_of_integers_and_text_gives_each_row_once(without_snapshots, small_pages, options):
    db = without_snapshots
    integers = db.table("k INTEGER PRIMARY KEY", [(n,) for n in range(200)])
    texts = db.table("k VARCHAR(9) PRIMARY KEY", [(str(n),) for n in range(200, 400)])
    inner = db.create("VIEW", f"AS SELECT k FROM {integers} UNION ALL SELECT k FROM {texts}")
    dataset = db.read(query=f"SELECT k FROM {inner}", **options)
    assert both_ways(dataset) == Counter((str(n),) for n in range(400))


def test_the_plan_says_that_ranges_did_not_add_up(mariadb):
    integers = mariadb.table("k INTEGER", [(n,) for n in range(200)])
    query = f"SELECT k FROM {integers} UNION ALL SELECT CAST(k AS CHAR) FROM {integers}"
    plan = mariadb.read(query=query, splits=4).plan()
    assert [page.estimated_rows for page in plan] == [400]
    assert "lose or repeat rows" in plan.notes[0]


@pytest.mark.parametrize("paging", ["auto", "offset"])
def test_nulls_under_a_constraint_that_was_never_validated(postgres18, paging):
    rows = [(n if n % 10 else None, n) for n in range(100)]
    table = postgres18.table("k int UNIQUE, n int", rows)
    postgres18.run(f"ALTER TABLE {table} ADD NOT NULL k NOT VALID")
    dataset = postgres18.read(table, split_by="k", splits=4, paging=paging)
    assert both_ways(dataset) == Counter(rows)
    assert len(dataset.to_dask().compute()) == 100


def test_a_view_is_split_by_default_only_in_a_snapshot(server, small_pages):
    table = server.table("n INTEGER PRIMARY KEY", [(n,) for n in range(80)])
    view = server.create("VIEW", f"AS SELECT n FROM {table}")
    dataset = server.read(view)
    assert len(dataset.plan()) == (4 if server.family == "postgres" else 1)
    assert len(dataset.to_delayed()) == 1
    assert len(server.read(table).to_delayed()) == 4
    # As the note of the plan advises.
    assert len(server.read(view, split_by="n").to_delayed()) == 4
    assert len(server.read(view, splits=3).to_delayed()) == 3


def test_a_query_that_filters_by_the_clock_cannot_be_counted(postgres, small_pages):
    table = postgres.table("n int", [(n,) for n in range(80)])
    assert len(postgres.read(query=f"SELECT n FROM {table} WHERE now() IS NOT NULL").plan()) == 1


@pytest.mark.parametrize("options", [{}, {"splits": 4}, {"split_by": "k"}], ids=str)
@pytest.mark.parametrize("cause", ["function", "view"])
def test_a_volatile_view_gives_the_rows_of_one_run(without_snapshots, cause, options):
    server = without_snapshots
    value = "FLOOR(RAND() * 1e9)" if server.family == "mysql" else "random()"
    if cause == "function":
        server.needs("stored functions")
        value = server.create("FUNCTION", f"() RETURNS int NO SQL RETURN {value}") + "()"
    table = server.table("n INTEGER", [(n,) for n in range(80)])
    inner = server.create("VIEW", f"AS SELECT {value} AS k, n FROM {table}")
    dataset = server.read(server.create("VIEW", f"AS SELECT * FROM {inner}"), **options)
    assert "each run" in dataset.plan().notes[0]
    assert len(dataset.to_delayed()) == 1
    assert sorted(dataset.to_arrow()["n"].to_pylist()) == list(range(80))


def test_a_function_that_is_wrongly_called_steady_is_found_out(mariadb):
    function = mariadb.create("FUNCTION", "() RETURNS int DETERMINISTIC RETURN RAND() * 1e9")
    table = mariadb.table("n INTEGER", [(n,) for n in range(500)])
    query = f"SELECT {function}() + n AS k, n FROM {table}"
    dataset = mariadb.read(query=query, split_by="k", splits=12)
    assert sorted(dataset.to_arrow()["n"].to_pylist()) == list(range(500))


@pytest.fixture
def damaged(sqlite):
    """A table whose index lacks half of its rows."""
    table = sqlite.table("k INTEGER, n INTEGER, pad TEXT", [(n, n, "") for n in range(40)])
    sqlite.run(f"CREATE INDEX halved ON {table} (k, pad, n, n) WHERE n % 2")
    with closing(sqlite3.connect(sa.make_url(sqlite.url).database)) as raw, raw:
        raw.execute("PRAGMA writable_schema = ON")
        raw.execute("UPDATE sqlite_master SET sql = replace(sql, 'WHERE n % 2', '')")
    return table


def test_rows_that_a_damaged_index_hides_are_missed_by_no_job(sqlite, damaged, tmp_path):
    options = {"split_by": "k", "where": "+n >= 0"}
    dataset = sqlite.read(damaged, splits=4, **options)
    with pytest.raises(etl.EtlError, match=r"holds 40 rows .* gave \d+\. .*splits=1"):
        dataset.write_parquet(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()
    assert sum(map(len, pages(dataset))) == 40
    assert sqlite.read(damaged, splits=1, **options).to_arrow().num_rows == 40


@pytest.mark.parametrize(
    ("key", "options"), [("VARCHAR(9)", {}), ("INTEGER", {"splits": 4})], ids=["text", "asked"]
)
def test_a_page_that_gives_too_few_rows_is_named(server, small_pages, monkeypatch, key, options):
    table = server.table(f"k {key} PRIMARY KEY", [(str(n),) for n in range(80)])
    dataset = server.read(table, **options)
    batches = Database.read

    def short(*arguments):
        for arrays in batches(*arguments):
            yield [array[1:] for array in arrays]

    monkeypatch.setattr(Database, "read", short)
    with pytest.raises(etl.EtlError, match="holds 80 rows"):
        dataset.count()


@pytest.mark.parametrize("through", ["table", "view"])
@pytest.mark.parametrize("change", ["grows", "shrinks", "comes back"])
def test_a_table_that_is_written_to_does_not_fail(without_snapshots, monkeypatch, change, through):
    db = without_snapshots
    table = db.table("k VARCHAR(9) PRIMARY KEY", [(f"k{n:02}",) for n in range(40)])
    name = db.create("VIEW", f"AS SELECT k FROM {table}") if through == "view" else table
    add, remove = f"INSERT INTO {table} VALUES ('k0')", f"DELETE FROM {table} WHERE k LIKE 'k0%'"
    before, after = {
        "grows": ([], [add]),
        "shrinks": ([], [remove]),
        "comes back": ([add], [f"DELETE FROM {table} WHERE k = 'k0'"]),
    }[change]
    read = SqlSource.read

    def read_between_writes(source, page):
        is_first = "<" in page.condition and ">" not in page.condition
        for statement in before * is_first:
            db.run(statement)
        yield from read(source, page)
        for statement in after * is_first:
            db.run(statement)

    monkeypatch.setattr(SqlSource, "read", read_between_writes)
    with dask.config.set(scheduler="sync"):
        assert db.read(name, splits=4).count() == 40 + len(before)


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
def test_a_steady_writer_neither_fails_a_job_nor_costs_it_its_pages(mariadb, engine):
    table = mariadb.create("TABLE", f"(k VARCHAR(9) PRIMARY KEY) ENGINE = {engine}")
    mariadb.insert(table, [(f"k{n:02}",) for n in range(40)])
    stop = threading.Event()

    def write():
        engine = sa.create_engine(mariadb.url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            while not stop.wait(0.001):
                connection.exec_driver_sql(f"INSERT INTO {table} VALUES ('a'), ('z')")
                connection.exec_driver_sql(f"DELETE FROM {table} WHERE k IN ('a', 'z')")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(5):
            assert len(mariadb.read(table, splits=4).plan()) > 1
            keys = mariadb.read(table, splits=4).to_arrow()["k"].to_pylist()
            assert [k for k in keys if k[0] == "k"] == [f"k{n:02}" for n in range(40)]
    finally:
        stop.set()
        writer.join()


def test_many_pages_are_counted_in_several_statements(sqlite, monkeypatch):
    monkeypatch.setattr(tally, "_TERMS_PER_STATEMENT", 3)
    table = sqlite.table("k TEXT PRIMARY KEY", [(str(n),) for n in range(40)])
    assert len(sqlite.read(table, splits=10).plan()) == 10
    ranges = planning._ranges

    def overlapping(scan, cut):
        return ranges(scan, replace(cut, bounds=cut.bounds[::-1]))

    monkeypatch.setattr(planning, "_ranges", overlapping)
    assert len(sqlite.read(table, splits=10).plan()) == 1


def test_each_job_reads_the_catalogue_afresh(server, tmp_path):
    narrow = "FLOAT" if server.family == "mysql" else "REAL"
    table = server.table(f"id INTEGER PRIMARY KEY, x {narrow}", [(1, 0.5)])
    dataset = server.read(table).with_columns(id=pc.field("id") + 1)
    assert dataset.to_arrow().to_pylist() == [{"id": 2, "x": 0.5}]
    if widen := {"mysql": "MODIFY x DOUBLE", "postgres": "ALTER x TYPE float8"}.get(server.family):
        server.run(f"ALTER TABLE {table} {widen}")
    server.run(f"UPDATE {table} SET x = 123456789.012")
    ways = [
        dataset.to_arrow,
        dataset.head,
        lambda: pages(dataset)[0],
        lambda: etl.read_parquet(dataset.write_parquet(str(tmp_path / "out")).path).to_arrow(),
    ]
    expected = {"id": 2, "x": 123456789.012}
    for number, way in enumerate(ways):
        server.run(f"ALTER TABLE {table} ADD COLUMN c{number} INTEGER DEFAULT 7")
        expected[f"c{number}"] = 7
        assert way().to_pylist() == [expected]
