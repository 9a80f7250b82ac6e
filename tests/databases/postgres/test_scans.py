"""A table is read by physical address where that costs the server less than its key."""

import time

import dask
import pytest
import sqlalchemy as sa

import etl
from etl.sources.sql.scan import Scan
from tests.databases.backends import pages, rows_of
from tests.databases.postgres.conftest import run_alone
from tests.databases.postgres.test_pooler_and_standby import front  # noqa: F401

ROWS = 6000
EVERY_ROW = [(n, 100) for n in range(1, ROWS + 1)]
COLUMNS = "(n int PRIMARY KEY, balance int)"
SHUFFLED = "md5(n::text)"


@pytest.fixture(autouse=True)
def small_tables_count(monkeypatch):
    monkeypatch.setattr("etl.sources.sql.planning._FEWEST_TO_SCAN", 1000)


def stored_by(db, order, table=None, settled=False):
    table = table or db.create("TABLE", f"{COLUMNS} WITH (autovacuum_enabled = false)")
    db.run(f"INSERT INTO {table} SELECT n, 100 FROM generate_series(1, {ROWS}) n ORDER BY {order}")
    # While a transaction from before the rows is open, a resume cannot tell that they are old.
    ((loaded,),) = db.run("SELECT pg_current_xact_id()::text") if settled else [(0,)]
    while db.run(f"SELECT 1 WHERE pg_snapshot_xmin(pg_current_snapshot()) <= '{loaded}'"):
        time.sleep(0.05)
    return table


def kinds(dataset):
    return {page.kind for page in dataset.plan()}


def written(result):
    return sorted(rows_of(etl.read_parquet(result.path).to_arrow()))


def test_only_a_table_out_of_key_order_is_read_by_address(pg):
    for order, kind in [("n", "key"), ("n DESC", "key"), (SHUFFLED, "address")]:
        dataset = pg.read(stored_by(pg, order), splits=4)
        assert kinds(dataset) == {kind}
        rows = rows_of(dataset.to_arrow())
        assert (sorted(rows), rows == EVERY_ROW) == (EVERY_ROW, kind == "key")
    assert 'paging="range"' in dataset.plan().notes[0]


@pytest.mark.parametrize("option", [{"paging": "range"}, {"split_by": "n"}])
@pytest.mark.parametrize("splits", [1, 4])
def test_key_order_can_be_asked_for(postgres, option, splits):
    dataset = postgres.read(stored_by(postgres, SHUFFLED), splits=splits, **option)
    assert rows_of(dataset.to_arrow()) == EVERY_ROW


def test_without_a_snapshot_only_a_single_statement_scans_the_table(postgres):
    table = stored_by(postgres, SHUFFLED)
    assert "ORDER BY" not in postgres.read(table, max_connections=1).plan()[0].sql
    assert kinds(postgres.read(table, splits=4, max_connections=1)) == {"key"}
    assert [row for page in pages(postgres.read(table, splits=4)) for row in rows_of(page)] == (
        EVERY_ROW
    )


def test_a_large_table_without_statistics_is_sampled_and_scanned(postgres, monkeypatch):
    monkeypatch.setattr("etl.databases.postgres.heap._MANY_ROWS", 1000)
    monkeypatch.setattr("etl.databases.postgres.heap._BLOCKS_TO_COUNT", 20)
    monkeypatch.setattr("etl.sources.sql.planning._TRUSTED_ROWS", {False: 1, True: 1})
    monkeypatch.setattr(Scan, "total", None)
    table = stored_by(postgres, "n")
    plan = postgres.read(table, splits=4).plan()
    assert "never analysed" in plan.notes[0]
    assert ROWS / 2 < sum(page.estimated_rows for page in plan) < ROWS * 2
    postgres.run(f"ANALYZE {table}")
    assert "only grows" in postgres.read(table, splits=4).plan().notes[0]
    postgres.run(f"UPDATE {table} SET balance = 0 WHERE n = 1")
    while not postgres.run(f"SELECT pg_stat_get_tuples_updated('{table}'::regclass)")[0][0]:
        pass
    assert kinds(postgres.read(table, splits=4)) == {"key"}


def test_a_table_with_another_access_method_keeps_its_key(postgres):
    method = postgres.create("ACCESS METHOD", "TYPE TABLE HANDLER heap_tableam_handler")
    table = stored_by(postgres, SHUFFLED, postgres.create("TABLE", f"{COLUMNS} USING {method}"))
    assert kinds(postgres.read(table, splits=4)) == {"key"}


def test_a_filter_that_the_key_serves_keeps_the_key(postgres):
    table = stored_by(postgres, SHUFFLED)
    assert kinds(postgres.read(table, where="n BETWEEN 1 AND 2000", splits=2)) == {"key"}


def test_pages_stay_even_if_a_filter_picks_neighbouring_blocks(postgres):
    table = stored_by(postgres, SHUFFLED)
    postgres.run(f"ANALYZE {table}")
    dataset = postgres.read(table, where="md5(n::text) < '4'", splits=4)
    sizes = [len(postgres.run(page.sql)) for page in dataset.plan()]
    assert kinds(dataset) == {"address"}
    assert len(sizes) == 4
    assert max(sizes) < 1.2 * min(sizes)


def test_partitions_of_unequal_size_give_even_pages_and_each_row_once(postgres):
    parent = postgres.create("TABLE", f"{COLUMNS} PARTITION BY RANGE (n)")
    for low, high in [(0, 700), (700, 1400), (1400, 2100), (2100, 9999)]:
        postgres.create("TABLE", f"PARTITION OF {parent} FOR VALUES FROM ({low}) TO ({high})")
    dataset = postgres.read(stored_by(postgres, SHUFFLED, parent), splits=2)
    assert kinds(dataset) == {"address"}
    assert all(abs(len(postgres.run(page.sql)) - ROWS / 2) < 600 for page in dataset.plan())
    assert sorted(rows_of(dataset.to_arrow())) == EVERY_ROW


def test_addresses_are_counted_only_if_a_filter_or_a_child_has_a_say(postgres, monkeypatch):
    monkeypatch.setattr(Scan, "total", property(lambda scan: scan.count() + 1))
    table = stored_by(postgres, SHUFFLED)
    assert postgres.read(table, splits=4).count() == ROWS
    with pytest.raises(etl.EtlError, match="by the server's count"):
        postgres.read(table, splits=4, where="balance > 0").count()
    postgres.create("TABLE", f"() INHERITS ({table})")
    with pytest.raises(etl.EtlError, match="by the server's count"):
        postgres.read(table, splits=4).count()


def test_updates_and_a_vacuum_between_pages_change_nothing(postgres18, front, tmp_path):  # noqa: F811
    table = stored_by(postgres18, SHUFFLED)
    dataset = etl.read_sql(front(), table, splits=3, max_connections=2)

    def churn(batch):
        postgres18.run(f"UPDATE {table} SET balance = 0 WHERE n % 2 = 0")
        run_alone(postgres18.url, f"VACUUM (TRUNCATE false) {table}")
        front()
        return batch

    assert kinds(dataset) == {"address"}
    result = dataset.map_batches(churn, schema=dataset.schema).write_parquet(tmp_path / "out")
    assert (result.consistency, written(result)) == ("snapshot", EVERY_ROW)


def test_an_incremental_merge_by_address_follows_the_table(postgres, client, tmp_path):
    table = stored_by(postgres, SHUFFLED)
    dataset = postgres.read(table, incremental=True, splits=4)
    assert kinds(dataset) == {"address"}
    for change in ["SELECT 1", f"UPDATE {table} SET balance = n WHERE n % 3 = 0"]:
        postgres.run(f"{change}; INSERT INTO {table} SELECT max(n) + 1, 1 FROM {table}")
        result = dataset.write_parquet(tmp_path / "out", mode="merge", key="n")
        assert written(result) == postgres.run(f"TABLE {table} ORDER BY n")


def cut_off(dataset, out):
    """Have a job of four pages fail in its last, and return a function that resumes it."""
    (calls := out.with_name("calls")).write_text("")

    def step(batch):
        with calls.open("a") as file:
            file.write(".")
        assert calls.read_text() != "...."
        return batch

    job = dataset.map_batches(step, schema=dataset.schema)
    with dask.config.set(scheduler="sync"), pytest.raises(AssertionError):
        job.write_parquet(out)
    return lambda: job.write_parquet(out, resume=True)


@pytest.mark.parametrize("options", [{}, {"incremental": "n"}], ids=["whole", "incremental"])
def test_addresses_resume_while_every_row_is_where_it_was(native, options, tmp_path):
    table = stored_by(native, SHUFFLED, settled=True)
    resume = cut_off(native.read(table, splits=4, **options), tmp_path / "out")
    run_alone(native.url, f"VACUUM (FREEZE) {table}")
    result = resume()
    assert (result.counters["RESUMED_TASKS"], written(result)) == (3, EVERY_ROW)


MOVE = "UPDATE {0} SET balance = 1 WHERE ctid = '(0,1)'"


@pytest.mark.parametrize("options", [{}, {"incremental": "n"}], ids=["whole", "incremental"])
@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("SELECT 1", MOVE, 2),
        (f"SAVEPOINT inside; {MOVE}", "SELECT 1", 2),
        ("SELECT 1", "INSERT INTO {0} VALUES (0, 0)", 3),
        ("SELECT 1", "CLUSTER {0} USING {0}_pkey", 0),
    ],
    ids=["update", "update that was under way", "insert", "rewrite"],
)
def test_a_resume_reads_the_pages_again_whose_rows_have_moved(
    postgres, options, before, after, kept, tmp_path
):
    table = stored_by(postgres, SHUFFLED, settled=True)
    with sa.create_engine(postgres.url, poolclass=sa.NullPool).begin() as writer:
        writer.exec_driver_sql(before.format(table))
        postgres.run("SELECT pg_current_xact_id()")  # A later transaction ends first.
        resume = cut_off(postgres.read(table, splits=4, **options), tmp_path / "out")
        writer.exec_driver_sql(after.format(table))
    result = resume()
    assert result.counters["RESUMED_TASKS"] == kept
    assert written(result) == postgres.run(f"TABLE {table} ORDER BY n")


def test_an_incremental_resume_that_keeps_no_page_claims_no_snapshot(postgres, tmp_path):
    table = stored_by(postgres, SHUFFLED)
    dataset = postgres.read(table, splits=4, incremental="n")
    resume = cut_off(dataset, tmp_path / "out")
    postgres.run(f"DELETE FROM {table} WHERE n % 10 = 1; INSERT INTO {table} VALUES (9999, 0)")
    result = resume()
    assert (result.counters["RESUMED_TASKS"], result.consistency) == (0, "key ranges")
    result = dataset.write_parquet(tmp_path / "out", mode="append")
    assert written(result) == postgres.run(f"TABLE {table} ORDER BY n")


def test_pages_of_two_snapshots_are_not_published_unchecked(postgres, tmp_path):
    table = stored_by(postgres, SHUFFLED, settled=True)
    (poison := tmp_path / "poison").write_text("")

    def step(batch):
        if poison.read_text() in map(str, batch["n"].to_pylist()):
            time.sleep(1)  # The other pages end meanwhile.
            raise RuntimeError("cut off")
        return batch

    def run(failing_at="NULL", **options):
        found = postgres.run(f"SELECT n FROM {table} WHERE ctid = {failing_at}")
        poison.write_text(str(found[0][0]) if found else "")
        dataset = postgres.read(table, splits=4, **options)
        job = dataset.map_batches(step, schema=dataset.schema)
        return job.write_parquet(tmp_path / "out", resume=True)

    with pytest.raises(RuntimeError):
        run(f"(SELECT ctid FROM {table} ORDER BY ctid DESC LIMIT 1)")
    postgres.run(MOVE.format(table))
    with pytest.raises(RuntimeError):
        run("'(0,2)'")
    # Every page has a receipt now, and the first and the last both hold the row that moved.
    with pytest.raises(etl.EtlError, match="max_connections=2 or more"):
        run(max_connections=1)
    assert written(run()) == postgres.run(f"TABLE {table} ORDER BY n")


def test_a_row_that_takes_the_place_of_another_is_noticed(postgres, tmp_path):
    table = stored_by(postgres, SHUFFLED)
    resume = cut_off(postgres.read(table, splits=4), tmp_path / "out")
    postgres.run(f"DELETE FROM {table} WHERE ctid = '(0,1)'")
    run_alone(postgres.url, f"VACUUM (INDEX_CLEANUP on) {table}")
    postgres.run(f"UPDATE {table} SET balance = 1 WHERE ctid = '(0,2)'")
    assert written(resume()) == postgres.run(f"TABLE {table} ORDER BY n")
